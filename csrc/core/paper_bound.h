// Eq. 26 of the paper, as printed. V is a double or a vector of them.
#pragma once

#include "core/scalar.h"

namespace wfsl {

// Lemma 1.
WFSL_INLINE double paper_variance(Index shots, double support_radius, double radius) {
  return 2 * (1 + 1 / double(shots)) * (support_radius + radius);
}

// T is the type of the result, which needs the range of a double but not always its digits.
template <class T, class V>
WFSL_INLINE V paper_factor(V norm, double radius, double variance, double largest_radius,
                           double dim) {
  const V square = (norm - radius) * (norm - radius);
  return 1 - (1 + dim) *
                 Math<V>::template exp<T>(-1.5 * square / (3 * variance - largest_radius * square));
}

}  // namespace wfsl
