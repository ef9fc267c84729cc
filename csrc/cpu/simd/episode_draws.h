// Draws the classes and rows of episodes, as core/episodes.h defines them.
#pragma once

#include "core/episodes.h"
#include "cpu/simd/rows.h"

namespace wfsl::cpu {
namespace {

// The first steps of a Fisher-Yates shuffle. Undoing them keeps a draw's cost free of `size`.
class Deck {
 public:
  explicit Deck(Index largest_size) : deck_(largest_size) {
    for (Index i = 0; i < largest_size; ++i) deck_[i] = i;
  }

  void draw(uint64_t key, Index size, Index count, Index* out) {
    Index* deck = deck_;
    // Apart from the swaps, whose loads must wait until the addresses of their stores are known.
    for (Index step = 0; step < count; ++step) out[step] = swap_partner(key, step, size);
    for (Index step = 0; step < count; ++step) {
      const Index partner = out[step];
      out[step] = deck[partner];
      deck[partner] = deck[step];
    }
    // A position that was written to first gave away its own number.
    for (Index step = 0; step < count; ++step) deck[out[step]] = out[step];
  }

 private:
  Buffer<Index> deck_;
};

class EpisodeDraws {
  static constexpr Index kWays = kLanes<uint32_t>;

 public:
  EpisodeDraws(const Support& pool, Index ways, Index shots, Index queries, uint64_t seed)
      : pool_(pool),
        ways_(ways),
        shots_(shots),
        queries_(queries),
        seed_(seed),
        // Without a deck, the work grows with the square of the points.
        by_lanes_((shots + queries) * ceil_div(ways, kWays) <= 24 * ways),
        deck_(by_lanes_ ? pool.classes : greater(pool.classes, largest_class(pool))),
        classes_(ways),
        drawn_(shots + queries),
        lanes_(by_lanes_ * (shots + queries), kWays) {}

  // Writes an episode's classes, and the rows of all its shots followed by those of its queries.
  __attribute__((noinline)) void draw(Index episode, int32_t* classes, Index* rows) {
    deck_.draw(shuffle_key(seed_, episode, 0), pool_.classes, ways_, classes_);
    for (Index w = 0; w < ways_; ++w) {
      classes[w] = int32_t(classes_[w]);
      const Index* members = pool_.order + pool_.start(classes_[w]);
      for (Index line = 0; line < 3; ++line) prefetch<3>(members, line * kCacheLine);
    }
    for (Index w = 0; w < ways_; ++w) {
      if (by_lanes_) {
        if (w % kWays == 0) shuffle_in_lanes(episode, w);
        write_rows<kWays, uint32_t>(w, lanes_ + w % kWays, rows);
      } else {
        deck_.draw(shuffle_key(seed_, episode, 1 + w), pool_.count(classes_[w]), shots_ + queries_,
                   drawn_);
        write_rows<1, Index>(w, drawn_, rows);
      }
    }
  }

 private:
  static Index largest_class(const Support& pool) {
    Index largest = 0;
    for (Index i = 0; i < pool.classes; ++i) largest = greater(pool.count(i), largest);
    return largest;
  }

  // The shuffles of the ways from `first` on, one in each lane.
  WFSL_INLINE void shuffle_in_lanes(Index episode, Index first) {
    uint64_t keys[kWays];
    Index sizes[kWays];
    for (Index lane = 0; lane < kWays; ++lane) {
      sizes[lane] = pool_.count(classes_[lesser(first + lane, ways_ - 1)]);
    }
    WFSL_KEEP_ROLLED
    for (Index lane = 0; lane < kWays; ++lane) {
      keys[lane] = shuffle_key(seed_, episode, 1 + first + lane);
    }
    const Index count = shots_ + queries_;
    uint32_t* items = lanes_;
    for (Index step = 0; step < count; ++step) {
      WFSL_KEEP_ROLLED
      for (Index lane = 0; lane < kWays; ++lane) {
        items[step * kWays + lane] = uint32_t(swap_partner(keys[lane], step, sizes[lane]));
      }
    }
    // Follows each item back through the earlier swaps.
    for (Index step = count - 2; step >= 0; --step) {
      const Vector<uint32_t> partner = load(items + step * kWays), source = splat(uint32_t(step));
      for (Index later = step + 1; later < count; ++later) {
        const Vector<uint32_t> item = load(items + later * kWays);
        store(items + later * kWays, item == partner ? source : item);
      }
    }
  }

  template <Index Stride, class Place>
  WFSL_INLINE void write_rows(Index w, const Place* places, Index* rows) const {
    const Index *members = pool_.order + pool_.start(classes_[w]), shots = shots_,
                queries = queries_;
    Index *of_shots = rows + w * shots, *of_queries = rows + ways_ * shots + w * queries;
    for (Index p = 0; p < shots; ++p) of_shots[p] = members[places[p * Stride]];
    for (Index q = 0; q < queries; ++q) of_queries[q] = members[places[(shots + q) * Stride]];
  }

  const Support& pool_;
  Index ways_, shots_, queries_;
  uint64_t seed_;
  bool by_lanes_;
  Deck deck_;
  Buffer<Index> classes_, drawn_;
  Buffer<uint32_t> lanes_;
};

}  // namespace
}  // namespace wfsl::cpu
