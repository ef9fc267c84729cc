// Turns lengths into transport costs, in rounds that narrow their range.
#pragma once

#include "core/shipments.h"

namespace wfsl {

WFSL_INLINE double to_power(double x, double order) {
  return order == 1 ? x : order == 2 ? x * x : ::pow(x, order);
}

WFSL_INLINE double to_root(double x, double order) {
  return order == 1 ? x : order == 2 ? ::sqrt(x) : ::pow(x, 1 / order);
}

// What lengths up to `longest` are divided by, so that their powers neither overflow nor vanish.
// Where a power of two is near enough, the division is exact.
WFSL_INLINE double length_unit(double longest, double order) {
  return order <= 2 ? 1 / unit_scale(longest) : longest;
}

// A solver compares costs to within a rounding of the largest, so that must not dwarf the answer.
constexpr double kWidestCostRatio = 1e3;

// After a plan was found with lengths cut off at `cap`, the cap for another round, or 0 if the plan
// stands. A pair in use carries at least one unit, so no optimal plan has one as long as the new
// cap. Caps fall strictly and each follows from a plan, so the rounds end.
WFSL_INLINE double next_cap(double cap, double distance, double order, const Masses& masses) {
  if (2 * masses.total * to_power(distance / cap, order) * kWidestCostRatio >= 1) return 0;
  const double useless = distance * to_root(2 * masses.total, order);
  return useless < cap ? useless : 0;
}

}  // namespace wfsl
