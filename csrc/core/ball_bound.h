// The sound bound from one radius a class. V is a scalar, or a vector of queries.
#pragma once

#include "core/cantelli.h"
#include "core/problems.h"

namespace wfsl {

// One class, in the episode's unit.
template <class T>
struct Ball {
  T variance;  // v
  T blur;      // The part of its mean's rounding that does not follow the mean's own size.
};

// A mean is within this many epsilons of the radius, besides its last rounding.
constexpr int kMeanRoundings = 32;

template <class T>
struct BallRounding {
  T of_distance;                    // A sum of D squares, taken in 16 bytes of lanes or more.
  T of_prototype;                   // The caller's class means are rounded, in their own type,
  T of_radius;                      // and so are the radii.
  T of_sum;                         // The sum behind a mean, as a share of the radius.
  T least_prototype, least_radius;  // What underflow can take from each.

  WFSL_INLINE Ball<T> ball(T radius, Index shots, T scale) const {
    const T rounded_up = (radius * scale + least_radius * scale) * (1 + of_radius);
    return {rounded_up * rounded_up / T(shots), rounded_up * of_sum + least_prototype * scale};
  }
};

// A half type is rounded once, from float32 sums.
WFSL_INLINE double rounding_of(DType dtype) {
  if (dtype == DType::kFloat64) return 4 * Math<double>::kEpsilon;
  if (dtype == DType::kFloat32) return 4 * Math<float>::kEpsilon;
  return dtype == DType::kFloat16 ? 0x1p-10 : 0x1p-7;
}

// At least the step between the type's subnormal numbers, and normal in float32.
WFSL_INLINE double underflow_of(DType dtype) {
  return dtype == DType::kFloat64 ? 0x1p-1022 : dtype == DType::kFloat16 ? 0x1p-24 : 0x1p-126;
}

template <class T>
WFSL_INLINE BallRounding<T> ball_rounding(const BallBoundProblem<T>& problem) {
  const DType protos = problem.protos.first.dtype, radii = problem.radii.first.dtype;
  const double of_sums = protos == DType::kFloat64 ? Math<double>::kEpsilon : Math<float>::kEpsilon;
  return {(4 + T(problem.width()) * T(sizeof(T)) / 64) * Math<T>::kEpsilon,
          T(rounding_of(protos)),
          T(rounding_of(radii)),
          T(kMeanRoundings * of_sums),
          T(underflow_of(protos) * ::sqrt(double(problem.width()))),
          T(underflow_of(radii))};
}

// What goes into Cantelli's inequality, for one rival.
template <class V>
struct BallTerms {
  V variance, gap;

  WFSL_INLINE V chance() const { return rounded_up_chance(cantelli(variance, gap)); }
};

// `reach` is sqrt(d_j^2 + v_j) plus class j's blur.
template <class V, class T>
WFSL_INLINE BallTerms<V> ball_terms(V rival_distance, const Ball<T>& rival, V reach, V own_variance,
                                    V query_norm, const BallRounding<T>& rounding) {
  const V both = rival_distance + reach;
  const V slack =
      both * rounding.of_distance + (both + query_norm) * rounding.of_prototype + rival.blur;
  return {own_variance + rival.variance + Math<T>::kTiny,
          greater(rival_distance - reach - slack, V{})};
}

}  // namespace wfsl
