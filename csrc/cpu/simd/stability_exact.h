// Sums each query's chance of a loss over every distinct redraw.
//
// Distances are computed, and the own class's are sorted, with a query in each lane. Only the few
// redraws of a rival that come within the own class's range are then placed among them, one by one.
#pragma once

#include "cpu/simd/stability.h"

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

template <class T>
class ExactTally {
  using V = Vector<T>;
  using Pair = Vector<double, 2>;  // With close calls as losses, and as wins.

 public:
  ExactTally(const StabilityProblem<T>& problem, const StabilityTable<T>& table)
      : classes_(table.classes),
        class_count_(problem.classes()),
        most_(table.most_redraws),
        own_(most_),
        own_chances_(most_),
        rival_(most_),
        survival_(kLanes<T>, most_),
        beaten_(most_ + 1),
        threats_(most_ + 1) {
    for (Index r = 0; r <= most_; ++r) beaten_[r] = Pair{};
  }

  void run(const QueryTerms<T>& queries, Losses (&losses)[kLanes<T>]) {
    const V farthest = measure_own_classes(queries);
    bool is_sorted = false;
    for (Index& count : at_risk_) count = 0;
    for (Index i = 0; i < class_count_; ++i) {
      const RedrawnClass<T>& rival = classes_[i];
      const V floor = queries.approach(i).floor(rival.listed.least_square, rival.listed.longest);
      const auto is_rival = queries.live() & ~queries.owns(i);
      if (!any_lane((floor <= farthest) & is_rival)) continue;
      V nearest = splat(T(INFINITY));
      V* distances = rival_;
      for_each_distance<T>(queries.terms(i), rival.listed, rival.shots,
                           [&](Index r, V distance) __attribute__((always_inline)) {
                             nearest = lesser(distances[r] = distance, nearest);
                           });
      const auto can_win = (nearest <= farthest) & is_rival;
      if (!any_lane(can_win)) continue;
      if (!is_sorted) sort_lanes<V>(own_, own_chances_, own_count_), is_sorted = true;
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
  struct Threat {
    T distance;
    uint32_t redraw;
  };

  // Returns the largest distance in each lane.
  V measure_own_classes(const QueryTerms<T>& queries) {
    V *own = own_, *chances = own_chances_;
    V farthest = splat(T(-INFINITY));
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
      const double* listed_chances = of.chances;
      for_each_distance<T>(queries.terms(i), of.listed, of.shots,
                           [&](Index r, V distance) __attribute__((always_inline)) {
                             own[r] = is_own ? distance : own[r];
                             chances[r] = is_own ? splat(T(listed_chances[r])) : chances[r];
                           });
      waiting &= ~is_own;
    }
    for (Index r = 0; r < own_count_; ++r) farthest = greater(own[r], farthest);
    return farthest;
  }

  // How many of a lane's first `count` own distances, at least one, are `distance` or more.
  static WFSL_INLINE Index count_beaten(const T* own, Index count, T distance) {
    Index last = 0;
    while (count > 1) {
      const Index half = count / 2;
      last += own[(last + half) * kLanes<T>] >= distance ? half : 0;
      count -= half;
    }
    return last + (own[last * kLanes<T>] >= distance);
  }

  void meet(int lane, const RedrawnClass<T>& rival, T nearest, T allowance) {
    const T* own = reinterpret_cast<const T*>(static_cast<V*>(own_)) + lane;
    const T* distances = reinterpret_cast<const T*>(static_cast<V*>(rival_)) + lane;
    const Index reached = count_beaten(own, own_count_, nearest);
    Threat* threats = threats_;
    Index count = 0;
    for (Index r = 0, redraws = rival.listed.count; r < redraws; ++r) {
      threats[count] = {distances[r * kLanes<T>], uint32_t(r)};
      count += distances[r * kLanes<T>] <= own[0];
    }
    // Entry n has the chance that the rival beats exactly the n farthest of the own redraws.
    double* beaten = reinterpret_cast<double*>(static_cast<Pair*>(beaten_));
    for (Index t = 0; t < count; ++t) {
      const T distance = threats[t].distance;
      const Index possibly = count_beaten(own, reached, distance);
      const bool is_clear = own[(possibly - 1) * kLanes<T>] >= distance + allowance;
      const Index certainly =
          is_clear ? possibly : count_beaten(own, reached, distance + allowance);
      const double chance = rival.chances[threats[t].redraw];
      beaten[2 * possibly] += chance, beaten[2 * certainly + 1] += chance;
    }
    Pair* survival = survival_ + lane * most_;
    for (; at_risk_[lane] < reached; ++at_risk_[lane]) survival[at_risk_[lane]] = Pair{} + 1;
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
  Buffer<V> own_, own_chances_, rival_;
  Buffer<Pair> survival_, beaten_;
  Buffer<Threat> threats_;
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
