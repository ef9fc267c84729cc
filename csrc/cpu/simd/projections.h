// What the two ways of projecting queries on a class's offsets share.
//
// Both take direct differences. Projections go from registers into running sums, with one query in
// each lane: no queries x points array exists.
#pragma once

#include "core/bound.h"
#include "cpu/simd/rows.h"

namespace wfsl::cpu {
namespace {

constexpr int kChunkPoints = 5;
static_assert(kMostPointsToImply <= kChunkPoints + 1);

// Some of one class's points.
template <class T>
struct OffsetChunk {
  const T *high, *low, *offsets, *excess;
  Index stride, width, points;
  bool is_first;      // Of its class, so that |a|^2 is measured too.
  bool needs_low;     // As in the ClassTable.
  bool implies_last;  // The class has one more point. Offsets sum to 0, and so do projections.
};

// A vector of queries against one class.
template <class T>
struct ClassSums {
  Vector<T> square;
  Projections<Vector<T>> projections;
};

// Where the caller wants the projections: a row for each point, for each vector of queries.
template <class T>
struct KeptProjections {
  Vector<T>* rows = nullptr;  // Null if they are not wanted.
  Index vector_stride = 0;

  WFSL_INLINE KeptProjections from(Index vector, Index point) const {
    return {rows ? rows + vector * vector_stride + point : nullptr, vector_stride};
  }
};

// What is fetched during the projections. It steps once in each run of a class's first chunk.
struct Upcoming {
  Prefetcher queries, support;

  WFSL_INLINE void step() { queries.step(), support.step(); }
};

template <int P, class T>
WFSL_INLINE Projections<Vector<T>> sum_projections(const Vector<T> (&dots)[P],
                                                   const OffsetChunk<T>& chunk, Vector<T>* kept) {
  Projections<Vector<T>> sums;
  WFSL_UNROLL
  for (int p = 0; p < P; ++p) sums.add(dots[p], chunk.excess[p]);
  for (int p = 0; kept && p < P; ++p) kept[p] = dots[p];
  if (chunk.implies_last) {
    Vector<T> last = -dots[0];
    WFSL_UNROLL
    for (int p = 1; p < P; ++p) last -= dots[p];
    sums.add(last, chunk.excess[P]);
    if (kept) kept[P] = last;
  }
  return sums;
}

}  // namespace
}  // namespace wfsl::cpu
