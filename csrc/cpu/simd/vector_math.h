// Lets the formulas of core/ run on vectors.
#pragma once

#include "cpu/simd/vector.h"

namespace wfsl::cpu {

// Bytes keeps the copies of different instruction sets apart.
template <class T, int Bytes = kVectorBytes>
struct VectorMath {
  using Scalar = T;
  using V = Vector<T>;
  using Integers = Vector<Bits<T>>;

  static WFSL_INLINE V sqrt(V x) {
    V root;
    for (int lane = 0; lane < kLanes<T>; ++lane) root[lane] = Math<T>::sqrt(x[lane]);
    return root;
  }

  static WFSL_INLINE V abs(V x) { return V(Integers(x) & (~Bits<T>{} >> 1)); }

  // exp(x) = 2^n exp(r) with |r| <= ln(2) / 2, and a Taylor series for exp(r). It overflows to
  // infinity and keeps NaN. It stops short of the subnormals, which are slow and change no result.
  // The series is as accurate as the type Digits.
  template <class Digits = T>
  static WFSL_INLINE V exp(V x) {
    constexpr bool kSingle = sizeof(T) == 4;
    constexpr int kFractionBits = kSingle ? 23 : 52, kBias = kSingle ? 127 : 1023;
    constexpr int kTerms = sizeof(Digits) == 4 ? 8 : 14;
    constexpr T kToInteger = T(1.5) * T(Bits<T>{1} << kFractionBits);
    constexpr T kLn2High = kSingle ? T(0x1.62ep-1) : T(0x1.62e42feep-1);  // Exact times any n.
    constexpr T kLn2Low = kSingle ? T(0x1.0bfbe8e8p-15) : T(0x1.a39ef35793c76p-33);

    x = lesser(splat<T>(kSingle ? 89 : 710), greater(splat<T>(kSingle ? -80 : -700), x));
    const V shifted = x * T(1.4426950408889634) + kToInteger;
    const V n = shifted - kToInteger;
    const V r = (x - n * kLn2High) - n * kLn2Low;
    // Half of 2^n stays finite at the top of the range.
    return series<0, kTerms>(r) * V((Integers(shifted) + (kBias - 1)) << kFractionBits);
  }

 private:
  static constexpr T twice_inverse_factorial(int n) {
    return n == 0 ? 2 : twice_inverse_factorial(n - 1) / T(n);
  }

  // Terms First to First + Count - 1 of the series, over r^First. Estrin's order is a short chain.
  template <int First, int Count>
  static WFSL_INLINE V series(V r) {
    if constexpr (Count == 1) {
      constexpr T kCoefficient = twice_inverse_factorial(First);
      return splat(kCoefficient);
    } else {
      constexpr int kLow = Count > 8 ? 8 : Count > 4 ? 4 : Count > 2 ? 2 : 1;
      V power = r;
      for (int reached = 1; reached < kLow; reached *= 2) power *= power;
      return series<First, kLow>(r) + power * series<First + kLow, Count - kLow>(r);
    }
  }
};

namespace {

// A product of probabilities in float64, with one query in each lane of a Vector<T>.
template <class T>
struct Survival {
  double lanes[kLanes<T>];

  WFSL_INLINE Survival() {
    for (double& lane : lanes) lane = 1;
  }

  WFSL_INLINE void survive(Vector<T> chance_of_loss) {
    for (int lane = 0; lane < kLanes<T>; ++lane) lanes[lane] *= 1 - double{chance_of_loss[lane]};
  }
};

}  // namespace
}  // namespace wfsl::cpu

template <>
struct wfsl::Math<wfsl::cpu::Vector<float>> : wfsl::cpu::VectorMath<float> {};

template <>
struct wfsl::Math<wfsl::cpu::Vector<double>> : wfsl::cpu::VectorMath<double> {};

// These instructions treat NaN as the formulas do. Beside a constant or a magnitude, GCC would
// compare and blend.
#ifdef __AVX2__
#define WFSL_ONE_INSTRUCTION(function, T, instruction)                                  \
  template <>                                                                           \
  WFSL_INLINE wfsl::cpu::Vector<T> wfsl::function(cpu::Vector<T> a, cpu::Vector<T> b) { \
    cpu::Vector<T> found;                                                               \
    asm(instruction " {%2, %1, %0|%0, %1, %2}" : "=v"(found) : "v"(a), "v"(b));         \
    return found;                                                                       \
  }
WFSL_ONE_INSTRUCTION(lesser, float, "vminps")
WFSL_ONE_INSTRUCTION(greater, float, "vmaxps")
WFSL_ONE_INSTRUCTION(lesser, double, "vminpd")
WFSL_ONE_INSTRUCTION(greater, double, "vmaxpd")
#endif
