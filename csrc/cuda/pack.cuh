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

// Where the packs at one column of several rows lie. Every address is found before any is read, so
// no load waits for another, even when the rows are picked by a list.
template <class T, int Count>
class PackSources {
 public:
  const char* at[Count];

  // Rows first, first + step, ... Those past the matrix's end repeat its last.
  WFSL_DEVICE PackSources(const Matrix& matrix, Index first, int step, Index d)
      : dtype_(matrix.dtype),
        stride_(matrix.column_stride),
        columns_left_(int(lesser<Index>(matrix.width - d, kPack<T>))) {
    Index rows[Count];
    WFSL_UNROLL
    for (int i = 0; i < Count; ++i) rows[i] = lesser(first + i * step, matrix.rows - 1);
    if (matrix.picks) {
      WFSL_UNROLL
      for (Index& row : rows) row = matrix.picks[row];
    }
    WFSL_UNROLL
    for (int i = 0; i < Count; ++i) {
      at[i] = matrix.data + (rows[i] * matrix.row_stride + d * stride_);
      address_bits_ |= unsigned(reinterpret_cast<uintptr_t>(at[i]));
#ifdef __CUDA_ARCH__
      __builtin_assume(__isGlobal(at[i]));
#endif
    }
  }

  WFSL_DEVICE bool are_dense() const { return dtype_ == kDTypeOf<T> && are_runs_of(sizeof(T)); }

  // Columns past the width read as 0.
  WFSL_DEVICE void load(Pack<T> (&out)[Count]) const {
    if (are_dense()) {
      WFSL_UNROLL
      for (int i = 0; i < Count; ++i) out[i] = *reinterpret_cast<const Pack<T>*>(at[i]);
    } else if (sizeof(T) == 4 && size_of(dtype_) == 2 && are_runs_of(2)) {
      load_halves(out);
    } else {
      load_elements(out);
    }
  }

 private:
  WFSL_DEVICE bool are_runs_of(int bytes) const {
    return columns_left_ >= kPack<T> && stride_ == bytes && address_bits_ % (bytes * kPack<T>) == 0;
  }

  WFSL_DEVICE void load_halves(Pack<T> (&out)[Count]) const {
    using Halves = Elements<uint16_t, kPack<T>>;
    Halves halves[Count];
    WFSL_UNROLL
    for (int i = 0; i < Count; ++i) halves[i] = *reinterpret_cast<const Halves*>(at[i]);
    WFSL_UNROLL
    for (int i = 0; i < Count; ++i) {
      out[i] = make_pack<T>([&](int k) {
        const uint16_t bits = halves[i].at[k];
        return T(dtype_ == DType::kFloat16 ? float(Float16{bits}) : float(BFloat16{bits}));
      });
    }
  }

  // Strided, unaligned, partial or mixed-precision rows. Each round shifts one column in, since
  // unrolling the rounds, or a call, would cost every kernel registers.
  WFSL_DEVICE void load_elements(Pack<T> (&out)[Count]) const {
    WFSL_UNROLL
    for (Pack<T>& pack : out) pack = {};
    WFSL_KEEP_ROLLED
    for (int column = 0; column < kPack<T>; ++column) {
      WFSL_UNROLL
      for (int i = 0; i < Count; ++i) {
        const T next = column < columns_left_ ? read_as<T>(at[i] + column * stride_, dtype_) : 0;
        out[i] = make_pack<T>(
            [&](int k) { return k + 1 < kPack<T> ? out[i].at[(k + 1) % kPack<T>] : next; });
      }
    }
  }

  DType dtype_;
  Index stride_;
  int columns_left_;  // Up to a pack.
  unsigned address_bits_ = 0;
};

// Columns from `d` of the rows from `first` on.
template <class T, int Count>
WFSL_DEVICE void load_packs(const Matrix& matrix, Index first, Index d, Pack<T> (&out)[Count]) {
  PackSources<T, Count>(matrix, first, 1, d).load(out);
}

template <class T>
WFSL_DEVICE Pack<T> load_pack(const Matrix& matrix, Index r, Index d) {
  Pack<T> pack[1];
  load_packs<T>(matrix, r, d, pack);
  return pack[0];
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

// A new row holds nothing yet.
template <class T>
WFSL_DEVICE void add_pack(T* row, Index d, Index width, Pack<T> pack, bool is_new = false) {
  WFSL_UNROLL
  for (int k = 0; k < kPack<T>; ++k) {
    if (!is_new && d + k < width) pack.at[k] += row[d + k];
  }
  store_pack(row, d, width, pack);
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

// A scaled row's squared norm, by each group of `lanes` in a warp.
template <class T>
WFSL_DEVICE T warp_square(const Matrix& matrix, Index r, T scale, int lanes = kWarp) {
  T square = 0;
  for (Index d = thread_id() % lanes * kPack<T>; d < matrix.width; d += lanes * kPack<T>) {
    const Pack<T> x = scaled(load_pack<T>(matrix, r, d), scale);
    WFSL_UNROLL
    for (int k = 0; k < kPack<T>; ++k) square += x.at[k] * x.at[k];
  }
  return warp_reduce<Sum>(square, lanes);
}

// A row's norm at any scale.
template <class T>
WFSL_DEVICE double warp_norm(const Matrix& matrix, Index r) {
  T largest = 0;
  for (Index d = lane_id() * kPack<T>; d < matrix.width; d += kWarp * kPack<T>) {
    largest = largest_magnitude(load_pack<T>(matrix, r, d), largest);
  }
  const T scale = unit_scale(warp_reduce<Max>(largest));
  return ::sqrt(double{warp_square(matrix, r, scale)}) / scale;
}

}  // namespace
}  // namespace wfsl::cuda
