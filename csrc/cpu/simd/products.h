// Squared distances through a matrix product, at half the operations of direct differences.
//
// |a|^2 + |b|^2 - 2 <a, b> cancels. So both sides are first moved near the prototypes' mean, and
// whatever is still in doubt is measured again directly.
#pragma once

#include "cpu/simd/pairwise.h"

namespace wfsl::cpu {
namespace {

// With fewer classes, packing costs more than the product saves. It does with few queries too, but
// a query's result must not depend on how many others there are.
WFSL_INLINE bool product_pays(const Queries& problem) {
  return problem.classes() >= 64 && problem.width() >= 32;
}

// A table of rows x columns. Columns are transposed into panels, one in each lane.
template <class T>
class ProductDistances {
  using V = Vector<T>;
  static constexpr int kVectors = 2, kRows = kRegisters == 32 ? 10 : 5;
  static constexpr Index kPanel = kVectors * kLanes<T>, kRun = 64, kCenterSample = 64;

 public:
  ProductDistances(Index most_rows, Index most_columns, Index width)
      : width_(padded<T>(width)),
        center_(width_),
        centered_(most_rows, width_),
        row_squares_(most_rows),
        column_squares_(padded<T>(most_columns)),
        panels_(round_up(most_columns, kPanel) / kLanes<T>, width_) {}

  // An estimate is within this share of |a|^2 + |b|^2, and a direct sum within it of itself.
  T error() const { return T(kRun + 16 + width_ / 4) * Math<T>::kEpsilon; }

  static Index tiles(Index rows, Index columns) {
    return ceil_div(rows, kRows) * ceil_div(columns, kPanel);
  }

  V column_squares(Index c) const { return load(column_squares_ + c); }

  // Each coordinate is the prototypes' value nearest their mean, so whole numbers stay exact.
  void center_on(Rows<T> protos, Index count) {
    constexpr int kLine = kCacheLine / kVectorBytes;
    for (Index first = 0; first < width_; first += kLine * kLanes<T>) {
      const auto at = [&](int v) { return lesser(first + v * kLanes<T>, width_ - kLanes<T>); };
      V means[kLine] = {}, nearest[kLine] = {}, least[kLine];
      const Index step = ceil_div(count, kCenterSample);
      const T share = 1 / T(ceil_div(count, step));
      for (Index i = 0; i < count; i += step) {
        for (int v = 0; v < kLine; ++v) means[v] += load(protos[i] + at(v)) * share;
      }
      for (V& gap : least) gap = splat(T(INFINITY));
      for (Index i = 0; i < count; i += step) {
        for (int v = 0; v < kLine; ++v) {
          const V value = load(protos[i] + at(v)), gap = Math<V>::abs(value - means[v]);
          nearest[v] = gap < least[v] ? value : nearest[v];
          least[v] = lesser(gap, least[v]);
        }
      }
      for (int v = 0; v < kLine; ++v) store(center_ + at(v), nearest[v]);
    }
  }

  void set_rows(Rows<T> rows, Index count) {
    rows_ = rows, row_count_ = count;
    for (Index r = 0; r < count; ++r) {
      const T *row = rows[r], *center = center_;
      T* out = centered_ + r * width_;
      row_squares_[r] = T(sum_over<T>(width_, [&](Index d) {
        const V offset = load(row + d) - load(center + d);
        store(out + d, -2 * offset);
        return offset * offset;
      }));
    }
  }

  // Spare lanes repeat the last column.
  void set_columns(Rows<T> columns, Index count) {
    columns_ = columns, column_count_ = count;
    for (Index c = 0; c < count; c += kLanes<T>) {
      const T *lanes[kLanes<T>], *ahead[kLanes<T>];
      for (Index i = 0; i < kLanes<T>; ++i) {
        lanes[i] = columns[lesser(c + i, count - 1)];
        ahead[i] = columns[lesser(c + kPanel + i, count - 1)];
      }
      store(column_squares_ + c, pack(lanes, ahead, panel(c)));
    }
  }

  // Writes `columns` values of each row: the columns that were set, or those padded to a vector.
  // `meanwhile` is called once for each tile.
  template <class Meanwhile>
  void estimate(T* out, Index stride, Index columns, Meanwhile meanwhile) const {
    const Index block = rows_that_fit<T>(kOuterCacheBytes, width_, kRows);
    for (Index first = 0; first < row_count_; first += block) {
      const Index last = lesser(row_count_, first + block);
      for (Index c = 0; c < columns; c += kPanel) {
        for (Index r = first; r < last; r += kRows) {
          meanwhile();
          with_constant<kVectors>(ceil_div(columns - c, kLanes<T>), [&](auto vectors) {
            tile<decltype(vectors)::value>(r, last - r, c, columns - c, out + r * stride + c,
                                           stride);
          });
        }
      }
    }
  }

  // Measures again the pairs of row r that lost more than one bit, or left the range.
  void mend(Index r, T* values) const {
    const T* squares = column_squares_;
    const T row_square = row_squares_[r] + Math<T>::kTiny / Math<T>::kEpsilon;
    remeasure(r, values, [&](Index c) {
      // No partial sum is over twice the squares, so this overflows before any of them does.
      return (load(squares + c) + row_square) * 4 * T(0.125);
    });
  }

  // After `mend`: makes the least of row r's values the one that direct differences would find.
  void settle_nearest(Index r, T* values) const {
    V least = splat(T(INFINITY));
    for (Index c = 0; c < column_count_; c += kLanes<T>)
      least = lesser(padded_load(values, c), least);
    const V level = splat(-lane_max<T>(-least) * (1 + 8 * error()));
    remeasure(r, values, [&](Index) { return level; });
  }

 private:
  V* panel(Index c) const {
    return panels_ + c / kPanel * kVectors * width_ + c / kLanes<T> % kVectors;
  }

  WFSL_INLINE V padded_load(const T* values, Index c) const {
    if (c + kLanes<T> <= column_count_) return load(values + c);
    V some = splat(T(INFINITY));
    for (Index lane = 0; c + lane < column_count_; ++lane) some[lane] = values[c + lane];
    return some;
  }

  // Returns the squared norms.
  WFSL_INLINE V pack(const T* const* lanes, const T* const* ahead, V* out) const {
    const T* center = center_;
    const Index width = width_;
    V total{};
    for (Index d = 0; d < width;) {
      V squares[4] = {};
      for (const Index stop = lesser(width, d + kRun); d < stop; d += kLanes<T>) {
        V block[kLanes<T>];
        const V origin = load(center + d);
        WFSL_UNROLL
        for (int i = 0; i < kLanes<T>; ++i) {
          block[i] = load(lanes[i] + d) - origin;
          prefetch(ahead[i] + d);
        }
        transpose<T>(block);
        WFSL_UNROLL
        for (int i = 0; i < kLanes<T>; ++i) {
          out[(d + i) * kVectors] = block[i];
          squares[i % 4] += block[i] * block[i];
        }
      }
      total += (squares[0] + squares[1]) + (squares[2] + squares[3]);
    }
    return total;
  }

  // Spare rows repeat the last.
  template <int W>
  __attribute__((noinline)) void tile(Index r, Index count, Index c, Index room, T* out,
                                      Index stride) const {
    constexpr int R = kRows;
    const Index width = width_;
    const T* rows[R];
    for (Index i = 0; i < R; ++i) rows[i] = centered_ + (r + lesser(i, count - 1)) * width;
    const V* columns = panel(c);
    V totals[R][W];
    WFSL_UNROLL
    for (int i = 0; i < R * W; ++i) {
      totals[i / W][i % W] =
          column_squares(c + i % W * kLanes<T>) + row_squares_[r + lesser(Index{i / W}, count - 1)];
    }
    for (Index d = 0; d < width;) {
      V sums[R][W] = {};
      const Index stop = lesser(width, d + kRun);
      do {
        WFSL_UNROLL
        for (int step = 0; step < 2; ++step, ++d) {
          V right[W];
          WFSL_UNROLL
          for (int w = 0; w < W; ++w) right[w] = pinned(columns[d * kVectors + w]);
          WFSL_UNROLL
          for (int i = 0; i < R; ++i) {
            const V left = splat(rows[i][d]);
            WFSL_UNROLL
            for (int w = 0; w < W; ++w) sums[i][w] += left * right[w];
          }
        }
      } while (d < stop);
      WFSL_UNROLL
      for (int i = 0; i < R * W; ++i) totals[i / W][i % W] += sums[i / W][i % W];
    }
    for (Index i = 0; i < lesser(count, Index{R}); ++i, out += stride) {
      for (int w = 0; w < W; ++w) {
        store_up_to(out + w * kLanes<T>, totals[i][w], room - w * kLanes<T>);
      }
    }
  }

  // Measures directly each value of row r that is not above its level.
  template <class Level>
  WFSL_INLINE void remeasure(Index r, T* values, Level level) const {
    constexpr Index kBatch = 4 * kTileColumns;
    const T* doubted[kBatch + kLanes<T>];
    Index places[kBatch + kLanes<T>], count = 0;
    for (Index c = 0; c < column_count_; c += kLanes<T>) {
      const auto doubts = ~(padded_load(values, c) > level(c));
      if (any_lane(doubts)) {
        for (Index lane = 0; lane < lesser(column_count_ - c, Index{kLanes<T>}); ++lane) {
          doubted[count] = columns_[c + lane], places[count] = c + lane;
          count += doubts[lane] & 1;
        }
      }
      if (count < kBatch && (count == 0 || c + kLanes<T> < column_count_)) continue;
      T direct[kBatch + kLanes<T>];
      pairwise<SquaredDifference, T>(rows_ + r, 1, doubted, count, width_, {direct, 0, 1});
      for (; count > 0; --count) values[places[count - 1]] = direct[count - 1];
    }
  }

  Index width_, row_count_ = 0, column_count_ = 0;
  Rows<T> rows_ = nullptr, columns_ = nullptr;
  Buffer<T> center_, centered_, row_squares_, column_squares_;
  Buffer<V> panels_;
};

}  // namespace
}  // namespace wfsl::cpu
