// The distances between very small sets of equal size, with a problem in each lane.
//
// It finds the cheapest way to fill every subset of the sinks. That is more arithmetic than a
// search, but no branch depends on the data, and it only adds costs, so their range does not
// matter.
#pragma once

#include "cpu/buffer.h"
#include "cpu/simd/vector_math.h"

namespace wfsl::cpu {
namespace {

class SmallAssignments {
 public:
  static constexpr int kMostPoints = kLanes<double> >= 4 ? 8 : 6;

  static bool suit(const Transport& problem) {
    return problem.queries() == problem.classes() && problem.classes() <= kMostPoints &&
           (problem.order == 1 || problem.order == 2) && !problem.plan;
  }

  explicit SmallAssignments(const Transport& problem)
      : problem_(problem), size_(int(problem.classes())), costs_(size_, size_), least_(1 << size_) {
    for (int pair = 0; pair < size_ * size_; ++pair) costs_[pair] = V{};
  }

  // `sums` are Manhattan or squared Euclidean lengths, in rows padded to whole vectors.
  void set(Index lane, const double* sums) {
    V* costs = costs_;
    for (int source = 0; source < size_; ++source, sums += padded<double>(size_)) {
      for (int sink = 0; sink < size_; ++sink) (*costs++)[lane] = sums[sink];
    }
  }

  // NaN where a cost is not finite.
  Vector<double> distances() {
    const bool is_squared = problem_.metric == Metric::kEuclidean;
    V spoilt{};
    for (int pair = 0; pair < size_ * size_; ++pair) {
      V& cost = costs_[pair];
      if (is_squared && problem_.order == 1) cost = Math<V>::sqrt(cost);
      if (!is_squared && problem_.order == 2) cost *= cost;
      spoilt += cost * 0;
    }
    const unsigned all = (1u << size_) - 1;
    least_[0] = V{};
    for (unsigned filled = 1; filled <= all; ++filled) {
      const V* row = costs_ + (__builtin_popcount(filled) - 1) * size_;
      V least = splat(double(INFINITY));
      for (unsigned rest = filled; rest; rest &= rest - 1) {
        const int sink = __builtin_ctz(rest);
        least = lesser(least_[filled ^ (1u << sink)] + row[sink], least);
      }
      least_[filled] = least;
    }
    const V mean = least_[all] / double(size_) + spoilt;
    return problem_.order == 2 ? Math<V>::sqrt(mean) : mean;
  }

 private:
  using V = Vector<double>;

  const Transport& problem_;
  const int size_;
  Buffer<V> costs_;  // [sources, sinks]
  Buffer<V> least_;  // For each subset of the sinks, from as many of the first sources.
};

}  // namespace
}  // namespace wfsl::cpu
