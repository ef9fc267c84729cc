// Projects queries where their rows lie, with a coordinate in each lane.
//
// When points are few and rows are wide, transposing a query would take much longer than adding up
// the lanes of its sums does.
#pragma once

#include "cpu/simd/projections.h"

namespace wfsl::cpu {
namespace {

// With 16 registers the tile is so small that loads set the pace, and panels are as fast.
constexpr bool kHasRowProjections = kRegisters == 32;

// The number of queries has no say, since a query's result must not depend on the others.
WFSL_INLINE bool projects_by_row(const Support& support) {
  return kHasRowProjections && support.total <= kMostPointsToImply * support.classes &&
         support.width() >= 128 + 16 * support.total;
}

// The queries that meet a chunk at a time.
template <class T>
constexpr int kRowTile = kLanes<T> < 4 ? kLanes<T> : 4;

// Adding up the lanes rounds at most four more times, which count toward the run.
template <class T>
constexpr Index kRowRun = (kSumRun - 4) * kLanes<T>;
static_assert(kMostLanes <= 1 << 4);

// Up to a vector of queries.
template <class T>
struct QueryRows {
  Rows<T> rows;
  Index count;
  Vector<T>* squares;  // Takes their squared norms, unless it is null.
};

// One sum for each query of a vector, still spread over the lanes.
template <class T>
struct SpreadSums {
  Vector<T> of_query[kLanes<T>];

  WFSL_INLINE void add(Index q, Vector<T> run, bool is_first) {
    of_query[q] = is_first ? run : of_query[q] + run;
  }

  // Spare lanes repeat the last query.
  __attribute__((noinline)) Vector<T> total(Index count) {
    for (Index q = count; q < kLanes<T>; ++q) of_query[q] = of_query[count - 1];
    return lane_sums<T, kLanes<T>>(of_query);
  }
};

template <class T>
__attribute__((noinline)) void add_norms(Rows<T> rows, Index start, Index stop, Index first,
                                         SpreadSums<T>& norms) {
  Vector<T> squares[kRowTile<T>] = {};
  for (Index d = start; d < stop; d += kLanes<T>) {
    WFSL_UNROLL
    for (int q = 0; q < kRowTile<T>; ++q) {
      const Vector<T> x = load(rows[q] + d);
      add_product(squares[q], x, x);
    }
  }
  WFSL_UNROLL
  for (int q = 0; q < kRowTile<T>; ++q) norms.add(first + q, squares[q], start == 0);
}

// It measures |a|^2 with every chunk, since few of its classes have a second.
template <int P, bool Low, class T>
__attribute__((noinline)) void project_rows_on(const QueryRows<T>& queries,
                                               const OffsetChunk<T>& chunk, Upcoming& ahead,
                                               ClassSums<T>& out, Vector<T>* kept) {
  using V = Vector<T>;
  const T *high = chunk.high, *low = chunk.low, *offsets[P];
  for (int p = 0; p < P; ++p) offsets[p] = chunk.offsets + p * chunk.stride;
  const T* all_rows[kLanes<T>];
  for (int q = 0; q < kLanes<T>; ++q)
    all_rows[q] = queries.rows[lesser<Index>(q, queries.count - 1)];
  SpreadSums<T> dots[P], squares, lost, norms;
  const Index steps = ceil_div(queries.count, kRowTile<T>) * ceil_div(chunk.width, kLanes<T>);
  Trickle next_queries = ahead.queries.trickle(steps), next_support = ahead.support.trickle(steps);

  // One run of the class stays in the inner cache while the queries pass by.
  for (Index start = 0; start < chunk.width; start += kRowRun<T>) {
    const Index stop = lesser(chunk.width, start + kRowRun<T>);
    for (Index first = 0; first < queries.count; first += kRowTile<T>) {
      const T* rows[kRowTile<T>];
      for (int q = 0; q < kRowTile<T>; ++q) rows[q] = all_rows[first + q];
      V products[P][kRowTile<T>] = {}, run[kRowTile<T>] = {};
      Index d = start;
      do {
        next_queries.step(), next_support.step();
        const V mean = pinned(load(high + d));
        V a[kRowTile<T>];
        WFSL_UNROLL
        for (int q = 0; q < kRowTile<T>; ++q) {
          a[q] = load(rows[q] + d) - mean;
          if constexpr (Low) a[q] -= load(low + d);
          add_product(run[q], a[q], a[q]);
        }
        WFSL_UNROLL
        for (int p = 0; p < P; ++p) {
          const V offset = load(offsets[p] + d);
          WFSL_UNROLL
          for (int q = 0; q < kRowTile<T>; ++q) add_product(products[p][q], a[q], offset);
        }
      } while ((d += kLanes<T>) < stop);

      WFSL_UNROLL
      for (int q = 0; q < kRowTile<T>; ++q) {
        WFSL_UNROLL
        for (int p = 0; p < P; ++p) dots[p].add(first + q, products[p][q], start == 0);
        CompensatedSum<V> sum{};
        if (start > 0) sum = {squares.of_query[first + q], lost.of_query[first + q]};
        sum.add(run[q]);
        squares.of_query[first + q] = sum.total, lost.of_query[first + q] = sum.lost;
      }
      if (queries.squares) add_norms<T>(rows, start, stop, first, norms);
    }
  }

  V totals[P];
  for (int p = 0; p < P; ++p) totals[p] = dots[p].total(queries.count);
  out.projections = sum_projections(totals, chunk, kept);
  out.square = squares.total(queries.count);
  if (queries.squares) *queries.squares = norms.total(queries.count);
}

template <class T>
void project_rows(const QueryRows<T>& queries, const OffsetChunk<T>& chunk, Upcoming& ahead,
                  ClassSums<T>& out, Vector<T>* kept) {
  with_constant<kChunkPoints>(chunk.points, [&](auto points) {
    constexpr int P = decltype(points)::value;
    const auto project =
        chunk.needs_low ? project_rows_on<P, true, T> : project_rows_on<P, false, T>;
    project(queries, chunk, ahead, out, kept);
  });
}

}  // namespace
}  // namespace wfsl::cpu
