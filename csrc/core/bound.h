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

// Points that differ by less have a mean that underflows, and count as equal.
template <class T>
constexpr T kLeastSpread = Math<T>::kTiny * 1024;

// Of a class's offsets.
struct ClassStatistics {
  Index points, width;
  double mean_square, square_variance;  // Of |c|^2.
  double first_square;                  // The first point's.
  double pair_square;                   // The mean of <c, c'>^2 over all pairs.
};

// What a class contributes whatever the query.
template <class T>
struct ClassSpread {
  T weight;     // 1 / (k m)
  T per_shot;   // 1 / k
  T drift;      // w2^2 / k, the mean of |new prototype - mu|^2
  T quadratic;  // q, its variance
  T cross;      // The part of q that comes from pairs of shots.
  T blur;       // The most that rounding has moved mu by.
  T rounding;   // Times |a|, the most that errors in s can take from the root of a variance.
  T outlier;    // sqrt(m / k): times that, the most that they can take from one shot's step.
};

template <class T>
WFSL_INLINE ClassSpread<T> class_spread(const ClassStatistics& of, Index shots) {
  const double per_shot = 1 / double(shots), cube = per_shot * per_shot * per_shot;
  const T epsilon = Math<T>::kEpsilon, m = T(of.points), width = T(of.width);
  const double cross = 2 * double(shots - 1) * of.pair_square * (1 + width * epsilon);
  const T blur = lesser(m, T(kMeanBlock + 4)) / 2 * epsilon *
                 Math<T>::sqrt(T(of.mean_square + of.first_square));
  // Twice the error of an s, over |a|: a run, the sum of the runs, a and c themselves, and mu.
  const T error =
      (kSumRun + width / kSumRun + 4) * epsilon * Math<T>::sqrt(T(of.mean_square)) + 2 * blur;
  const T outlier = Math<T>::sqrt(m * T(per_shot));
  const T inherited = of.points <= kMostPointsToImply ? outlier : Math<T>::sqrt(T(per_shot));
  return {T(per_shot / double(of.points)),
          T(per_shot),
          T(of.mean_square * per_shot),
          T((of.square_variance + cross) * cube),
          T(cross * cube),
          blur,
          error * inherited,
          outlier};
}

// Sums over a few of one class's points.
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

// The same over any number of points, with an error that does not grow with it.
template <class V>
struct ProjectionTotals {
  CompensatedSum<V> squares, deviations;
  V highest{}, lowest{};

  WFSL_INLINE void add(const Projections<V>& few) {
    squares.add(few.squares);
    deviations.add(few.deviations);
    highest = greater(few.highest, highest);
    lowest = lesser(few.lowest, lowest);
  }

  WFSL_INLINE Projections<V> total() const {
    return {squares.total, deviations.total, highest, lowest};
  }
};

template <class V>
struct Moments {
  V square;    // |a|^2
  V mean;      // E D
  V doubt;     // The most that the rounding of mu has moved either by.
  V variance;  // Var D
  V linear;    // The variance of the part of D that is linear in the shots.
  V nearer;    // The most that one shot can lower that part by,
  V farther;   // and raise it by.
};

// The last four are rounded up: an s whose terms cancel has an error far beyond its own digits.
template <class V, class T>
WFSL_INLINE Moments<V> moments(V square, const Projections<V>& sums, const ClassSpread<T>& spread) {
  const V direct = sums.deviations * spread.weight, linear = sums.squares * (4 * spread.weight);
  const V length = Math<V>::sqrt(square), error = length * spread.rounding;
  const V hidden = error * (2 * Math<V>::sqrt(greater(direct, linear)) + error);
  return {square,
          square + spread.drift,
          (length + spread.blur) * (2 * spread.blur),
          direct + hidden + spread.cross,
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

  WFSL_INLINE V chance() const { return chance_with(Math<V>::exp(exponent)); }

  WFSL_INLINE V chance_with(V tail) const {
    return rounded_up_chance(lesser(by_quadratic + tail, by_variance));
  }
};

// What goes into the three inequalities, for one rival.
template <class V>
struct RivalTerms {
  V variance, gap;     // Cantelli's, on the whole lead.
  V quadratic, third;  // Cantelli's, on the own class's quadratic part.
  V linear, step;      // Bernstein's, on the linear part, which has the other two thirds.

  WFSL_INLINE V divisor() const { return 3 * linear + step * (2 * third); }

  WFSL_INLINE RivalBound<V> bound() const {
    const V t = 2 * third;
    return {cantelli(variance, gap), cantelli(quadratic, third),
            ScalarOf<V>(-1.5) * t * t / divisor()};
  }
};

template <class V>
WFSL_INLINE RivalTerms<V> rival_terms(const Moments<V>& rival, const Moments<V>& own,
                                      V own_quadratic, V tie) {
  using T = ScalarOf<V>;
  const V level = rival.mean + own.mean;
  const V slack = level * (kSumRoundings * Math<T>::kEpsilon) + (rival.doubt + own.doubt);
  const V noise = slack * slack + Math<T>::kTiny;
  return {rival.variance + own.variance + noise,
          unless_tied(rival.mean - own.mean - slack, tie * level),
          own_quadratic + noise,
          unless_tied(rival.square - own.mean - slack, tie * level) * T(1.0 / 3),
          rival.linear + own.linear + noise,
          greater(rival.nearer, own.farther)};
}

template <class V>
WFSL_INLINE RivalBound<V> rival_bound(const Moments<V>& rival, const Moments<V>& own,
                                      V own_quadratic, V tie) {
  return rival_terms(rival, own, own_quadratic, tie).bound();
}

}  // namespace wfsl
