// The element types that kernels read.
#pragma once

#include "core/scalar.h"

namespace wfsl {

enum class DType { kFloat16, kBFloat16, kFloat32, kFloat64, kInt32, kInt64 };

WFSL_INLINE Index size_of(DType dtype) {
  if (dtype == DType::kFloat16 || dtype == DType::kBFloat16) return 2;
  return dtype == DType::kFloat32 || dtype == DType::kInt32 ? 4 : 8;
}

template <class T>
constexpr DType kDTypeOf = sizeof(T) == 4 ? DType::kFloat32 : DType::kFloat64;

struct Float16 {
  uint16_t bits;

  WFSL_INLINE operator float() const {
#ifdef __CUDA_ARCH__
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
#else
    // Masks in place of branches, so that a loop of conversions vectorises.
    const int32_t magnitude = bits & 0x7fff;
    const uint32_t is_special = 0u - (magnitude >= 0x7c00);
    const uint32_t is_subnormal = 0u - (magnitude < 0x0400);
    const uint32_t rebias = 112u << 23;
    const uint32_t normal = (uint32_t(magnitude) << 13) + rebias + (is_special & rebias);
    const uint32_t subnormal = bit_cast<uint32_t>(float(magnitude) * 0x1p-24f);
    const uint32_t sign = uint32_t(bits & 0x8000) << 16;
    return bit_cast<float>(sign | (subnormal & is_subnormal) | (normal & ~is_subnormal));
#endif
  }
};

struct BFloat16 {
  uint16_t bits;

  WFSL_INLINE operator float() const { return bit_cast<float>(uint32_t{bits} << 16); }
};

// Reads one floating-point element whose type is known only at run time.
template <class T>
WFSL_INLINE T read_as(const char* element, DType dtype) {
  if (dtype == DType::kFloat32) return T(*reinterpret_cast<const float*>(element));
  if (dtype == DType::kFloat64) return T(*reinterpret_cast<const double*>(element));
  if (dtype == DType::kFloat16) return T(float(*reinterpret_cast<const Float16*>(element)));
  return T(float(*reinterpret_cast<const BFloat16*>(element)));
}

}  // namespace wfsl
