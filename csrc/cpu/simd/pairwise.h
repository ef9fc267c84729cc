// Sums a term over the coordinates of every pair of rows, tiled for registers and caches.
#pragma once

#include "core/distances.h"
#include "cpu/simd/rows.h"

namespace wfsl::cpu {
namespace {

constexpr Index kInnerCacheBytes = 16 << 10, kOuterCacheBytes = 192 << 10, kPrefetchBytes = 2 << 10;

constexpr Index kMostRows = 128;

// Five columns leave no remainder for the usual 5, 10 and 20 ways.
constexpr int kTileRows = kRegisters / 8, kTileColumns = 5;

// How many rows to take at a time: a multiple of `step` that fits `bytes`, at most kMostRows.
template <class T>
Index rows_that_fit(Index bytes, Index width, Index step) {
  const Index fit = lesser(bytes / (width * Index{sizeof(T)}), kMostRows);
  return greater(fit / step * step, step);
}

// Where the sum for rows (r, c) goes. One of the strides is 1.
template <class T>
struct Table {
  T* data;
  Index row_stride, column_stride;

  WFSL_INLINE T& at(Index r, Index c) const { return data[r * row_stride + c * column_stride]; }
  WFSL_INLINE Table from(Index r, Index c) const { return {&at(r, c), row_stride, column_stride}; }
};

template <class T, int Count>
WFSL_INLINE void store_lane_sums(const Vector<T>* vectors, T* out) {
  store(out, lane_sums<T, (Count < kLanes<T> ? Count : kLanes<T>)>(vectors));
  if constexpr (Count > kLanes<T>) {
    store_lane_sums<T, Count - kLanes<T>>(vectors + kLanes<T>, out + kLanes<T>);
  }
}

// Sums are ordered so that neighbours in the output are neighbours in a vector, and leave together.
template <int R, int C, bool ByRow, class T>
WFSL_INLINE void store_tile(const Vector<T> (&sums)[R][C], Table<T> out) {
  constexpr int kRun = !ByRow ? R : C >= 4 ? 4 : 1, kRuns = ByRow ? R : C;
  Vector<T> ordered[R * C];
  T* targets[R * C];
  WFSL_UNROLL
  for (int i = 0; i < R * C; ++i) {
    const int rest = i - kRuns * kRun;
    const int r = !ByRow ? i % R : rest < 0 ? i / kRun : rest % R;
    const int c = !ByRow ? i / R : rest < 0 ? i % kRun : kRun + rest / R;
    ordered[i] = sums[r][c];
    targets[i] = ByRow ? out.data + r * out.row_stride + c : out.data + c * out.column_stride + r;
  }
  T totals[R * C + kLanes<T>];
  store_lane_sums<T, R * C>(ordered, totals);
  WFSL_UNROLL
  for (int i = 0; i < kRuns * kRun; i += kRun) memcpy(targets[i], totals + i, kRun * sizeof(T));
  WFSL_UNROLL
  for (int i = kRuns * kRun; i < R * C; ++i) *targets[i] = totals[i];
}

// `ahead` are the rows that come next, to be fetched meanwhile.
template <class Term, int R, int C, class T>
WFSL_INLINE void pair_tile(Rows<T> a, Rows<T> ahead, Rows<T> b, Index width, Table<T> out) {
  Vector<T> sums[R][C] = {};
  Index d = 0;
  do {
    Vector<T> left[R];
    WFSL_UNROLL
    for (int r = 0; r < R; ++r) {
      left[r] = pinned(load(a[r] + d));
      if (ahead) prefetch(ahead[r] + d);
    }
    WFSL_UNROLL
    for (int c = 0; c < C; ++c) {
      const Vector<T> right = pinned(load(b[c] + d));
      WFSL_UNROLL
      for (int r = 0; r < R; ++r) sums[r][c] = Term::add(sums[r][c], left[r], right);
    }
    d += kLanes<T>;
  } while (d < width);
  if (out.column_stride == 1) {
    store_tile<R, C, true>(sums, out);
  } else {
    store_tile<R, C, false>(sums, out);
  }
}

template <class Term, int R, class T>
WFSL_INLINE void pair_strip(Rows<T> a, Rows<T> ahead, Rows<T> b, Index columns, Index width,
                            Table<T> out) {
  Index c = 0;
  if (ahead && columns >= kTileColumns) {
    pair_tile<Term, R, kTileColumns>(a, ahead, b, width, out);
    c = kTileColumns;
  }
  for (; c + kTileColumns <= columns; c += kTileColumns) {
    pair_tile<Term, R, kTileColumns, T>(a, nullptr, b + c, width, out.from(0, c));
  }
  if (c == columns) return;
  with_constant<kTileColumns - 1>(columns - c, [&](auto rest) {
    pair_tile<Term, R, decltype(rest)::value, T>(a, nullptr, b + c, width, out.from(0, c));
  });
}

// A block of `b` stays in the inner cache while the rows of `a`, which the caller keeps within the
// outer cache, pass by.
template <class Term, class T>
__attribute__((noinline)) void pairwise(Rows<T> a, Index rows, Rows<T> b, Index columns,
                                        Index width, Table<T> out) {
  const Index block = rows_that_fit<T>(kInnerCacheBytes, width, kTileColumns);
  const Index distance = rows_that_fit<T>(kPrefetchBytes, width, kTileRows);
  for (Index c = 0; c < columns; c += block) {
    const Index count = lesser(block, columns - c);
    Index r = 0;
    for (; r + kTileRows <= rows; r += kTileRows) {
      const Rows<T> ahead = a + lesser(r + distance, rows - kTileRows);
      pair_strip<Term, kTileRows>(a + r, ahead, b + c, count, width, out.from(r, c));
    }
    for (; r < rows; ++r)
      pair_strip<Term, 1, T>(a + r, nullptr, b + c, count, width, out.from(r, c));
  }
}

// The two least values in each lane, and where the least was. The lowest index wins a tie.
template <class T>
struct Ranking {
  Vector<Bits<T>> winner{};
  Vector<T> least = splat(T(INFINITY)), second = least;

  WFSL_INLINE void add(Index index, Vector<T> value) {
    winner = value < least ? splat(Bits<T>(index)) : winner;
    second = lesser(greater(value, least), second);
    least = lesser(value, least);
  }
};

// Squared distances from a block of queries to each class, with a query in each lane.
template <class T>
class DistanceColumns {
 public:
  DistanceColumns(Index classes, Index width)
      : classes_(classes),
        width_(padded<T>(width)),
        capacity_(
            rows_that_fit<T>(classes <= kTileColumns ? 4 * kOuterCacheBytes : kOuterCacheBytes,
                             greater(width_, classes), kLanes<T>)),
        squares_(classes, capacity_) {}

  Index capacity() const { return capacity_; }

  void measure(Rows<T> queries, Index count, Rows<T> protos) {
    // Lanes past the last query take part in the arithmetic, so they need a harmless value.
    const Index last = padded<T>(count) - kLanes<T>;
    for (Index i = 0; i < classes_; ++i) store(of_class(i) + last, Vector<T>{});
    pairwise<SquaredDifference>(queries, count, protos, classes_, width_,
                                Table<T>{squares_, 1, capacity_});
  }

  T* of_class(Index i) const { return squares_ + i * capacity_; }

  // For the queries from `q` on, the nearest class. The lowest index wins a tie.
  Vector<Bits<T>> nearest(Index q) const {
    Vector<Bits<T>> winner{};
    Vector<T> least = load(of_class(0) + q);
    for (Index i = 1; i < classes_; ++i) {
      const Vector<T> square = load(of_class(i) + q);
      winner = square < least ? splat(Bits<T>(i)) : winner;
      least = lesser(square, least);
    }
    return winner;
  }

 private:
  Index classes_, width_, capacity_;
  Buffer<T> squares_;
};

}  // namespace
}  // namespace wfsl::cpu
