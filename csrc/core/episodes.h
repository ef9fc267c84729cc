// How a seed becomes episodes. Every draw is a hash of its own coordinates, so threads, chunks and
// devices agree. python/wfsl_ext/reference/episodes.py holds the same definition.
#pragma once

#include "core/scalar.h"

namespace wfsl {

// Output `counter` of the SplitMix64 generator (Steele, Lea and Flood 2014) started at `key`.
WFSL_INLINE uint64_t random_bits(uint64_t key, uint64_t counter) {
  uint64_t z = key + (counter + 1) * 0x9e3779b97f4a7c15u;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9u;
  z = (z ^ (z >> 27)) * 0x94d049bb133111ebu;
  return z ^ (z >> 31);
}

// Shuffle 0 of an episode draws its classes, and shuffle 1 + w the points of way w.
WFSL_INLINE uint64_t shuffle_key(uint64_t seed, Index episode, Index shuffle) {
  return random_bits(random_bits(random_bits(seed, 0), uint64_t(episode)), uint64_t(shuffle));
}

// The position that a Fisher-Yates shuffle of `size` items swaps with position `step`.
WFSL_INLINE Index swap_partner(uint64_t key, Index step, Index size) {
  return step + Index((random_bits(key, uint64_t(step)) >> 32) * uint64_t(size - step) >> 32);
}

}  // namespace wfsl
