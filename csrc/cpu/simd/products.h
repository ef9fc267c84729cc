// Squared distances through a matrix product, at half the operations of direct differences.
//
// |a|^2 + |b|^2 - 2 <a, b> cancels. So both sides are first moved near the prototypes' mean, and
// whatever is still in doubt is measured again directly.
#pragma once

#include "cpu/simd/pairwise.h"

namespace wfsl::cpu {
namespace {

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
        centered_(round_up(most_rows, kRows), width_),
        row_squares_(round_up(most_rows, kRows)),
        column_squares_(padded<T>(most_columns)),
        panels_(round_up(most_columns, kPanel) / kLanes<T>, width_) {}

  // Each coordinate is the prototypes' value nearest their mean, so whole numbers stay exact.
  void center_on(Rows<T> protos, Index count) {
    constexpr int kLine = 4;  // Vectors at a time: whole cache lines, and chains that overlap.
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

  // A tile's rows are interleaved, a vector at a time. Spare rows repeat the last.
  void set_rows(Rows<T> rows, Index count) {
    rows_ = rows, row_count_ = count;
    for (Index r = 0; r < round_up(count, kRows); ++r) {
      T* out = centered_ + r / kRows * kRows * width_ + r % kRows * kLanes<T>;
      center_row(r, rows[lesser(r, count - 1)], out, kRows);
    }
  }

  void set_columns(Rows<T> columns, Index count) {
    columns_ = columns, column_count_ = count;
    for (Index c = 0; c < count; c += kLanes<T>) {
      V* out = panel(c);
      transpose_columns(c, kPanel, [&](Index d, V column) { out[d * kVectors] = column; }, [] {});
    }
  }

  // For so few rows that storing the panels would not pay. It gives the bits of `estimate`.
  void estimate_alone(Rows<T> row, Rows<T> columns, Index count, T* out) {
    rows_ = row, row_count_ = 1, columns_ = columns, column_count_ = count;
    center_row(0, row[0], centered_, 1);
    const T* centered = centered_;
    for (Index c = 0; c < count; c += kLanes<T>) {
      V sum{}, *runs = panels_, *end = runs;
      transpose_columns(
          c, kLanes<T>, [&](Index d, V column) { add_product(sum, splat(centered[d]), column); },
          [&] { *end++ = sum, sum = V{}; });
      V total = column_squares(c) + row_squares_[0];
      for (; runs < end; ++runs) total += *runs;
      store_up_to(out + c, total, count - c);
    }
  }

  // Writes `columns` values of each row: the columns that were set, or those padded to a vector.
  void estimate(T* out, Index stride, Index columns) const {
    const Index block = rows_that_fit<T>(kOuterCacheBytes, width_, kRows);
    for (Index first = 0; first < row_count_; first += block) {
      const Index last = lesser(row_count_, first + block);
      for (Index c = 0; c < columns; c += kPanel) {
        with_constant<kVectors>(ceil_div(columns - c, kLanes<T>), [&](auto vectors) {
          for (Index r = first; r < last; r += kRows) {
            tile<decltype(vectors)::value>(r, last - r, panel(c), column_squares_ + c, columns - c,
                                           out + r * stride + c, stride);
          }
        });
      }
    }
  }

  // Measures again the pairs of row r that lost more than one bit, or left the range.
  void mend(Index r, T* values) const {
    Doubts doubts(*this, r, values);
    const T row_level = level_of(r);
    for_each_vector(
        values, [&](Index c, V value) { doubts.note(c, ~(value > trust_level(c, row_level))); });
    doubts.measure();
  }

  // The same, and makes the least of row r's values the one that direct differences would find.
  void mend_with_nearest(Index r, T* values) const {
    Doubts doubts(*this, r, values);
    const T row_level = level_of(r);
    V trusted = splat(T(INFINITY));
    for_each_vector(values, [&](Index c, V value) {
      const auto is_sound = value > trust_level(c, row_level);
      if (doubts.note(c, ~is_sound)) value = is_sound ? value : splat(T(INFINITY));
      trusted = lesser(value, trusted);
    });
    doubts.measure();
    const T nearest_trusted = -lane_max<T>(-trusted);
    const T level = close_to(lesser(doubts.least, nearest_trusted));
    if (nearest_trusted <= level) measure_up_to(level, r, values);
  }

  // The second half of that, for a row whose parts were mended apart.
  void settle_nearest(Rows<T> row, Rows<T> columns, Index count, T* values) {
    rows_ = row, columns_ = columns, column_count_ = count;
    V least = splat(T(INFINITY));
    for_each_vector(values, [&](Index, V value) { least = lesser(value, least); });
    measure_up_to(close_to(-lane_max<T>(-least)), 0, values);
  }

 private:
  // An estimate is within this share of |a|^2 + |b|^2, and a direct sum within it of itself.
  T error() const { return T(kRun + 16 + width_ / 4) * Math<T>::kEpsilon; }

  V column_squares(Index c) const { return load(column_squares_ + c); }

  T close_to(T least) const { return least * (1 + 8 * error()); }

  void measure_up_to(T level, Index r, T* values) const {
    Doubts doubts(*this, r, values);
    for_each_vector(values, [&](Index c, V value) { doubts.note(c, ~(value > level)); });
    doubts.measure();
  }

  V* panel(Index c) const {
    return panels_ + c / kPanel * kVectors * width_ + c / kLanes<T> % kVectors;
  }

  // Calls body(c, vector) along a row. Spare lanes hold infinity.
  template <class Body>
  WFSL_INLINE void for_each_vector(const T* values, Body body) const {
    const Index count = column_count_;
    Index c = 0;
    for (; c + kLanes<T> <= count; c += kLanes<T>) body(c, load(values + c));
    if (c == count) return;
    V some = splat(T(INFINITY));
    for (Index lane = 0; c + lane < count; ++lane) some[lane] = values[c + lane];
    body(c, some);
  }

  T level_of(Index r) const { return row_squares_[r] + Math<T>::kTiny / Math<T>::kEpsilon; }

  // No partial sum is over twice the squares, so this overflows before any of them does.
  WFSL_INLINE V trust_level(Index c, T row_level) const {
    return (column_squares(c) + row_level) * 4 * T(0.125);
  }

  // Its vectors go `step` apart.
  void center_row(Index r, const T* row, T* out, Index step) {
    const T* center = center_;
    row_squares_[r] = T(sum_over<T>(width_, [&](Index d) {
      const V offset = load(row + d) - load(center + d);
      store(out + d * step, -2 * offset);
      return offset * offset;
    }));
  }

  // Calls use(d, coordinate d of the vector of columns from c on), and end_run() after each run.
  // It keeps their squared norms, and fetches the columns `lead` on. Spare lanes repeat the last.
  template <class Use, class EndRun>
  WFSL_INLINE void transpose_columns(Index c, Index lead, Use use, EndRun end_run) {
    const T *lanes[kLanes<T>], *ahead[kLanes<T>], *center = center_;
    for (Index i = 0; i < kLanes<T>; ++i) {
      lanes[i] = columns_[lesser(c + i, column_count_ - 1)];
      ahead[i] = columns_[lesser(c + lead + i, column_count_ - 1)];
    }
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
          use(d + i, block[i]);
          add_product(squares[i % 4], block[i], block[i]);
        }
      }
      total += (squares[0] + squares[1]) + (squares[2] + squares[3]);
      end_run();
    }
    store(column_squares_ + c, total);
  }

  // Only `count` of its rows and `room` of its columns are written.
  template <int W>
  __attribute__((noinline)) void tile(Index r, Index count, const V* columns, const T* squares,
                                      Index room, T* out, Index stride) const {
    constexpr int R = kRows;
    const T *rows = centered_ + r * width_, *end = rows + R * width_;
    for (int i = 0; i < R * W; ++i) prefetch(out + i / W * stride + i % W * kLanes<T>);
    V totals[R * W];
    WFSL_UNROLL
    for (int i = 0; i < R * W; ++i)
      totals[i] = load(squares + i % W * kLanes<T>) + row_squares_[r + i / W];
    do {
      asm("" : "+m"(totals));  // The registers are for the sums.
      V sums[R * W] = {};
      const T* stop = rows + lesser(Index{end - rows}, kRun * R);
      do {
        WFSL_UNROLL
        for (int lane = 0; lane < kLanes<T>; ++lane, columns += kVectors) {
          V right[W];
          WFSL_UNROLL
          for (int w = 0; w < W; ++w) right[w] = pinned(columns[w]);
          WFSL_UNROLL
          for (int i = 0; i < R * W; ++i) {
            add_product(sums[i], splat(rows[i / W * kLanes<T> + lane]), right[i % W]);
          }
        }
        rows += R * kLanes<T>;
      } while (rows < stop);
      WFSL_UNROLL
      for (int i = 0; i < R * W; ++i) totals[i] += sums[i];
    } while (rows < end);

    if (count >= R && room >= W * kLanes<T>) {
      WFSL_UNROLL
      for (int i = 0; i < R * W; ++i) store(out + i / W * stride + i % W * kLanes<T>, totals[i]);
      return;
    }
    for (Index i = 0; i < lesser(count, Index{R}) * W; ++i) {
      store_up_to(out + i / W * stride + i % W * kLanes<T>, totals[i], room - i % W * kLanes<T>);
    }
  }

  // Collects pairs of one row, and measures them directly.
  class Doubts {
   public:
    Doubts(const ProductDistances& table, Index r, T* values)
        : table_(table), r_(r), values_(values) {}

    // Returns whether any lane was in doubt.
    template <class Mask>
    WFSL_INLINE bool note(Index c, Mask lanes) {
      if (__builtin_expect(!any_lane(lanes), 1)) return false;
      for (Index lane = 0; lane < lesser(table_.column_count_ - c, Index{kLanes<T>}); ++lane) {
        columns_[count_] = table_.columns_[c + lane], places_[count_] = c + lane;
        count_ += lanes[lane] & 1;
      }
      if (count_ >= kBatch) measure();
      return true;
    }

    void measure() {
      if (count_ == 0) return;
      T direct[kRoom];
      pairwise<SquaredDifference, T>(table_.rows_ + r_, 1, columns_, count_, table_.width_,
                                     {direct, 0, 1});
      for (Index i = 0; i < count_; ++i) {
        values_[places_[i]] = direct[i];
        least = lesser(direct[i], least);
      }
      count_ = 0;
    }

    T least = T(INFINITY);  // Of those measured.

   private:
    static constexpr Index kBatch = 4 * kTileColumns, kRoom = kBatch + kLanes<T>;
    const ProductDistances& table_;
    Index r_, count_ = 0, places_[kRoom];
    T* values_;
    const T* columns_[kRoom];
  };

  Index width_, row_count_ = 0, column_count_ = 0;
  Rows<T> rows_ = nullptr, columns_ = nullptr;
  Buffer<T> center_, centered_, row_squares_, column_squares_;
  Buffer<V> panels_;
};

}  // namespace
}  // namespace wfsl::cpu
