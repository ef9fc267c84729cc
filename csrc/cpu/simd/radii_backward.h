// The gradient of the class means and their radii, for the points.
#pragma once

#include "core/radii_slopes.h"
#include "cpu/simd/prototypes.h"

namespace wfsl::cpu {
namespace {

constexpr Index kKeptSlopes = 16;

// A class's offsets, scaled so that their squares stay in range.
template <class T>
struct ClassOffsets {
  Rows<T> points;
  const T *high, *low;
  T scale;

  WFSL_INLINE Vector<T> at(Index p, Index d) const {
    return ((load(points[p] + d) - load(high + d)) - load(low + d)) * scale;
  }
};

template <class T>
Findings radii_backward(const RadiiBackwardProblem<T>& problem, Index begin, Index end) {
  using V = Vector<T>;
  const Support& support = problem.support;
  const Index width = support.width();
  Index most = support.count(0);
  for (Index i = 1; support.order && i < support.classes; ++i)
    most = greater(support.count(i), most);
  const Index next_class = support.order ? 0 : support.class_stride;
  Averager<T> averager(width);
  RowReader<T> reader(most, width), center_reader(1, width);
  const Buffer<T> high(reader.width()), low(reader.width()), factors(most);

  for_each_episode(begin, end, support.classes, [&](Index episode, Index first, Index last) {
    const Matrix all = support.points[episode], of_centers = problem.of_centers[episode];
    const Matrix of_w1 = problem.of_w1[episode], of_w2 = problem.of_w2[episode],
                 of_winf = problem.of_winf[episode];
    for (Index i = first; i < last; ++i) {
      const Matrix points = support.members(all, i);
      const Index count = points.rows;
      const T scale = scale_if_extreme(averager.template average<true>(points, high, low));
      const ClassOffsets<T> offsets{reader.read(points), high, low, scale};
      T* out = problem.for_points + (episode * support.total + support.start(i)) * width;

      double total = 0;
      T largest = 0;
      for (Index p = 0; p < count; ++p) {
        total += factors[p] = T(sum_over<T>(width, [&](Index d) {
          prefetch(out + p * width + d, count * width < 1024 ? kPageBytes : 0);
          const V offset = offsets.at(p, d);
          return offset * offset;
        }));
        largest = greater(T(factors[p]), largest);
      }
      Index ties = 0;
      for (Index p = 0; p < count; ++p) ties += factors[p] == largest;
      const RadiiSlopes<T> slopes(of_w1.value<T>(i), of_w2.value<T>(i), of_winf.value<T>(i), count,
                                  T(total), largest, ties);
      for (Index p = 0; p < count; ++p) {
        factors[p] = slopes.offset + (factors[p] == largest ? slopes.farthest : 0);
      }

      const T* of_center = center_reader.read(of_centers.slice(i, 1))[0];
      const T per_point = 1 / T(count);
      for (Index d = 0; d < width; d += kLanes<T>) {
        const auto slope = [&](Index p) {
          const V offset = offsets.at(p, d);
          return slopes.sign * AbsoluteDifference::slope(offset, V{}) + factors[p] * offset;
        };
        V sum{}, kept[kKeptSlopes];
        for (Index p = 0; p < count; ++p) {
          sum += kept[lesser(p, kKeptSlopes - 1)] = slope(p);
          prefetch(offsets.points[p] + d, next_class);
        }
        const V shared = (load(of_center + d) - sum) * per_point;
        for (Index p = 0; p < count; ++p) {
          const V own = count <= kKeptSlopes ? kept[p] : slope(p);
          store_up_to(out + p * width + d, own + shared, width - d);
        }
      }
    }
  });
  return 0;
}

}  // namespace
}  // namespace wfsl::cpu
