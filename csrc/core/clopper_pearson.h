// Clopper-Pearson limits, on the device that did the counting.
#pragma once

#include "core/scalar.h"

namespace wfsl {

// The p at which `wins` or more in `trials` has the chance `risk`, rounded down. Needs risk <= 1/2.
//
// The log of that chance is concave in log p, so each of Newton's steps lands below the answer.
WFSL_INLINE double lower_limit(Index wins, Index trials, double risk) {
  if (wins == 0) return 0;
  const double x = double(wins), n = double(trials), log_factorial = ::lgamma(n + 1);
  const double log_ways = log_factorial - ::lgamma(x + 1) - ::lgamma(n - x + 1);
  const double goal = ::log(risk) - (log_factorial * 0x1p-48 + 0x1p-32);  // Less all rounding.
  double log_p = ::log(x / n) - ::sqrt(-2 * goal * (n - x + 1) / (n * x));
  for (int steps = 0; steps < 64; ++steps) {
    const double q = -::expm1(log_p), odds = ::exp(log_p) / q;
    double term = 1, tail = 1;  // Over the chance of exactly `wins`.
    for (double j = x; j < n && term > 0x1p-48; ++j) tail += term *= (n - j) / (j + 1) * odds;
    const double log_tail = log_ways + x * log_p + (n - x) * ::log(q) + ::log(tail);
    const double step = (goal - log_tail) * tail / x;
    log_p += step;
    if (::fabs(step) < 0x1p-30) break;
  }
  return ::exp(log_p) * (1 - 0x1p-50);
}

}  // namespace wfsl
