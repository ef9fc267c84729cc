// Class means.
#pragma once

#include "cpu/simd/rows.h"

namespace wfsl::cpu {
namespace {

// Averages the differences from the class's first point. So equal points give exactly that point,
// and the error follows the class's spread and not its distance from the origin.
template <class T>
class Averager {
 public:
  static constexpr Index kBlock = 16;

  explicit Averager(Index width)
      : first_(1, width), block_(kBlock, width), sums_(block_.width() / kLanes<T>) {}

  // Writes the mean, unpadded, to `high`. With Precise, `high` is padded, `low` takes what
  // rounding dropped from it, and the result is the largest difference in one coordinate.
  template <bool Precise>
  T average(const Matrix& points, T* high, T* low = nullptr) {
    using V = Vector<T>;
    const T* anchor = first_.read(points.slice(0, 1))[0];
    const Index width = block_.width();
    const T size = T(points.rows);
    V extent{};
    for (Index first = 1;; first += kBlock) {
      const Index count = lesser(kBlock, points.rows - first);
      const Rows<T> rows = block_.read(points.slice(first, count));
      const bool is_first = first == 1, is_last = first + count == points.rows;
      for (Index d = 0; d < width; d += kLanes<T>) {
        const V origin = load(anchor + d);
        V sum{}, reach{};
        for (Index p = 0; p < count; ++p) {
          const V difference = load(rows[p] + d) - origin;
          sum += difference;
          if constexpr (Precise) reach = greater(Math<V>::abs(difference), reach);
        }
        extent = greater(reach, extent);
        if (!(is_first && is_last)) {
          CompensatedSum<V>& running = sums_[d / kLanes<T>];
          if (is_first) running = {};
          running.add(sum);
          if (!is_last) continue;
          sum = running.total;
        }
        const V shift = sum / size, mean = origin + shift;
        if constexpr (Precise) {
          store(high + d, mean);
          store(low + d, (origin - mean) + shift);
        } else {
          store_up_to(high + d, mean, points.width - d);
        }
      }
      if (is_last) return Precise ? lane_max<T>(extent) : 0;
    }
  }

 private:
  RowReader<T> first_, block_;
  Buffer<CompensatedSum<Vector<T>>> sums_;
};

template <class T>
Findings prototypes(const PrototypesProblem<T>& problem, Index begin, Index end) {
  const Support& support = problem.support;
  Averager<T> averager(support.width());
  for_each_episode(begin, end, support.classes, [&](Index episode, Index first, Index last) {
    for (Index i = first; i < last; ++i) {
      T* center = problem.centers + (episode * support.classes + i) * support.width();
      averager.template average<false>(support.members(episode, i), center);
    }
  });
  return 0;
}

}  // namespace
}  // namespace wfsl::cpu
