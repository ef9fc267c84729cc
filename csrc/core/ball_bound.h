// The sound bound from one radius a class. V is a scalar, or a vector of queries.
#pragma once

#include "core/cantelli.h"
#include "core/problems.h"

namespace wfsl {

template <class T>
struct BallRounding {
  T of_distance;   // A sum of D squares, taken in 16 bytes of lanes or more.
  T of_prototype;  // The caller's class means are rounded, in their own type,
  T of_radius;     // and so are the radii.

  WFSL_INLINE T variance(T radius, Index shots) const {
    const T rounded_up = radius * (1 + of_radius);
    return rounded_up * rounded_up / T(shots);
  }
};

// A half type is rounded once, from float32 sums.
WFSL_INLINE double rounding_of(DType dtype) {
  if (dtype == DType::kFloat64) return 4 * Math<double>::kEpsilon;
  if (dtype == DType::kFloat32) return 4 * Math<float>::kEpsilon;
  return dtype == DType::kFloat16 ? 0x1p-10 : 0x1p-7;
}

template <class T>
WFSL_INLINE BallRounding<T> ball_rounding(const BallBoundProblem<T>& problem) {
  return {(4 + T(problem.width()) * T(sizeof(T)) / 64) * Math<T>::kEpsilon,
          T(rounding_of(problem.protos.first.dtype)), T(rounding_of(problem.radii.first.dtype))};
}

// `reach` is sqrt(d_j^2 + v_j), and `variance` is v_i + v_j.
template <class V, class T>
WFSL_INLINE V ball_rival_chance(V rival_distance, V reach, V variance, V query_norm,
                                const BallRounding<T>& rounding) {
  const V both = rival_distance + reach;
  const V slack = both * rounding.of_distance + (both + query_norm) * rounding.of_prototype;
  const V gap = greater(rival_distance - reach - slack, V{});
  return rounded_up_chance(cantelli(variance + Math<T>::kTiny, gap));
}

}  // namespace wfsl
