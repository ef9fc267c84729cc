// The four metrics, and their derivatives. V is a scalar or a vector.
//
// All work from direct differences: |x|^2 + |p|^2 - 2 <x, p> cancels on data far from the origin.
// The cosine distance is half the squared distance between unit vectors, for the same reason.
#pragma once

#include "core/problems.h"

namespace wfsl {

struct SquaredDifference {
  template <class V>
  static WFSL_INLINE V add(V sum, V a, V b) {
    return sum + (a - b) * (a - b);
  }

  // Up to the factor that slope_weight holds.
  template <class V>
  static WFSL_INLINE V slope(V a, V b) {
    return a - b;
  }
};

struct AbsoluteDifference {
  template <class V>
  static WFSL_INLINE V add(V sum, V a, V b) {
    return sum + Math<V>::abs(a - b);
  }

  // The sign of a - b, which keeps a NaN.
  template <class V>
  static WFSL_INLINE V slope(V a, V b) {
    const V difference = a - b, zero{};
    return difference > zero ? zero + 1 : difference < zero ? zero - 1 : difference;
  }
};

struct Product {
  template <class V>
  static WFSL_INLINE V add(V sum, V a, V b) {
    return sum + a * b;
  }
};

// A zero vector has no direction. It is taken to be at right angles to every other.
template <class T>
WFSL_INLINE T cosine_distance(T unit_square, bool either_is_zero) {
  return either_is_zero ? 1 + 0 * unit_square : unit_square / 2;
}

template <class T>
WFSL_INLINE T slope_weight(Metric metric, T grad, T distance) {
  if (metric == Metric::kSquaredEuclidean) return 2 * grad;
  if (metric == Metric::kEuclidean) return distance == 0 ? 0 * grad : grad / distance;
  return grad;
}

}  // namespace wfsl
