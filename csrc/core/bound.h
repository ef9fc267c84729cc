// The sound bound from a class's points. V is a scalar, or a vector with one query in each lane.
//
// For a query x and a class with mean mu: c is a point's offset from mu, a = x - mu, s = <a, c>,
// and D is the squared distance from x to the mean of k redrawn points.
#pragma once

#include "core/cantelli.h"

namespace wfsl {

// Kernels sum |a|^2 and s in runs of at most this many terms, which the allowances rely on.
constexpr int kSumRun = 32;
constexpr int kSumRoundings = 20;
constexpr int kInputRoundings = 4;

// Up to this many points, a kernel may take the last s from the others, whose errors it inherits.
constexpr Index kMostPointsToImply = 6;

// What a class contributes whatever the query.
template <class T>
struct ClassSpread {
  T per_shot;   // 1 / k
  T per_point;  // 1 / m
  T drift;      // w2^2 / k, the mean of |new prototype - mu|^2
  T quadratic;  // q, its variance
  T cross;      // The part of q that comes from pairs of shots.
  T rounding;   // Times |a|^2 drift, the most variance that errors in s can hide.
  T outlier;    // sqrt(m / k): no shot's share of those errors is larger, beside their deviation.
};

// Takes the mean of |c|^2, its variance, and the mean of <c, c'>^2 over all pairs.
template <class T>
WFSL_INLINE ClassSpread<T> class_spread(Index points, Index width, Index shots, double mean_square,
                                        double square_variance, double pair_square) {
  const double k = double(shots);
  const double epsilon = Math<T>::kEpsilon;
  const double cross = 2 * (k - 1) * pair_square / (k * k * k) * (1 + double(width) * epsilon);
  // An s is within half of this, times |a| |c|: a run, the sum of the runs, and a and c themselves.
  const double error = (kSumRun + double(width) / kSumRun + 8) * epsilon;
  const double inherited = points <= kMostPointsToImply ? double(points) : 1;
  return {T(1 / k),
          T(1 / double(points)),
          T(mean_square / k),
          T(square_variance / (k * k * k) + cross),
          T(cross),
          T(error * error * inherited),
          Math<T>::sqrt(T(double(points) / k))};
}

// Running sums over one class's points.
template <class V>
struct Projections {
  V squares{};     // s^2
  V deviations{};  // (excess - 2 s)^2
  V highest{}, lowest{};

  // `excess` is the point's (|c|^2 - w2^2) / k.
  WFSL_INLINE void add(V s, ScalarOf<V> excess) {
    const V deviation = excess - 2 * s;
    squares += s * s;
    deviations += deviation * deviation;
    highest = greater(s, highest);
    lowest = lesser(s, lowest);
  }
};

template <class V>
struct Moments {
  V square;    // |a|^2
  V mean;      // E D
  V variance;  // Var D
  V linear;    // The variance of the part of D that is linear in the shots.
  V nearer;    // The most that one shot can lower that part by,
  V farther;   // and raise it by.
};

// All but the first two are rounded up. An s that cancels has an error far beyond its own digits.
template <class V, class T>
WFSL_INLINE Moments<V> moments(V square, const Projections<V>& sums, const ClassSpread<T>& spread) {
  const T weight = spread.per_shot * spread.per_point;
  const V variance = sums.deviations * weight + spread.cross, linear = sums.squares * (4 * weight);
  const V error = Math<V>::sqrt(square * (spread.rounding * spread.drift));
  const V hidden = error * (2 * Math<V>::sqrt(greater(variance, linear)) + error);
  return {square,
          square + spread.drift,
          variance + hidden,
          linear + hidden,
          sums.highest * (2 * spread.per_shot) + error * spread.outlier,
          sums.lowest * (-2 * spread.per_shot) + error * spread.outlier};
}

// A gap whose square is under this, times the two means, is within the inputs' own rounding.
template <class V>
WFSL_INLINE V tie_level(V query_square) {
  using T = ScalarOf<V>;
  constexpr T kRounding = kInputRoundings * Math<T>::kEpsilon;
  return query_square * (2 * kRounding * kRounding);
}

template <class V>
WFSL_INLINE V unless_tied(V gap, V tie_square) {
  const V positive = greater(gap, V{});
  return positive * positive > tie_square ? positive : V{};
}

// An upper bound on the chance that a rival's new prototype is at least as near as the own one.
template <class V>
struct RivalBound {
  V by_variance, by_quadratic, exponent;

  WFSL_INLINE V chance() const {
    return rounded_up_chance(lesser(by_quadratic + Math<V>::exp(exponent), by_variance));
  }
};

template <class V>
WFSL_INLINE RivalBound<V> rival_bound(const Moments<V>& rival, const Moments<V>& own,
                                      V own_quadratic, V tie) {
  using T = ScalarOf<V>;
  const V level = rival.mean + own.mean;
  const V slack = level * (kSumRoundings * Math<T>::kEpsilon);
  const V noise = slack * slack + Math<T>::kTiny;

  const V gap = unless_tied(rival.mean - own.mean - slack, tie * level);
  const V by_variance = cantelli(rival.variance + own.variance + noise, gap);

  const V third = unless_tied(rival.square - own.mean - slack, tie * level) * T(1.0 / 3);
  const V t = 2 * third;
  const V step = greater(rival.nearer, own.farther);
  return {by_variance, cantelli(own_quadratic + noise, third),
          T(-1.5) * t * t / (3 * (rival.linear + own.linear + noise) + step * t)};
}

}  // namespace wfsl
