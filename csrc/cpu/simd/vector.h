// Vectors as wide as the target's registers, on the GCC and Clang vector extensions.
//
// Everything in this folder is compiled once for each instruction set, by kernels.cpp. It lives in
// an unnamed namespace and calls no std:: template, so the linker has nothing to merge.
#pragma once

#include <utility>

#include "cpu/kernels.h"

namespace wfsl::cpu {
namespace {

constexpr int kVectorBytes = WFSL_VECTOR_BYTES;

#if WFSL_VECTOR_BYTES == 64 || defined(__aarch64__)
constexpr int kRegisters = 32;
#else
constexpr int kRegisters = 16;
#endif

template <class T>
constexpr int kLanes = kVectorBytes / sizeof(T);
static_assert(kLanes<float> <= kMostLanes);

template <class T, int Lanes>
struct VectorType {
  typedef T type __attribute__((vector_size(Lanes * sizeof(T))));
};

template <class T, int Lanes = kLanes<T>>
using Vector = typename VectorType<T, Lanes>::type;

template <class T>
WFSL_INLINE Index padded(Index count) {
  return round_up(count, kLanes<T>);
}

template <class T>
WFSL_INLINE Vector<T> splat(T value) {
  return value - Vector<T>{};
}

template <class T>
WFSL_INLINE Vector<T> load(const T* from) {
  typedef T Unaligned __attribute__((vector_size(kVectorBytes), aligned(sizeof(T))));
  return *reinterpret_cast<const Unaligned*>(from);
}

template <class T>
WFSL_INLINE void store(T* to, Vector<T> value) {
  typedef T Unaligned __attribute__((vector_size(kVectorBytes), aligned(sizeof(T))));
  *reinterpret_cast<Unaligned*>(to) = value;
}

template <class T, class Value, int... Lane>
WFSL_INLINE Vector<T> from_lanes(Value value, std::integer_sequence<int, Lane...>) {
  return Vector<T>{value(Lane)...};
}

template <class T, class Value>
WFSL_INLINE Vector<T> from_lanes(Value value) {
  return from_lanes<T>(value, std::make_integer_sequence<int, kLanes<T>>{});
}

// For the caller's arrays, which are not padded.
template <class T>
WFSL_INLINE void store_up_to(T* to, Vector<T> value, Index room) {
  if (room >= kLanes<T>) return store(to, value);
  for (Index lane = 0; lane < room; ++lane) to[lane] = value[lane];
}

// The address need not be valid. Locality 3 is the inner cache, and 2 the next.
template <int Locality = 2>
WFSL_INLINE void prefetch(const void* base, Index bytes = 0) {
  __builtin_prefetch(reinterpret_cast<const void*>(uintptr_t(base) + uintptr_t(bytes)), 0,
                     Locality);
}

// Keeps a loaded value in a register, where the compiler would load it again for each use.
template <class V>
WFSL_INLINE V pinned(V value) {
#if defined(__AVX512F__) || (defined(__x86_64__) && WFSL_VECTOR_BYTES < 64)
  asm("" : "+v"(value));
#endif
  return value;
}

// In an unrolled loop, the compiler would move each sum from register to register.
template <class V>
WFSL_INLINE void add_product(V& sum, V a, V b) {
#if defined(__FMA__) && (defined(__AVX512F__) || WFSL_VECTOR_BYTES < 64)
  if constexpr (sizeof(a[0]) == 4) {
    asm("vfmadd231ps {%2, %1, %0|%0, %1, %2}" : "+v"(sum) : "v"(a), "v"(b));
  } else {
    asm("vfmadd231pd {%2, %1, %0|%0, %1, %2}" : "+v"(sum) : "v"(a), "v"(b));
  }
#else
  sum = pinned(sum + a * b);
#endif
}

template <class T, class Pattern, int... Lane>
WFSL_INLINE Vector<T> shuffle_lanes(Vector<T> a, Vector<T> b, std::integer_sequence<int, Lane...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, Pattern::source(Lane)...);
#else
  return __builtin_shuffle(a, b, Vector<Bits<T>>{Pattern::source(Lane)...});
#endif
}

template <class T, class Pattern>
WFSL_INLINE Vector<T> shuffle(Vector<T> a, Vector<T> b) {
  return shuffle_lanes<T, Pattern>(a, b, std::make_integer_sequence<int, kLanes<T>>{});
}

// One step of a transposition, in a form that processors have an instruction for. Within 16 bytes
// it takes the even or the odd lanes of both vectors. Past that, their even or odd runs of lanes.
template <class T, int Run, bool Odd>
struct Interleave {
  static constexpr unsigned source(int lane) {
    constexpr int kBlock = 16 / sizeof(T), kHalf = kBlock / 2;
    return unsigned(Run < kBlock ? lane / kBlock * kBlock + lane % kHalf * 2 + Odd +
                                       (lane & kHalf ? kLanes<T> : 0)
                                 : (lane & ~Run) + (Odd ? Run : 0) + (lane & Run ? kLanes<T> : 0));
  }
};

template <class T, int Run, bool Odd>
WFSL_INLINE Vector<T> interleave(Vector<T> a, Vector<T> b) {
  return shuffle<T, Interleave<T, Run, Odd>>(a, b);
}

template <class T, int Run = 1>
WFSL_INLINE void transpose(Vector<T> (&rows)[kLanes<T>]) {
  if constexpr (Run < kLanes<T>) {
    WFSL_UNROLL
    for (int r = 0; r < kLanes<T>; ++r) {
      if (r & Run) continue;
      const Vector<T> a = rows[r], b = rows[r + Run];
      rows[r] = interleave<T, Run, false>(a, b);
      rows[r + Run] = interleave<T, Run, true>(a, b);
    }
    transpose<T, 2 * Run>(rows);
  }
}

// Lane i of the result is the sum of the lanes of vectors[i]. The order of the additions depends
// on neither i nor Count, so a pair's distance is the same wherever it falls in a tile.
template <class T, int Count, int Run = 1>
WFSL_INLINE Vector<T> lane_sums(const Vector<T>* vectors) {
  if constexpr (Run == kLanes<T>) {
    return vectors[0];
  } else {
    constexpr int kHalf = (Count + 1) / 2;
    Vector<T> folded[kHalf];
    WFSL_UNROLL
    for (int i = 0; i < kHalf; ++i) {
      const Vector<T> a = vectors[2 * i], b = vectors[lesser(2 * i + 1, Count - 1)];
      folded[i] = interleave<T, Run, false>(a, b) + interleave<T, Run, true>(a, b);
    }
    return lane_sums<T, kHalf, 2 * Run>(folded);
  }
}

template <class T>
WFSL_INLINE T lane_sum(Vector<T> vector) {
  return lane_sums<T, 1>(&vector)[0];
}

// It may keep or drop a NaN.
template <class T, int Run = 1>
WFSL_INLINE T lane_max(Vector<T> vector) {
  if constexpr (Run == kLanes<T>) {
    return vector[0];
  } else {
    return lane_max<T, 2 * Run>(greater(interleave<T, Run, false>(vector, vector),
                                        interleave<T, Run, true>(vector, vector)));
  }
}

// Of the result of a comparison.
template <class Mask>
WFSL_INLINE bool any_lane(Mask mask) {
#if defined(__AVX2__) && WFSL_VECTOR_BYTES == 32
  return __builtin_ia32_movmskps256(Vector<float>(mask)) != 0;
#elif defined(__AVX512DQ__) && WFSL_VECTOR_BYTES == 64
  return __builtin_ia32_cvtd2mask512(Vector<int>(mask)) != 0;
#else
  const auto words = Vector<uint64_t>(mask);
  uint64_t bits = 0;
  for (int word = 0; word < kLanes<uint64_t>; ++word) bits |= words[word];
  return bits != 0;
#endif
}

// Calls body with `count`, from 1 to Most, as a compile-time constant.
template <int Most, class Body>
WFSL_INLINE void with_constant(Index count, Body body) {
  if constexpr (Most > 1) {
    if (count < Most) return with_constant<Most - 1>(count, body);
  }
  body(std::integral_constant<int, Most>{});
}

}  // namespace
}  // namespace wfsl::cpu
