// The derivatives of both sound bounds. A slope is a derivative of the bound, or of its logarithm.
// The rounding allowances count as constants. V is a scalar, or a vector of queries.
//
// A query x meets a point y only through |x - y|^2. So each pair has one weight U, and adds
// U (x - y) to the query's gradient and U (y - x) to the point's. What remains for a point follows
// from the offsets of its own class.
#pragma once

#include "core/ball_bound.h"
#include "core/bound.h"

namespace wfsl {

template <class V>
struct CantelliSlopes {
  V variance, gap;
};

// `factor` times the derivatives of cantelli(variance, gap), whose value is `chance`.
template <class V>
WFSL_INLINE CantelliSlopes<V> cantelli_slopes(V variance, V gap, V chance, V factor) {
  const V share = factor / (variance + gap * gap);
  return {share * (1 - chance), share * (-2 * gap * chance)};
}

// Below this the exponential is nothing, and its slopes could be 0 times an overflow.
constexpr int kLeastExponent = -60;

// Of the logarithm of one rival's factor, or of several, in each of RivalTerms.
template <class V>
struct RivalSlopes {
  V gap{}, lead{};  // The lead is three times `third`.
  V variance{}, linear{}, quadratic{};
  V nearer{}, farther{};  // The step is the rival's `nearer` or the own class's `farther`.

  // A select, unlike a product, also drops a NaN.
  template <class Keep>
  WFSL_INLINE RivalSlopes where(Keep keep) const {
    const V zero{};
    return {keep ? gap : zero,    keep ? lead : zero,      keep ? variance : zero,
            keep ? linear : zero, keep ? quadratic : zero, keep ? nearer : zero,
            keep ? farther : zero};
  }

  WFSL_INLINE void add(const RivalSlopes& other) {
    gap += other.gap, lead += other.lead;
    variance += other.variance, linear += other.linear, quadratic += other.quadratic;
    farther += other.farther;
  }
};

template <class V>
struct SlopedRival {
  V chance;
  RivalSlopes<V> slopes;
};

template <class V>
WFSL_INLINE SlopedRival<V> sloped_rival(const Moments<V>& rival, const Moments<V>& own,
                                        V own_quadratic, V tie) {
  using T = ScalarOf<V>;
  const RivalTerms<V> terms = rival_terms(rival, own, own_quadratic, tie);
  const RivalBound<V> bound = terms.bound();
  const V zero{}, tail = Math<V>::exp(bound.exponent), chance = bound.chance_with(tail);
  const V factor = 1 / (chance - 1);

  // Either branch has one Cantelli term.
  const auto splits = bound.by_quadratic + tail < bound.by_variance;
  const CantelliSlopes<V> of =
      cantelli_slopes(splits ? terms.quadratic : terms.variance, splits ? terms.third : terms.gap,
                      splits ? bound.by_quadratic : bound.by_variance, factor);

  const auto has_tail = splits & (bound.exponent > T(kLeastExponent));
  const V t = 2 * terms.third, share = has_tail ? factor * tail / terms.divisor() : zero;
  const V of_divisor = has_tail ? -share * bound.exponent : zero, of_step = of_divisor * t;
  const V of_third = of.gap + 2 * (of_divisor * terms.step - 3 * share * t);
  const auto rival_steps = rival.nearer > own.farther;
  return {chance,
          {splits ? zero : of.gap, splits ? of_third * T(1.0 / 3) : zero,
           splits ? zero : of.variance, 3 * of_divisor, splits ? of.variance : zero,
           rival_steps ? of_step : zero, rival_steps ? zero : of_step}};
}

// In one class's Moments and its `quadratic`. `square` includes the way through `mean`.
template <class V>
struct ClassSlopes {
  V square, mean, variance, linear, quadratic, nearer, farther;

  // `of_rivals` is the sum over the query's rivals, and `factor` its gradient times its bound.
  template <class Mask>
  static WFSL_INLINE ClassSlopes of(Mask is_own, const RivalSlopes<V>& as_rival,
                                    const RivalSlopes<V>& of_rivals, V factor) {
    const V zero{}, own_mean = -(of_rivals.gap + of_rivals.lead);
    return {factor * (is_own ? own_mean : as_rival.gap + as_rival.lead),
            factor * (is_own ? own_mean : as_rival.gap),
            factor * (is_own ? of_rivals.variance : as_rival.variance),
            factor * (is_own ? of_rivals.linear : as_rival.linear),
            factor * (is_own ? of_rivals.quadratic : zero),
            factor * (is_own ? zero : as_rival.nearer),
            factor * (is_own ? of_rivals.farther : zero)};
  }

  // Of ClassSpread::cross.
  WFSL_INLINE V cross() const { return variance + quadratic; }
};

template <class V>
struct PointSlopes {
  V weight;   // U
  V stretch;  // The point's gradient gains this times its offset, less the class's mean of that.
};

// Hands a class's slopes on to its points, which must come one at a time.
template <class V>
class SlopesByPoint {
  using T = ScalarOf<V>;

 public:
  WFSL_INLINE SlopesByPoint(const ClassSlopes<V>& slopes, const Projections<V>& sums,
                            const ClassSpread<T>& spread)
      : highest_(sums.highest),
        lowest_(sums.lowest),
        nearer_(sums.highest > 0 ? slopes.nearer * (2 * spread.per_shot) : V{}),
        farther_(sums.lowest < 0 ? slopes.farther * (2 * spread.per_shot) : V{}),
        even_((2 * slopes.square + nearer_ - farther_) * (spread.weight / spread.per_shot)),
        of_deviation_(slopes.variance * (4 * spread.weight)),
        of_s_(slopes.linear * (8 * spread.weight)),
        of_excess_(slopes.quadratic * (4 * spread.weight)),
        of_drift_(slopes.mean * (2 * spread.weight)),
        per_shot_(spread.per_shot) {}

  // Of several points with the extreme projection, the first takes its slope.
  WFSL_INLINE PointSlopes<V> next(V s, T excess) {
    const V zero{}, deviation = of_deviation_ * (excess - 2 * s);
    const V nearer = s == highest_ ? nearer_ : zero, farther = s == lowest_ ? farther_ : zero;
    nearer_ -= nearer, farther_ -= farther;
    const V weight = even_ + deviation - of_s_ * s - nearer + farther;
    return {weight, (deviation + of_excess_ * excess) * per_shot_ + of_drift_ - weight};
  }

 private:
  V highest_, lowest_, nearer_, farther_, even_, of_deviation_, of_s_, of_excess_, of_drift_;
  T per_shot_;
};

// A point's gradient gains this, times the sum of <c, c'> c' over its class's offsets c'.
template <class T>
WFSL_INLINE T pair_factor(T slope_of_cross, const ClassSpread<T>& spread) {
  return 8 * (1 - spread.per_shot) * spread.weight * spread.weight * slope_of_cross;
}

// With one radius a class: of the logarithm of a rival's factor, in its variance and in its gap.
template <class V>
struct SlopedBall {
  V chance;
  CantelliSlopes<V> slopes;
};

template <class V>
WFSL_INLINE SlopedBall<V> sloped_ball(const BallTerms<V>& terms) {
  const V unrounded = cantelli(terms.variance, terms.gap), chance = rounded_up_chance(unrounded);
  return {chance, cantelli_slopes(terms.variance, terms.gap, unrounded, 1 / (chance - 1))};
}

// The derivative of a class's scaled variance in its radius.
template <class T>
WFSL_INLINE T slope_of_radius(const Ball<T>& ball, Index shots, T scale) {
  return 2 * Math<T>::sqrt(ball.variance / T(shots)) * scale;
}

}  // namespace wfsl
