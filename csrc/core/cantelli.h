// What the two forms of the sound bound share. docs/theory.md has the proofs.
#pragma once

#include "core/array.h"

namespace wfsl {

// Bounds the chance of landing `gap` or more to one side of the mean. Needs variance > 0.
template <class V>
WFSL_INLINE V cantelli(V variance, V gap) {
  return variance / (variance + gap * gap);
}

// Rounds a rival's chance of winning up, by enough for the float64 product too. The NaN that an
// overflow leaves becomes 1.
template <class V>
WFSL_INLINE V rounded_up_chance(V chance) {
  using T = ScalarOf<V>;
  return lesser(chance * (1 + 4 * Math<T>::kEpsilon) + T(Math<double>::kEpsilon), V{} + 1);
}

// The product is taken in float64, and narrowing must not round it up.
template <class T>
WFSL_INLINE T rounded_down(double probability) {
  const T narrow = static_cast<T>(probability);
  return bit_cast<T>(bit_cast<Bits<T>>(narrow) - (narrow > probability));
}

// What an episode's values allow its bounds to be. A later state overrules an earlier one.
enum class Verdict : int { kSound, kVacuous, kInvalid };

// `size` is a norm of the query. When it overflowed, the bound is already 0.
template <class T>
WFSL_INLINE bool is_finite_query(const Matrix& embeds, Index r, T size) {
  if (is_finite(size)) return true;
  WFSL_KEEP_ROLLED
  for (Index d = 0; d < embeds.width; ++d) {
    if (!is_finite(embeds.value<T>(r, d))) return false;
  }
  return true;
}

template <class T>
WFSL_INLINE T final_bound(double product, Verdict verdict, bool query_is_valid) {
  if (verdict == Verdict::kInvalid || !query_is_valid) return static_cast<T>(NAN);
  return verdict == Verdict::kVacuous ? T(0) : rounded_down<T>(product);
}

}  // namespace wfsl
