// Turns any Matrix into contiguous rows of T, padded to whole vectors, and measures such rows.
#pragma once

#include "core/distances.h"
#include "cpu/buffer.h"
#include "cpu/simd/vector_math.h"

namespace wfsl::cpu {
namespace {

template <class T>
using Rows = const T* const*;

template <class Element, class T>
void convert_elements(const char* row, Index stride, Index width, T scale, T* __restrict out) {
  if (stride == sizeof(Element)) {
    const Element* elements = reinterpret_cast<const Element*>(row);
    for (Index d = 0; d < width; ++d) out[d] = T(elements[d]) * scale;
  } else {
    for (Index d = 0; d < width; ++d) {
      out[d] = T(*reinterpret_cast<const Element*>(row + d * stride)) * scale;
    }
  }
}

template <class T>
void convert_row(const Matrix& matrix, Index r, T scale, T* out) {
  const auto convert = matrix.dtype == DType::kFloat32   ? convert_elements<float, T>
                       : matrix.dtype == DType::kFloat64 ? convert_elements<double, T>
                       : matrix.dtype == DType::kFloat16 ? convert_elements<Float16, T>
                                                         : convert_elements<BFloat16, T>;
  store(out + padded<T>(matrix.width) - kLanes<T>, Vector<T>{});
  convert(matrix.row(r), matrix.column_stride, matrix.width, scale, out);
}

// The sum of term(d) over the vectors of a row. Its error does not grow with the width.
template <class T, class Term>
WFSL_INLINE double sum_over(Index width, Term term) {
  constexpr Index kStep = 4 * kLanes<T>, kRun = kStep * kSumRun / 2;
  CompensatedSum<double> total;
  for (Index d = 0; d < width;) {
    const Index stop = lesser(width, d + kRun);
    Vector<T> sums[4] = {};
    for (; d + kStep <= stop; d += kStep) {
      WFSL_UNROLL
      for (int i = 0; i < 4; ++i) sums[i] += term(d + i * kLanes<T>);
    }
    for (; d < stop; d += kLanes<T>) sums[0] += term(d);
    const double run = lane_sum<T>((sums[0] + sums[1]) + (sums[2] + sums[3]));
    if (width <= kRun) return run;
    total.add(run);
  }
  return total.total;
}

template <class T>
WFSL_INLINE double squared_norm(const T* row, Index width, T scale = 1) {
  return sum_over<T>(width, [&](Index d) {
    const Vector<T> x = load(row + d) * scale;
    return x * x;
  });
}

// Of up to a vector of rows, one in each lane. Spare lanes repeat the last.
template <class T>
Vector<T> squared_norms(Rows<T> rows, Index count, Index width) {
  const T* lanes[kLanes<T>];
  for (Index lane = 0; lane < kLanes<T>; ++lane) lanes[lane] = rows[lesser(lane, count - 1)];

  Vector<T> sums[kLanes<T>] = {};
  for (Index d = 0; d < width; d += kLanes<T>) {
    WFSL_UNROLL
    for (int lane = 0; lane < kLanes<T>; ++lane) {
      const Vector<T> x = load(lanes[lane] + d);

      sums[lane] += x * x;
    }
  }
  return lane_sums<T, kLanes<T>>(sums);
}

// NaN unless every element is finite.
template <class T>
T largest_magnitude(Rows<T> rows, Index count, Index width) {
  // Magnitudes order as their bits do, and there NaN comes last.
  using Integers = Vector<std::make_signed_t<Bits<T>>>;
  Integers largest{};
  for (Index r = 0; r < count; ++r) {
    for (Index d = 0; d < width; d += kLanes<T>) {
      largest = greater(largest, Integers(Math<Vector<T>>::abs(load(rows[r] + d))));
    }
  }
  const Vector<T> magnitudes = Vector<T>(largest);
  return lane_max<T>(magnitudes) + lane_sum<T>(magnitudes * 0);
}

// Neither overflows nor underflows on the way.
template <class T>
double norm(const T* row, Index width) {
  const double square = squared_norm(row, width);
  if (is_moderate(square)) return ::sqrt(square);
  const T scale = unit_scale(largest_magnitude(&row, 1, width));
  return ::sqrt(squared_norm(row, width, scale)) / scale;
}

// Hands out the rows where they lie when it can, and converted copies otherwise.
template <class T>
class RowReader {
 public:
  RowReader(Index capacity, Index width)
      : capacity_(capacity), width_(padded<T>(width)), rows_(capacity), copies_(0) {}

  Index width() const { return width_; }

  // The rows stay valid until the next read.
  WFSL_INLINE Rows<T> read(const Matrix& matrix, T scale = 1) {
    if (!is_usable(matrix) || scale != 1) return read_copies(matrix, scale);
    const Matrix view = matrix;  // A local cannot alias the stores.
    const T** rows = rows_;
    for (Index r = 0; r < view.rows; ++r) rows[r] = reinterpret_cast<const T*>(view.row(r));
    return rows;
  }

  // Reads `count` points of any classes. `matrix` is one episode of the support's.
  Rows<T> read_points(const Support& support, const Matrix& matrix, Index first, Index count) {
    for (Index r = 0; r < count; ++r) {
      const Matrix point = support.point(matrix, first + r);
      if (!is_usable(point)) convert_row(point, 0, T(1), copy(r));
      rows_[r] = is_usable(point) ? reinterpret_cast<const T*>(point.data) : copy(r);
    }
    return rows_;
  }

  // Reads rows divided by their norms, which go to `norms`. A zero row stays zero.
  Rows<T> read_directions(const Matrix& matrix, T* norms) {
    read(matrix);
    for (Index r = 0; r < matrix.rows; ++r) {
      norms[r] = T(norm(rows_[r], width_));
      const T divisor = norms[r] == 0 ? 1 : norms[r];
      T* direction = copy(r);
      for (Index d = 0; d < width_; d += kLanes<T>) {
        store(direction + d, load(rows_[r] + d) / divisor);
      }
      rows_[r] = direction;
    }
    return rows_;
  }

 private:
  WFSL_INLINE bool is_usable(const Matrix& matrix) const {
    return matrix.dtype == kDTypeOf<T> && matrix.column_stride == sizeof(T) &&
           matrix.width == width_;
  }

  Rows<T> read_copies(Matrix matrix, T scale) {
    for (Index r = 0; r < matrix.rows; ++r) {
      convert_row(matrix, r, scale, copy(r));
      rows_[r] = copy(r);
    }
    return rows_;
  }

  T* copy(Index r) {
    copies_.allocate_if_empty(capacity_, width_);
    return copies_ + r * width_;
  }

  Index capacity_, width_;
  Buffer<const T*> rows_;
  Buffer<T> copies_;
};

// Fetches a stretch of memory, at most a cache line at each step.
struct Trickle {
  uintptr_t next = 0, bytes = 0;

  WFSL_INLINE void step() { prefetch(reinterpret_cast<const void*>(next)), next += bytes; }
};

// Fetches the rows that come next into cache, a little at each step of the work on the present
// ones. Past an episode's last row it runs on into the next episode, if that follows in memory.
class Prefetcher {
 public:
  Prefetcher(const Matrix& matrix, Index first, Index count, Index steps)
      : base_(matrix.data), next_(first * matrix.row_stride) {
    const bool is_dense = matrix.row_stride == matrix.width * size_of(matrix.dtype);
    step_ = is_dense ? ceil_div(count * matrix.row_stride, steps * kCacheLine) * kCacheLine : 0;
  }

  WFSL_INLINE void step() {
    const Index first = next_, last = next_ += step_;
    for (Index byte = first; byte < last; byte += kCacheLine) prefetch(base_, byte);
  }

  // One step, in so many smaller ones. A long burst of fetches would stall the work.
  WFSL_INLINE Trickle trickle(Index steps) {
    const uintptr_t first = uintptr_t(base_) + uintptr_t(next_);
    next_ += step_;
    return {first, uintptr_t(lesser(ceil_div(step_, steps), kCacheLine))};
  }

 private:
  const char* base_;
  Index next_, step_;
};

// Splits items [begin, end), counted through all episodes, into body(episode, first, last) calls.
template <class Body>
WFSL_INLINE void for_each_episode(Index begin, Index end, Index items_per_episode, Body body) {
  for (Index episode = begin / items_per_episode; episode * items_per_episode < end; ++episode) {
    const Index base = episode * items_per_episode;
    body(episode, greater(begin - base, Index{0}), lesser(end - base, items_per_episode));
  }
}

}  // namespace
}  // namespace wfsl::cpu
