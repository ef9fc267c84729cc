// Class means.
#pragma once

#include "cpu/simd/rows.h"

namespace wfsl::cpu {
namespace {

constexpr Index kPageBytes = 4096;
constexpr int kUnrolledPoints = 5;

// Also raises `extent` to the largest of them.
template <class T, class V = Vector<T>>
WFSL_INLINE V sum_differences(Rows<T> rows, Index count, Index d, V origin, V& extent) {
  V sum{}, reach{};
  for (Index p = 0; p < count; ++p) {
    const V difference = load(rows[p] + d) - origin;
    sum = p == 0 ? difference : sum + difference;
    reach = greater(Math<V>::abs(difference), reach);
  }
  extent = greater(reach, extent);
  return sum;
}

// Averages the differences from the class's first point. So equal points give exactly that point,
// and the error follows the class's spread and not its distance from the origin.
template <class T>
class Averager {
  using V = Vector<T>;
  static constexpr Index kBlock = kMeanBlock;

 public:
  // With `in_order`, the next class is likely to follow the present one in memory.
  explicit Averager(Index width, bool in_order = true)
      : lookahead_(in_order ? kPageBytes : 0),
        first_(1, width),
        block_(kBlock, width),
        sums_(block_.width() / kLanes<T>),
        rough_(block_.width()) {}

  // Writes the mean, unpadded, to `high`. With Precise, `high` is padded, `low` takes what
  // rounding dropped from it, and the result is the largest difference in one coordinate.
  template <bool Precise>
  WFSL_INLINE T average(const Matrix& points, T* high, T* low = nullptr) {
    V extent{};
    if (points.rows > kBlock) {
      extent = average_many<Precise>(points, high, low);
    } else if (const Rows<T> rows = block_.read(points); points.rows > kUnrolledPoints) {
      extent = average_few<Precise>(rows, points.rows, points.width, high, low);
    } else {
      with_constant<kUnrolledPoints>(points.rows, [&](auto count) {
        extent = average_few<Precise>(rows, count, points.width, high, low);
      });
    }
    return Precise ? lane_max<T>(extent) : 0;
  }

 private:
  template <bool Precise>
  static WFSL_INLINE void write_mean(V origin, V shift, Index d, Index width, T* high, T* low) {
    const V mean = origin + shift;
    if constexpr (Precise) {
      store(high + d, mean);
      store(low + d, (origin - mean) + shift);
    } else {
      store_up_to(high + d, mean, width - d);
    }
  }

  template <bool Precise>
  WFSL_INLINE V average_few(Rows<T> rows, Index count, Index width, T* high, T* low) const {
    // Short rows read side by side hide from the processor that memory is walked in order.
    const Index ahead = count * width * Index{sizeof(T)} < kPageBytes ? lookahead_ : 0;
    V extent{};
    for (Index d = 0; d < width; d += kLanes<T>) {
      for (Index p = 0; ahead && p < count; ++p) prefetch(rows[p] + d, ahead);
      const V origin = load(rows[0] + d);
      const V shift = sum_differences<T>(rows + 1, count - 1, d, origin, extent) / T(count);
      write_mean<Precise>(origin, shift, d, width, high, low);
    }
    return extent;
  }

  template <bool Precise>
  __attribute__((noinline)) V average_many(Matrix points, T* high, T* low) {
    const T* first = first_.read(points.slice(0, 1))[0];
    const V extent = sum_about(first, points);
    for (Index d = 0; d < points.width; d += kLanes<T>) {
      store(rough_ + d, load(first + d) + sums_[d / kLanes<T>].total / T(points.rows));
    }
    sum_about(rough_, points);
    for (Index d = 0; d < points.width; d += kLanes<T>) {
      const V shift = sums_[d / kLanes<T>].total / T(points.rows);
      write_mean<Precise>(load(rough_ + d), shift, d, points.width, high, low);
    }
    return extent;
  }

  // Fills sums_, and returns the largest differences.
  WFSL_INLINE V sum_about(const T* anchor, const Matrix& points) {
    V extent{};
    for (Index d = 0; d < points.width; d += kLanes<T>) sums_[d / kLanes<T>] = {};
    for (Index first = 0; first < points.rows; first += kBlock) {
      const Index count = lesser(kBlock, points.rows - first);
      const Rows<T> rows = block_.read(points.slice(first, count));
      for (Index d = 0; d < points.width; d += kLanes<T>) {
        sums_[d / kLanes<T>].add(sum_differences<T>(rows, count, d, load(anchor + d), extent));
      }
    }
    return extent;
  }

  Index lookahead_;
  RowReader<T> first_, block_;
  Buffer<CompensatedSum<Vector<T>>> sums_;
  Buffer<T> rough_;
};

// The same means for evenly spaced classes of K rows that need no conversion. With so little
// arithmetic, finding the rows of each class would take most of the time.
template <int K, class T>
void average_dense(const Matrix& points, Index class_stride, Index first, Index last, T* out) {
  const Index width = points.width, row_stride = points.row_stride;
  const bool is_small = class_stride < kPageBytes;
  const Index ahead = is_small ? 2 * kPageBytes : class_stride;
  const char* start = points.data + first * class_stride;
  for (Index i = first; i < last; ++i, start += class_stride, out += width) {
    const T* rows[K];
    for (int p = 0; p < K; ++p) rows[p] = reinterpret_cast<const T*>(start + p * row_stride);
    for (Index line = 0; line < width; line += kCacheLine / Index{sizeof(T)}) {
      // A small class is fetched in the order of memory. A large one would flush the inner cache.
      for (int p = 0; p < K; ++p) {
        if (is_small) {
          prefetch<3>(start, ahead + line * K * Index{sizeof(T)} + p * kCacheLine);
        } else {
          prefetch(rows[p] + line, ahead);
        }
      }
      WFSL_UNROLL
      for (Index d = line; d < line + kCacheLine / Index{sizeof(T)}; d += kLanes<T>) {
        const Vector<T> origin = load(rows[0] + d);
        Vector<T> unused{};
        store(out + d, origin + sum_differences<T>(rows + 1, K - 1, d, origin, unused) / T(K));
      }
    }
  }
}

template <class T>
Findings prototypes(const PrototypesProblem<T>& problem, Index begin, Index end) {
  const Support& support = problem.support;
  Averager<T> averager(support.width());
  const Matrix& layout = support.points.first;
  const Index width = layout.width;
  const bool dense = !support.order && layout.rows <= kUnrolledPoints &&
                     layout.dtype == kDTypeOf<T> && layout.column_stride == sizeof(T) &&
                     width * Index{sizeof(T)} % kCacheLine == 0;
  for_each_episode(begin, end, support.classes, [&](Index episode, Index first, Index last) {
    const Matrix points = support.points[episode];
    T* centers = problem.centers + episode * support.classes * width;
    if (dense) {
      return with_constant<kUnrolledPoints>(points.rows, [&](auto count) {
        average_dense<decltype(count)::value>(points, support.class_stride, first, last,
                                              centers + first * width);
      });
    }
    for (Index i = first; i < last; ++i) {
      averager.template average<false>(support.members(points, i), centers + i * width);
    }
  });
  return 0;
}

}  // namespace
}  // namespace wfsl::cpu
