// Scalar arithmetic for host and device.
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

#include <type_traits>

// Shared code is always inlined. An out-of-line copy built for one instruction set could be
// picked by the linker for all of them.
#ifdef __CUDACC__
#define WFSL_INLINE __host__ __device__ __forceinline__
#else
#define WFSL_INLINE inline __attribute__((always_inline))
#endif

#if defined(__CUDACC__) || defined(__clang__)
#define WFSL_UNROLL _Pragma("unroll")
#else
#define WFSL_UNROLL _Pragma("GCC unroll 32")
#endif

// nvcc unrolls any loop that it can, which costs registers, and time to compile.
#ifdef __CUDA_ARCH__
#define WFSL_KEEP_ROLLED _Pragma("unroll 1")
#else
#define WFSL_KEEP_ROLLED
#endif

namespace wfsl {

using Index = int64_t;

// The unsigned integer as wide as T.
template <class T>
using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

// What a formula needs of its value type. cpu/simd/vector_math.h adds the vector types.
template <class V>
struct Math;

template <>
struct Math<float> {
  using Scalar = float;
  static constexpr float kEpsilon = 0x1p-23f;
  static constexpr float kTiny = 0x1p-120f;  // Outweighs whatever a sum lost to underflow.
  static WFSL_INLINE float sqrt(float x) { return ::sqrtf(x); }
  static WFSL_INLINE float exp(float x) { return ::expf(x); }
  static WFSL_INLINE float log(float x) { return ::logf(x); }
  static WFSL_INLINE float abs(float x) { return ::fabsf(x); }
};

template <>
struct Math<double> {
  using Scalar = double;
  static constexpr double kEpsilon = 0x1p-52;
  static constexpr double kTiny = 0x1p-1016;
  static WFSL_INLINE double sqrt(double x) { return ::sqrt(x); }
  template <class Digits = double>
  static WFSL_INLINE double exp(double x) {
    return ::exp(x);
  }
  static WFSL_INLINE double log(double x) { return ::log(x); }
  static WFSL_INLINE double abs(double x) { return ::fabs(x); }
};

template <class V>
using ScalarOf = typename Math<V>::Scalar;

template <class To, class From>
WFSL_INLINE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// Both give `b` when either argument is NaN.
template <class V>
WFSL_INLINE V lesser(V a, V b) {
  return a < b ? a : b;
}

template <class V>
WFSL_INLINE V greater(V a, V b) {
  return a > b ? a : b;
}

template <class T>
WFSL_INLINE bool is_finite(T x) {
  return x - x == 0;
}

WFSL_INLINE Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
WFSL_INLINE Index round_up(Index a, Index step) { return ceil_div(a, step) * step; }

// A power of two that brings `size` near 1. Multiplying by it is exact.
template <class T>
WFSL_INLINE T unit_scale(T size) {
  if (!(size > 0) || !is_finite(size)) return 1;
  constexpr int kLimit = sizeof(T) == 4 ? 126 : 1022;
  const int exponent = static_cast<int>(bit_cast<uint64_t>(double{size}) >> 52) - 1023;
  const int power = 1023 - lesser(greater(exponent, -kLimit), kLimit);
  return static_cast<T>(bit_cast<double>(static_cast<uint64_t>(power) << 52));
}

// The same, but 1 while squares of `size` are far from both ends of the range.
template <class T>
WFSL_INLINE T scale_if_extreme(T size) {
  return size > T(0x1p-20) && size < T(0x1p20) ? T(1) : unit_scale(size);
}

// Kahan's sum: the error does not grow with the number of terms.
template <class V>
struct CompensatedSum {
  V total{};
  V lost{};

  WFSL_INLINE void add(V term) {
    const V corrected = term - lost;
    const V next = total + corrected;
    lost = (next - total) - corrected;
    total = next;
  }
};

}  // namespace wfsl
