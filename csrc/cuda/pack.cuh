// Sixteen bytes of one row: the unit of every load and store.
#pragma once

#include "cuda/block.cuh"

namespace wfsl::cuda {
namespace {

template <class T>
constexpr int kPack = 16 / sizeof(T);

template <class Element, int Count>
struct alignas(sizeof(Element) * Count) Elements {
  Element at[Count];
};

template <class T>
using Pack = Elements<T, kPack<T>>;

template <class T, class Function>
WFSL_DEVICE Pack<T> make_pack(Function element) {
  Pack<T> pack;
  WFSL_UNROLL
  for (int k = 0; k < kPack<T>; ++k) pack.at[k] = element(k);
  return pack;
}

template <class T>
WFSL_DEVICE Pack<T> scaled(const Pack<T>& pack, T scale) {
  return make_pack<T>([&](int k) { return pack.at[k] * scale; });
}

template <class T>
WFSL_DEVICE T largest_magnitude(const Pack<T>& pack, T largest) {
  WFSL_UNROLL
  for (int k = 0; k < kPack<T>; ++k) largest = Max::of(Math<T>::abs(pack.at[k]), largest);
  return largest;
}

WFSL_DEVICE bool is_aligned(const void* address, size_t bytes) {
  return reinterpret_cast<uintptr_t>(address) % bytes == 0;
}

// Strided, unaligned, partial or mixed-precision rows. One copy of it keeps the kernels small.
template <class T>
__device__ __attribute__((noinline)) Pack<T> gather_pack(const char* first, Index stride,
                                                         DType dtype, Index count) {
  return make_pack<T>([&](int k) { return k < count ? read_as<T>(first + k * stride, dtype) : 0; });
}

template <class T, class Half>
WFSL_DEVICE Pack<T> widen_pack(const char* first) {
  const auto halves = *reinterpret_cast<const Elements<Half, kPack<T>>*>(first);
  return make_pack<T>([&](int k) { return T(float(halves.at[k])); });
}

// Columns from `d` of row `r`. Those past the width read as 0.
template <class T>
WFSL_DEVICE Pack<T> load_pack(const Matrix& matrix, Index r, Index d) {
  if (d >= matrix.width) return {};
  const char* first = matrix.row(r) + d * matrix.column_stride;

#ifdef __CUDA_ARCH__
  __builtin_assume(__isGlobal(first));
#endif
  if (d + kPack<T> <= matrix.width) {
    if (matrix.dtype == kDTypeOf<T> && matrix.column_stride == sizeof(T) && is_aligned(first, 16)) {
      return *reinterpret_cast<const Pack<T>*>(first);
    }
    if (matrix.column_stride == 2 && is_aligned(first, 2 * kPack<T>)) {
      return matrix.dtype == DType::kFloat16 ? widen_pack<T, Float16>(first)
                                             : widen_pack<T, BFloat16>(first);
    }
  }
  return gather_pack<T>(first, matrix.column_stride, matrix.dtype, matrix.width - d);
}

template <class T>
WFSL_DEVICE void store_pack(T* row, Index d, Index width, const Pack<T>& pack) {
  if (d + kPack<T> <= width && is_aligned(row + d, 16)) {
    *reinterpret_cast<Pack<T>*>(row + d) = pack;
    return;
  }
  WFSL_UNROLL
  for (int k = 0; k < kPack<T>; ++k) {
    if (d + k < width) row[d + k] = pack.at[k];
  }
}

// A view of contiguous rows that a kernel wrote.
template <class T>
WFSL_DEVICE Matrix dense_rows(const T* data, Index rows, Index width) {
  return {reinterpret_cast<const char*>(data),
          kDTypeOf<T>,
          rows,
          width,
          width * Index{sizeof(T)},
          sizeof(T),
          nullptr};
}

// A row's norm at any scale, by the lanes of one warp.
template <class T>
WFSL_DEVICE double warp_norm(const Matrix& matrix, Index r) {
  T largest = 0, square = 0;
  for (Index d = lane_id() * kPack<T>; d < matrix.width; d += kWarp * kPack<T>) {
    largest = largest_magnitude(load_pack<T>(matrix, r, d), largest);
  }
  const T scale = unit_scale(warp_reduce<Max>(largest));
  for (Index d = lane_id() * kPack<T>; d < matrix.width; d += kWarp * kPack<T>) {
    const Pack<T> x = scaled(load_pack<T>(matrix, r, d), scale);
    WFSL_UNROLL
    for (int k = 0; k < kPack<T>; ++k) square += x.at[k] * x.at[k];
  }
  return ::sqrt(double{warp_reduce<Sum>(square)}) / scale;
}

}  // namespace
}  // namespace wfsl::cuda
