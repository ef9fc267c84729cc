// Shares a range of items among threads.
#pragma once

#include <algorithm>
#include <exception>

#include "core/problems.h"

namespace wfsl::cpu {

// An OpenMP runtime that cannot start the threads it is asked for ends the process.
#ifdef _OPENMP
constexpr int kMostThreads = 512;
#else
constexpr int kMostThreads = 1;
#endif

// Multiply-adds below which waking another thread costs more than it saves.
constexpr double kWorkPerThread = 250'000;

// Reading an element from memory takes about as long as this many multiply-adds.
constexpr double kReadCost = 8;

// Calls body(begin, end) on pieces of [0, items) that start at multiples of `step`, and merges
// what they find. A body's results must not depend on where the pieces start.
template <class Body>
Findings parallel_for(Index items, Index step, double work_per_item, int threads, Body body) {
  if (items == 0) return 0;
  const Index steps = ceil_div(items, step);
  const double shares = double(items) * work_per_item / kWorkPerThread;
  const int team = int(std::min({double(threads), double(steps), shares}));
  if (team <= 1) return body(Index{0}, items);

  // One fixed piece each: a thread then finds in its cache what it read or wrote in the last call.
  const Index length = ceil_div(steps, team) * step;
  Findings findings = 0;
  std::exception_ptr failure;
#ifdef _OPENMP
#pragma omp parallel for num_threads(team) schedule(static) reduction(| : findings)
#endif
  for (Index begin = 0; begin < items; begin += length) {
    try {
      findings |= body(begin, std::min(items, begin + length));
    } catch (...) {
#ifdef _OPENMP
#pragma omp critical(wfsl_failure)
#endif
      failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
  return findings;
}

}  // namespace wfsl::cpu
