// Wasserstein distances from each class's mean to its points.
#pragma once

#include "cpu/simd/pairwise.h"
#include "cpu/simd/prototypes.h"

namespace wfsl::cpu {
namespace {

constexpr int kRadiiPoints = 5;

struct RadiiSums {
  double manhattan = 0, square = 0, largest_square = 0;
};

// Memory that a later class will need: `lead` bytes past each of these rows.
struct RowsAhead {
  const char* const* rows;
  Index lead;
};

// Adds P points, whose offsets `fill(d, offsets)` gives a vector at a time.
template <int P, class T, class Fill>
WFSL_INLINE void add_offsets(Index width, RowsAhead ahead, RadiiSums& totals, Fill fill) {
  using V = Vector<T>;
  double squares[P] = {};
  for (Index d = 0; d < width;) {
    V sums[P + 1] = {};
    for (const Index stop = lesser(width, d + kSumRun * kLanes<T>); d < stop; d += kLanes<T>) {
      V offsets[P], manhattan{};
      fill(d, offsets);
      WFSL_UNROLL
      for (int p = 0; p < P; ++p) {
        sums[p] += offsets[p] * offsets[p];
        manhattan = p == 0 ? Math<V>::abs(offsets[p]) : manhattan + Math<V>::abs(offsets[p]);
        prefetch(ahead.rows[p], ahead.lead + d * Index{sizeof(T)});
      }
      sums[P] += manhattan;
    }
    T run[P + 1 + kLanes<T>];
    store_lane_sums<T, P + 1>(sums, run);
    for (int p = 0; p < P; ++p) squares[p] += run[p];
    totals.manhattan += run[P];
  }
  for (const double square : squares) {
    totals.square += square;
    totals.largest_square = greater(square, totals.largest_square);
  }
}

// Some points of a class whose mean is known.
template <int P, class T>
WFSL_INLINE void add_points(Rows<T> rows, const T* high, const T* low, Index width, T scale,
                            RowsAhead ahead, RadiiSums& totals) {
  add_offsets<P, T>(width, ahead, totals, [&](Index d, Vector<T>* offsets) {
    const Vector<T> mean = load(high + d), rest = load(low + d) * scale;
    WFSL_UNROLL
    for (int p = 0; p < P; ++p) offsets[p] = (load(rows[p] + d) - mean) * scale - rest;
  });
}

// A whole class of P points in one pass, at a scale of 1. Its mean is Averager's, bit for bit.
template <int P, class T>
WFSL_INLINE RadiiSums measure_few(Rows<T> rows, Index width, RowsAhead ahead, T* center) {
  const T* points[P];
  for (int p = 0; p < P; ++p) points[p] = rows[p];
  RadiiSums totals;
  add_offsets<P, T>(width, ahead, totals, [&](Index d, Vector<T>* offsets) {
    const Vector<T> origin = load(points[0] + d);
    Vector<T> total{};
    WFSL_UNROLL
    for (int p = 1; p < P; ++p) {
      offsets[p] = load(points[p] + d) - origin;
      total = p == 1 ? offsets[p] : total + offsets[p];
    }
    const Vector<T> shift = total / T(P);
    store_up_to(center + d, origin + shift, width - d);
    WFSL_UNROLL
    for (int p = 0; p < P; ++p) offsets[p] = p == 0 ? -shift : offsets[p] - shift;
  });
  return totals;
}

template <class T>
WFSL_INLINE void write_radii(const RadiiProblem<T>& problem, Index slot, const RadiiSums& sums,
                             Index points, T scale) {
  problem.w1[slot] = T(sums.manhattan / double(points)) / scale;
  problem.w2[slot] = Math<T>::sqrt(T(sums.square / double(points))) / scale;
  // The maximum drops a NaN, and the sum brings it back.
  problem.winf[slot] = Math<T>::sqrt(T(sums.largest_square + 0 * sums.square)) / scale;
}

template <class T>
Findings radii(const RadiiProblem<T>& problem, Index begin, Index end) {
  const Support& support = problem.support;
  Averager<T> averager(support.width());
  RowReader<T> reader(kRadiiPoints, support.width());
  const Index width = reader.width();
  const Buffer<T> high(width), low(width);

  // A small class is done before memory can answer, so fetching runs some classes further ahead.
  const Index stride = support.order ? 0 : support.class_stride;
  const Index lead = stride > 0 ? kPageBytes / stride * stride : 0;

  Matrix next = support.members(begin / support.classes, begin % support.classes);
  for_each_episode(begin, end, support.classes, [&](Index episode, Index first, Index last) {
    for (Index i = first; i < last; ++i) {
      const Index slot = episode * support.classes + i;
      const Matrix points = next;
      if (slot + 1 < end) {
        next = i + 1 < last ? support.members(episode, i + 1) : support.members(episode + 1, 0);
      }
      if (points.rows > 1 && points.rows <= kRadiiPoints) {
        const Rows<T> rows = reader.read(points);
        const char* ahead[kRadiiPoints];
        for (Index r = 0; r < points.rows; ++r) ahead[r] = next.row(lesser(r, next.rows - 1));
        RadiiSums sums;
        with_constant<kRadiiPoints>(points.rows, [&](auto size) {
          sums = measure_few<decltype(size)::value, T>(rows, points.width, {ahead, lead},
                                                       problem.centers + slot * points.width);
        });
        if (is_moderate(sums.square)) {
          write_radii<T>(problem, slot, sums, points.rows, 1);
          continue;
        }
      }
      const T scale = scale_if_extreme(averager.template average<true>(points, high, low));
      memcpy(problem.centers + slot * points.width, high, size_t(points.width) * sizeof(T));

      RadiiSums sums;
      CompensatedSum<double> square;
      for (Index p = 0; p < points.rows; p += kRadiiPoints) {
        sums.square = 0;
        const Index count = lesser(Index{kRadiiPoints}, points.rows - p);
        const Rows<T> rows = reader.read(points.slice(p, count));
        const char* ahead[kRadiiPoints];
        for (Index r = 0; r < count; ++r) ahead[r] = next.row(lesser(p + r, next.rows - 1));
        with_constant<kRadiiPoints>(count, [&](auto size) {
          add_points<decltype(size)::value, T>(rows, high, low, width, scale, {ahead, lead}, sums);
        });
        square.add(sums.square);
      }
      sums.square = square.total;
      write_radii(problem, slot, sums, points.rows, scale);
    }
  });
  return 0;
}

}  // namespace
}  // namespace wfsl::cpu
