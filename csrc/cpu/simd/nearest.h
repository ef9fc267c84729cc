// The nearest prototype of scattered queries.
//
// A product scores the prototypes, and direct differences settle whatever its rounding leaves in
// doubt. So the answer is always that of direct differences.
#pragma once

#include "cpu/simd/scores_of_many.h"

namespace wfsl::cpu {
namespace {

template <class T>
class NearestPrototypes {
 public:
  NearestPrototypes(Rows<T> protos, Index ways, Index width)
      : protos_(protos),
        are_few_(ways <= ScoresOfFew<T>::kMostWays),
        // No sum in a score or in direct differences is off by more than this share of its terms.
        error_(T(16 + padded<T>(width) / 4) * Math<T>::kEpsilon),
        direct_(ways, width),
        capacity_(round_up(direct_.capacity(), ScoresOfMany<T>::kQueries)),
        few_(ways, are_few_ * width, are_few_ * capacity_),
        many_(!are_few_ * ways, !are_few_ * width, !are_few_ * capacity_),
        doubtful_(capacity_),
        places_(capacity_) {}

  Index capacity() const { return direct_.capacity(); }

  // How often `find` moves on to other coming rows, over this many queries.
  Index tiles(Index queries) const {
    const Index rows = are_few_ ? few_.kQueries : many_.kQueries;
    const Index full = queries / capacity() * ceil_div(capacity(), rows);
    return (are_few_ ? 1 : many_.passes()) * (full + ceil_div(queries % capacity(), rows));
  }

  // Call it whenever the prototypes have changed.
  void refresh() {
    reach_ = are_few_ ? few_.set_prototypes(protos_) : many_.set_prototypes(protos_);
  }

  void find(Rows<T> queries, Index count, ComingRows& coming, int32_t* out) {
    are_few_ ? few_.score(queries, count, coming) : many_.score(queries, count, coming);
    const Index doubts = rank(queries, count, out);
    if (doubts == 0) return;
    direct_.measure(doubtful_, doubts, protos_);
    for (Index first = 0; first < doubts; first += kLanes<T>) {
      const auto winner = direct_.nearest(first);
      for (Index i = first; i < lesser(doubts, first + kLanes<T>); ++i) {
        out[places_[i]] = int32_t(winner[i - first]);
      }
    }
  }

 private:
  // Writes the winners by score. Lists the queries whose winner is in doubt, and counts them.
  __attribute__((noinline)) Index rank(Rows<T> queries, Index count, int32_t* out) {
    Index doubts = 0;
    for (Index q = 0; q < count; q += kLanes<T>) {
      const Index lanes = lesser(count - q, Index{kLanes<T>});
      const Ranking<T> ranking = are_few_ ? few_.ranking(q) : many_.ranking(q);
      const Vector<T> squares =
          are_few_ ? few_.squares_from_center(q) : many_.squares_from_center(q);
      // A score's terms and a squared distance are together at most 6 (|q - c|^2 + reach), and
      // there are two of each. This overflows before they do.
      const Vector<T> sizes = 12 * (squares + reach_);
      const auto is_sure =
          ranking.second - ranking.least > sizes * error_ + Math<T>::kTiny / Math<T>::kEpsilon;
      const auto winners = __builtin_convertvector(ranking.winner, Vector<int32_t, kLanes<T>>);
      if (lanes == kLanes<T>) {
        memcpy(out + q, &winners, sizeof(winners));
      } else {
        for (Index lane = 0; lane < lanes; ++lane) out[q + lane] = winners[lane];
      }
      if (!any_lane(~is_sure)) continue;
      for (Index lane = 0; lane < lanes; ++lane) {
        doubtful_[doubts] = queries[q + lane], places_[doubts] = q + lane;
        doubts += !is_sure[lane];
      }
    }
    return doubts;
  }

  Rows<T> protos_;
  bool are_few_;
  T error_, reach_ = 0;
  DistanceColumns<T> direct_;
  Index capacity_;
  ScoresOfFew<T> few_;
  ScoresOfMany<T> many_;
  Buffer<const T*> doubtful_;
  Buffer<Index> places_;
};

}  // namespace
}  // namespace wfsl::cpu
