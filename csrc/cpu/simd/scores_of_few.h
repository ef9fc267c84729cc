// Scores scattered queries against up to five prototypes, reading each query once.
//
// With c the first prototype and o = p - c, the score of p is
// |q - p|^2 - |q - c|^2 = <o, o> - 2 <o, q - c>.
#pragma once

#include "cpu/simd/pairwise.h"

namespace wfsl::cpu {
namespace {

// Scattered rows to fetch into cache while others are in use. Each tile fetches kCount of them, and
// then moves on by `advance`: fetching a row twice costs less than a loop of varying length.
struct ComingRows {
  static constexpr Index kCount = 6;
  const char* const* rows;
  Index advance, element_size;

  WFSL_INLINE void fetch(Index byte) const {
    WFSL_UNROLL
    for (int i = 0; i < kCount; ++i) prefetch(rows[i], byte);
  }
};

template <class T>
class ScoresOfFew {
  using V = Vector<T>;

 public:
  static constexpr int kMostWays = 5, kQueries = kTileRows;

  ScoresOfFew(Index ways, Index width, Index capacity)
      : ways_(ways),
        width_(padded<T>(width)),
        capacity_(capacity),
        panel_(width_ / kLanes<T>, kMostWays),
        sums_(kMostWays, capacity) {
    for (Index i = 0; i < kMostWays * capacity; ++i) sums_[i] = 0;  // Spare lanes are ranked too.
  }

  // Returns the largest <o, o>, or NaN.
  T set_prototypes(Rows<T> protos) {
    V squares[kMostWays] = {};
    V* out = panel_;
    for (Index d = 0; d < width_; d += kLanes<T>, out += kMostWays) {
      const V center = out[0] = load(protos[0] + d);
      WFSL_UNROLL
      for (int i = 1; i < kMostWays; ++i) {
        const V offset = load(protos[lesser<Index>(i, ways_ - 1)] + d) - center;
        out[i] = -2 * offset, squares[i] += offset * offset;
      }
    }
    T reach = 0;
    for (int i = 1; i < kMostWays; ++i) {
      biases_[i] = lane_sum<T>(squares[i]);
      reach = greater(biases_[i], reach) + 0 * biases_[i];
    }
    return reach;
  }

  __attribute__((noinline)) void score(Rows<T> queries, Index count, ComingRows& coming) {
    const Index width = width_, step = kLanes<T> * coming.element_size;
    for (Index q = 0; q < count; q += kQueries, coming.rows += coming.advance) {
      const T* rows[kQueries];
      for (int r = 0; r < kQueries; ++r) rows[r] = queries[lesser(q + r, count - 1)];
      V sums[kQueries][kMostWays] = {};
      const V* panel = panel_;
      Index d = 0, byte = 0;
      do {
        coming.fetch(byte);
        V offsets[kQueries];
        WFSL_UNROLL
        for (int r = 0; r < kQueries; ++r) offsets[r] = load(rows[r] + d) - panel[0];
        WFSL_UNROLL
        for (int i = 0; i < kMostWays; ++i) {
          const V proto = pinned(panel[i]);
          WFSL_UNROLL
          for (int r = 0; r < kQueries; ++r) sums[r][i] += offsets[r] * (i ? proto : offsets[r]);
        }
        d += kLanes<T>, byte += step, panel += kMostWays;
      } while (d < width);
      coming.fetch(byte - 1);  // A row that starts within a cache line ends in one more.
      store_tile<kQueries, kMostWays, false>(sums, Table<T>{sums_ + q, 1, capacity_});
    }
  }

  // Of the queries from `q` on, one in each lane.
  WFSL_INLINE Ranking<T> ranking(Index q) const {
    Ranking<T> ranking;
    ranking.add(0, V{});
    for (Index i = 1; i < ways_; ++i) ranking.add(i, load(sums_ + i * capacity_ + q) + biases_[i]);
    return ranking;
  }

  WFSL_INLINE V squares_from_center(Index q) const { return load(sums_ + q); }

 private:
  Index ways_, width_, capacity_;
  T biases_[kMostWays];
  Buffer<V> panel_;  // c, and then -2 o for the other prototypes, a vector at a time.
  Buffer<T> sums_;
};

}  // namespace
}  // namespace wfsl::cpu
