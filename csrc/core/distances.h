// The four metrics, and their derivatives. V is a scalar or a vector.
//
// All but the cosine work from direct differences:
// |x|^2 + |p|^2 - 2 <x, p> cancels on data far from the origin.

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

// Below this, 1 - cosine has lost too many digits, and comes from the unit vectors' difference.
constexpr double kLeastCosineDistance = 1.0 / 32;

// A zero vector has no direction. It is taken to be at right angles to every other.
template <class V>
WFSL_INLINE V inverse_norm(V norm) {
  return norm == 0 ? V{} : 1 / norm;
}

// Whether the products of a row with this squared norm stay far from both ends of the range.
template <class V>
WFSL_INLINE auto is_moderate(V square) {
  return (square > 0x1p-60f) & (square < 0x1p100f);
}

template <class V>
WFSL_INLINE V slope_weight(Metric metric, V grad, V distance) {
  if (metric == Metric::kSquaredEuclidean) return 2 * grad;
  if (metric == Metric::kEuclidean) return distance == 0 ? 0 * grad : grad / distance;
  return grad;
}

}  // namespace wfsl
