// Eq. 26 of the paper, as printed.
#pragma once

#include "core/paper_bound.h"
#include "cpu/simd/balls.h"
#include "cpu/simd/products.h"

namespace wfsl::cpu {
namespace {

// Takes the square roots of a vector of squares, in the caller's unit, into float64.
template <class T>
WFSL_INLINE void widen_roots(Vector<T> squares, double unit, double* roots) {
  const Vector<T> narrow = Math<Vector<T>>::sqrt(squares);
  for (int lane = 0; lane < kLanes<T>; ++lane) roots[lane] = narrow[lane] * unit;
}

template <class T>
Findings paper_bound(const PaperBoundProblem<T>& problem, Index begin, Index end) {
  const Index classes = problem.classes();
  DistanceColumns<T> squares(problem.centered ? classes : 1, problem.width());
  RowReader<T> embeds(squares.capacity(), problem.width());
  Balls<T> balls(classes, problem.width());
  const bool by_product = problem.centered && product_pays(problem);
  ProductDistances<T> table(by_product * classes, by_product * squares.capacity(), problem.width());
  const Buffer<double> variances(classes), norms(squares.capacity()), products(squares.capacity());
  Findings findings = 0;

  for_each_episode(begin, end, problem.queries(), [&](Index episode, Index first, Index last) {
    findings |= balls.read(problem, episode) & ~kNoSpread;
    const double unit = 1 / double{balls.scale};
    double support_radius = problem.support_radius;
    for (Index i = 0; problem.support_radius < 0 && i < classes; ++i) {
      support_radius = greater(norm(balls.protos[i], embeds.width()) * unit, support_radius);
    }
    for (Index i = 0; i < classes; ++i) {
      variances[i] = paper_variance(balls.shots[i], support_radius, balls.radii[i]);
    }

    if (by_product) {
      table.center_on(balls.protos, classes);
      table.set_rows(balls.protos, classes);
    }

    for (Index start = first; start < last; start += squares.capacity()) {
      const Index count = lesser(squares.capacity(), last - start);
      const Rows<T> rows = embeds.read(problem.embeds[episode].slice(start, count), balls.scale);
      if (by_product) {
        table.set_columns(rows, count);
        table.estimate(squares.of_class(0), squares.capacity(), padded<T>(count));
        for (Index i = 0; i < classes; ++i) table.mend(i, squares.of_class(i));
      } else if (problem.centered) {
        squares.measure(rows, count, balls.protos);
      }
      for (Index q = 0; q < count; q += kLanes<T>) {
        store(products + q, splat(1.0));
        store(products + q + kLanes<T> - kLanes<double>, splat(1.0));
        if (problem.centered) continue;
        widen_roots<T>(squared_norms(rows + q, count - q, embeds.width()), unit, norms + q);
      }
      // Queries are the inner loop, so that their long chains of exponentials overlap.
      for (Index i = 0; i < classes; ++i) {
        for (Index q = 0; problem.centered && q < count; q += kLanes<T>) {
          widen_roots<T>(load(squares.of_class(i) + q), unit, norms + q);
        }
        for (Index q = 0; q < count; q += kLanes<double>) {
          store(products + q,
                load(products + q) * paper_factor<T>(load(norms + q), balls.radii[i], variances[i],
                                                     balls.largest_radius, problem.dim));
        }
      }
      T* out = problem.out + episode * problem.queries() + start;
      for (Index q = 0; q < count; ++q) {
        out[q] = balls.verdict == Verdict::kInvalid ? T(NAN) : T(products[q]);
      }
    }
  });
  return findings;
}

}  // namespace
}  // namespace wfsl::cpu
