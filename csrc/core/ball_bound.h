// The sound bound from one radius a class. V is a scalar, or a vector of queries.
#pragma once

#include "core/cantelli.h"
#include "core/dtype.h"

namespace wfsl {

template <class T>
struct BallRounding {
  T of_distance;   // A sum of D squares, taken in 16 bytes of lanes or more.
  T of_prototype;  // The caller's class means are rounded, in their own type.
};

template <class T>
WFSL_INLINE BallRounding<T> ball_rounding(Index width, DType protos) {
  const T epsilon = protos == DType::kFloat64 ? Math<T>::kEpsilon : T(Math<float>::kEpsilon);
  return {(4 + T(width) * T(sizeof(T)) / 64) * Math<T>::kEpsilon, 4 * epsilon};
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
