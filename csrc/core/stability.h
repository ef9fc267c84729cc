// The chance that a query keeps its class, enclosed. V and the symbols are those of core/bound.h.
//
// A redraw puts the prototype at mu + c', where c' is the mean of k offsets, so
//
//   D = (the sum over its shots of (|a|^2 - 2 s) / k) + |c'|^2
//
// The first part has a term for each query and point, and the last is the same for all queries.
// The terms carry the rounding allowance: D is rounded up for the own class and down for a rival.
#pragma once

#include "core/bound.h"
#include "core/clopper_pearson.h"
#include "core/problems.h"
#include "core/redraws.h"

namespace wfsl {

// Kernels sum over a redraw's shots in runs of at most this many, which the allowance relies on.
constexpr Index kShotRun = 64;

// What the allowance needs of a class.
template <class T>
struct ClassRounding {
  T relative;  // Times |a|^2 + reach^2, the most that the sums move D by.
  T reach;     // The largest |c|.
  T blur;      // Times |a| + reach, the most that the rounding of mu moves D by.
  T drift;
  T per_shot;
};

template <class T>
WFSL_INLINE ClassRounding<T> class_rounding(const ClassSpread<T>& spread, T reach, Index points,
                                            Index shots, Index width) {
  const T of_projection = T(kSumRun + width / kSumRun + 10);
  const T of_shots = T(lesser(shots, kShotRun) + shots / kShotRun);
  const T inherited = T(points <= kMostPointsToImply ? points : 1);
  const T roundings = 3 * kSumRoundings + of_projection * inherited / 2 + 2 * of_shots;
  return {roundings * Math<T>::kEpsilon, reach + spread.blur, (4 + 2 * inherited) * spread.blur,
          spread.drift, spread.per_shot};
}

// Whether a query is near enough to the classes for every sum to stay finite.
template <class V>
WFSL_INLINE auto is_measurable(V own_square, V query_square) {
  const V largest = (own_square + query_square) * 1024;
  return largest - largest == 0;
}

// One query against one class.
template <class V>
struct Approach {
  V allowance;  // No computed D is farther than this from the true one.
  V length;     // |a|, rounded down by enough for |c'| too.
  V lowest;     // No redraw's terms sum to less. It is set once the terms are known.

  template <class T>
  static WFSL_INLINE Approach of(V square, V query_square, const ClassRounding<T>& rounding) {
    const V root = Math<V>::sqrt(square);
    const V tie = Math<V>::sqrt(tie_level(query_square)) * Math<V>::sqrt(square + rounding.drift);
    const V error = (square + rounding.reach * rounding.reach) * rounding.relative +
                    (root + rounding.reach) * rounding.blur + tie + Math<T>::kTiny;
    return {error, root - 2 * Math<V>::sqrt(error), V{}};
  }

  // A lower limit on a rival's D, as computed, over redraws whose |c'| lie in the given range.
  template <class T>
  WFSL_INLINE V least_distance(T least_square, T longest) const {
    const V apart = greater(length - longest, V{});
    return greater(lowest + least_square, apart * apart - 2 * allowance) - allowance;
  }
};

// `square` is |a|^2 with the allowance added or taken off.
template <class V, class T>
WFSL_INLINE V shot_term(V square, V projection, T per_shot) {
  return (square - 2 * projection) * per_shot;
}

struct Enclosure {
  double lower, estimate, upper;
};

WFSL_INLINE Enclosure nothing_known() { return {0, 0.5, 1}; }

// The chance of a loss: with every close call counted as one, and with none.
struct Losses {
  double possible, certain;
  bool any_possible;  // Even one whose chance underflows.
};

// The chances of the own class's redraws may have been rounded to T.
template <class T>
WFSL_INLINE Enclosure enclose_exactly(const Losses& losses, Index redraws, Index classes) {
  if (!losses.any_possible) return {1, 1, 1};
  const double slack = double(0x1p14 + 4 * redraws + 2 * classes) * Math<double>::kEpsilon;
  const double relative = Math<T>::kEpsilon;
  return {greater(1 - losses.possible * (1 + relative) - slack, 0.0), 1 - losses.possible,
          lesser(1 - losses.certain * (1 - relative) + slack, 1.0)};
}

WFSL_INLINE Enclosure enclose_by_counts(Index possible_losses, Index certain_losses, Index draws,
                                        double risk) {
  const Index wins = draws - possible_losses;
  return {lower_limit(wins, draws, risk), double(wins) / double(draws),
          lesser(1 - lower_limit(certain_losses, draws, risk) + Math<double>::kEpsilon, 1.0)};
}

// `bound` is the query's sound bound, which is NaN when its input is bad.
template <class T>
WFSL_INLINE void write_enclosure(const StabilityProblem<T>& problem, Index slot, T bound,
                                 const Enclosure& found) {
  const T narrow = T(found.upper), lower = greater(rounded_down<T>(found.lower), bound);
  const T upper = greater(narrow * (1 + T(narrow < found.upper) * Math<T>::kEpsilon), lower);
  problem.out[slot] = lower;
  problem.estimate[slot] = greater(lesser(T(found.estimate), upper), lower);
  problem.upper[slot] = upper;
}

template <class T>
WFSL_INLINE Index shots_of(const BoundProblem<T>& problem, Index episode, Index i) {
  return problem.shots.given() ? problem.shots[episode].integer(i) : problem.support.count(i);
}

// How many redraws of a class take part, or 0 if its shots do not fit the problem.
template <class T>
WFSL_INLINE Index redraws_of(const StabilityProblem<T>& problem, Index points, Index shots) {
  if (shots < 1 || shots > kMostRedrawnShots) return 0;
  if (!problem.exact) return problem.draws;
  const Index most = shots == 1 ? problem.draws : lesser(problem.draws, Index{1 << 15});
  const Index count = count_redraws(points, shots, most);
  return count <= most ? count : 0;
}

}  // namespace wfsl
