// Sums each query's chance of a loss over every distinct redraw.
//
// Distances are computed, and the own class's are sorted, with a query in each lane. Only the few
// redraws of a rival that come within the own class's range are then placed among them, one by one.
#pragma once

#include "cpu/simd/stability_terms.h"

namespace wfsl::cpu {
namespace {

// Sorts each lane from the largest key down, by Batcher's merge exchange.
template <class V>
void sort_lanes(V* __restrict keys, V* __restrict values, Index count) {
  Index top = 1;
  while (2 * top < count) top *= 2;
  for (Index p = top; p > 0; p /= 2) {
    for (Index q = top, offset = 0, gap = p;; gap = q - p, q /= 2, offset = p) {
      // Every i whose bit p is that of `offset`.
      for (Index i = offset; i + gap < count; i = (((i | p) + 1) & ~p) | offset) {
        const V a = keys[i], b = keys[i + gap], of_a = values[i], of_b = values[i + gap];
        const auto swap = a < b;
        keys[i] = swap ? b : a, keys[i + gap] = swap ? a : b;
        values[i] = swap ? of_b : of_a, values[i + gap] = swap ? of_a : of_b;
      }
      if (q == p) break;
    }
  }
}

// Visits the redraws of K shots from points First to M - 1, in their listed order. Those that begin
// alike share their additions, and the terms stay in registers.
template <int M, int K, int First, class V, class Visit>
WFSL_INLINE void walk_redraws(const V (&terms)[M], V sum, Index& r, Visit& visit) {
  if constexpr (K == 0) {
    visit(r++, sum);
  } else if constexpr (First < M) {
    walk_redraws<M, K - 1, First>(terms, pinned(sum + terms[First]), r, visit);
    walk_redraws<M, K, First + 1>(terms, sum, r, visit);
  }
}

// Writes D of every redraw, and returns the least. Five shots of five points is the usual case.
template <class T, class V>
__attribute__((noinline)) V list_distances(const V* terms, const RedrawnClass<T>& of,
                                           V* __restrict out) {
  V least[2] = {splat(T(INFINITY)), splat(T(INFINITY))};
  if (of.points == 5 && of.shots == 5) {
    const V five[] = {terms[0], terms[1], terms[2], terms[3], terms[4]};
    const T* squares = of.listed.squares;
    auto visit = [&](Index r, V sum) __attribute__((always_inline)) {
      least[r % 2] = pinned(lesser(out[r] = sum + squares[r], least[r % 2]));
    };
    Index r = 0;
    walk_redraws<5, 5, 0>(five, V{}, r, visit);
  } else {
    for_each_distance<T>(terms, of.listed, of.shots,
                         [&](Index r, V distance) __attribute__((always_inline)) {
                           least[0] = lesser(out[r] = distance, least[0]);
                         });
  }
  return lesser(least[0], least[1]);
}

template <class T>
class ExactTally {
  using V = Vector<T>;
  using Marks = Vector<Bits<T>>;
  using Pair = Vector<double, 2>;  // With close calls as losses, and as wins.

 public:
  ExactTally(const StabilityProblem<T>& problem, const StabilityTable<T>& table)
      : classes_(table.classes),
        class_count_(problem.classes()),
        most_(table.most_redraws),
        own_(most_),
        own_chances_(most_),
        listed_(most_),
        own_by_lane_(kLanes<T>, most_),
        threats_(most_ + kSearches),
        threat_chances_(most_ + kSearches),
        survival_(kLanes<T>, most_),
        beaten_(most_ + 1),
        marks_(ceil_div(most_, kMarks)) {
    for (Index r = 0; r <= most_; ++r) beaten_[r] = Pair{};
  }

  void run(const QueryTerms<T>& queries, Losses (&losses)[kLanes<T>]) {
    const V farthest = measure_own_classes(queries);
    bool is_sorted = false;
    for (Index& count : at_risk_) count = 0;
    for (Index i = 0; i < class_count_; ++i) {
      const RedrawnClass<T>& rival = classes_[i];
      const V least =
          queries.approach(i).least_distance(rival.listed.least_square, rival.listed.longest);
      const auto is_rival = queries.live() & ~queries.owns(i);
      if (!any_lane((least <= farthest) & is_rival)) continue;
      const V nearest = list_distances<T, V>(queries.terms(i), rival, listed_);
      const auto can_win = (nearest <= farthest) & is_rival;
      if (!any_lane(can_win)) continue;
      if (!is_sorted) sort_lanes<V>(own_, own_chances_, own_count_), is_sorted = true;
      mark_threats(rival.listed.count, farthest);
      const V allowance = 2 * (queries.approach(i).allowance + queries.own_allowance());
      unsigned lanes = 0;
      for (int lane = 0; lane < kLanes<T>; ++lane) lanes |= unsigned(can_win[lane] & 1) << lane;
      for (; lanes != 0; lanes &= lanes - 1) {
        const int lane = __builtin_ctz(lanes);
        meet(lane, rival, nearest[lane], allowance[lane]);
      }
    }
    for (int lane = 0; lane < kLanes<T>; ++lane) {
      Pair lost{};
      for (Index o = 0; o < at_risk_[lane]; ++o) {
        lost += double{own_chances_[o][lane]} * (1 - survival_[lane * most_ + o]);
      }
      losses[lane] = {lost[0], lost[1], at_risk_[lane] > 0};
    }
  }

 private:
  static constexpr Index kMarks = 8 * sizeof(T);
  static constexpr int kSearches = 4;  // Binary searches that run side by side.

  // Returns the largest distance in each lane.
  V measure_own_classes(const QueryTerms<T>& queries) {
    V *own = own_, *chances = own_chances_;
    V farthest = splat(T(-INFINITY));
    const double* common_chances = nullptr;
    own_count_ = 0;
    for (auto waiting = queries.live(); any_lane(waiting);) {
      int lane = 0;
      while (!waiting[lane]) ++lane;
      const Index i = queries.own_class(lane);
      const RedrawnClass<T>& of = classes_[i];
      for (; own_count_ < of.listed.count; ++own_count_) {
        own[own_count_] = splat(T(-INFINITY)), chances[own_count_] = V{};
      }
      const auto is_own = queries.owns(i);
      const V* distances = listed_;
      list_distances<T, V>(queries.terms(i), of, listed_);
      for (Index r = 0, count = of.listed.count; r < count; ++r) {
        own[r] = is_own ? distances[r] : own[r];
      }
      // The first class fills every lane, which serves all classes of its size and shots.
      const bool is_first = common_chances == nullptr;
      const auto filled = is_first ? queries.live() : is_own;
      for (Index r = 0; of.chances != common_chances && r < of.listed.count; ++r) {
        chances[r] = filled ? splat(T(of.chances[r])) : chances[r];
      }
      if (is_first) common_chances = of.chances;
      waiting &= ~is_own;
    }
    for (Index r = 0; r < own_count_; ++r) farthest = greater(own[r], farthest);
    return farthest;
  }

  // Sets a bit for each listed redraw that is no farther than the farthest own one.
  void mark_threats(Index count, V farthest) {
    const V* distances = listed_;
    for (Index first = 0; first < count; first += kMarks) {
      Marks marks{}, bit = Marks{} + 1;
      for (Index r = first; r < lesser(first + kMarks, count); ++r, bit += bit) {
        marks = distances[r] <= farthest ? marks | bit : marks;
      }
      marks_[first / kMarks] = marks;
    }
  }

  // For each of W distances, how many of the `count` own ones, at least one, are as far or farther.
  template <int W, int Stride = 1>
  static WFSL_INLINE void count_beaten(const T* own, Index count, const T* distances, Index* out) {
    const T* last[W];
    for (const T*& place : last) place = own;
    for (; count > 1; count -= count / 2) {
      const Index half = count / 2 * Stride;
      WFSL_UNROLL
      for (int w = 0; w < W; ++w)
        last[w] = last[w][half] >= distances[w] ? last[w] + half : last[w];
    }
    for (int w = 0; w < W; ++w) out[w] = (last[w] - own) / Stride + (*last[w] >= distances[w]);
  }

  void meet(int lane, const RedrawnClass<T>& rival, T nearest, T allowance) {
    const T* sorted = reinterpret_cast<const T*>(static_cast<V*>(own_)) + lane;
    Index reached;
    count_beaten<1, kLanes<T>>(sorted, own_count_, &nearest, &reached);
    T* own = own_by_lane_ + lane * most_;
    Pair* survival = survival_ + lane * most_;
    for (Index o = at_risk_[lane]; o < reached; ++o) {
      own[o] = sorted[o * kLanes<T>], survival[o] = Pair{} + 1;
    }
    at_risk_[lane] = greater(reached, at_risk_[lane]);

    T* threats = threats_;
    double* chances = threat_chances_;
    Index count = 0;
    for (Index first = 0; first < rival.listed.count; first += kMarks) {
      for (uint64_t marks = marks_[first / kMarks][lane]; marks != 0; marks &= marks - 1, ++count) {
        const Index r = first + __builtin_ctzll(marks);
        threats[count] = listed_[r][lane], chances[count] = rival.chances[r];
      }
    }
    for (int w = 0; w < kSearches; ++w) threats[count + w] = nearest, chances[count + w] = 0;

    // Entry n has the chance that the rival beats exactly the n farthest of the own redraws.
    double* beaten = reinterpret_cast<double*>(static_cast<Pair*>(beaten_));
    for (Index first = 0; first < count; first += kSearches) {
      Index possibly[kSearches];
      count_beaten<kSearches>(own, reached, threats + first, possibly);
      WFSL_UNROLL
      for (int w = 0; w < kSearches; ++w) {
        const T at_most = threats[first + w] + allowance;
        Index certainly = possibly[w];
        certainly -= own[certainly - 1] < at_most;
        if (certainly > 0 && own[certainly - 1] < at_most) {
          count_beaten<1>(own, certainly, &at_most, &certainly);
        }
        beaten[2 * possibly[w]] += chances[first + w];
        beaten[2 * certainly + 1] += chances[first + w];
      }
    }
    Pair tail{};
    for (Index o = reached; o > 0; --o) {
      tail += beaten_[o];
      beaten_[o] = Pair{};
      survival[o - 1] *= 1 - tail;
    }
  }

  const RedrawnClass<T>* classes_;
  Index class_count_, most_, own_count_ = 0;
  Index at_risk_[kLanes<T>];  // How many of each lane's own redraws some rival can beat.
  Buffer<V> own_, own_chances_, listed_;
  Buffer<T> own_by_lane_, threats_;
  Buffer<double> threat_chances_;
  Buffer<Pair> survival_, beaten_;
  Buffer<Marks> marks_;
};

template <class T>
Findings tally_exact(const StabilityProblem<T>& problem, const StabilityTable<T>& table,
                     Index begin, Index end) {
  ExactTally<T> tally(problem, table);
  for (Index first = begin; first < end; first += kLanes<T>) {
    Losses losses[kLanes<T>];
    tally.run(QueryTerms<T>(problem, table, first / kLanes<T>), losses);
    for (Index q = first; q < lesser(first + kLanes<T>, end); ++q) {
      table.losses[q] = losses[q - first];
    }
  }
  return 0;
}

}  // namespace
}  // namespace wfsl::cpu
