// The gradient of the sound bound from one radius a class.
#pragma once

#include "core/bound_slopes.h"
#include "cpu/simd/ball_bound.h"
#include "cpu/simd/pulls.h"

namespace wfsl::cpu {
namespace {

// Writes a vector of queries' rows of the SlopeTable: each class's weight, then its radius's slope.
template <class T>
void weigh_balls(const BallQueries<T>& queries, const Matrix& grad, Index classes,
                 const T* of_radius, Verdict verdict, Vector<T>* rows) {
  using V = Vector<T>;
  V *weights = rows, *variances = rows + classes;
  Survival<T> survival;
  CantelliSlopes<V> of_rivals{};
  for (Index i = 0; i < classes; ++i) {
    const V distance = queries.distance(i);
    const SlopedBall<V> rival = sloped_ball(queries.terms(i, distance));
    survival.survive(queries.own.unless_own(i, rival.chance));
    of_rivals.gap += queries.own.unless_own(i, rival.slopes.gap);
    of_rivals.variance += queries.own.unless_own(i, rival.slopes.variance);
    weights[i] = rival.slopes.gap / distance, variances[i] = rival.slopes.variance;
  }
  const V factor = query_factors(grad, queries.first, queries.count, survival,
                                 queries.own.out_of_range, verdict);
  const V own_weight = -of_rivals.gap / queries.reach;
  const V own_variance = of_rivals.variance + own_weight * T(0.5);
  for (Index i = 0; i < classes; ++i) {
    const auto is_own = queries.own.is(i);
    weights[i] = factor == 0 ? V{} : factor * (is_own ? own_weight : weights[i]);
    variances[i] =
        factor == 0 ? V{} : factor * (is_own ? own_variance : variances[i]) * of_radius[i];
  }
}

// The piece that starts the batch also sets the table's scale.
template <class T>
Findings weigh_ball_queries(const BallBoundBackwardProblem<T>& problem, SlopeTable<T>& table,
                            Index begin, Index end) {
  const Index classes = problem.classes();
  BallEpisode<T> episode(problem);
  episode.read(table.episode);
  const Balls<T>& balls = episode.balls();
  if (begin == 0) table.scale = balls.scale;
  const Buffer<T> of_radius(classes);
  for (Index i = 0; i < classes; ++i) {
    of_radius[i] = slope_of_radius(episode.ball(i), balls.shots[i], balls.scale);
  }
  const Matrix grad = problem.grad[table.episode];
  episode.for_each_vector(table.first + begin, table.first + end,
                          [&](const BallQueries<T>& queries) {
                            T* rows = table.slopes + (queries.first - table.first) * table.rows;
                            weigh_balls<T>(queries, grad, classes, of_radius, balls.verdict,
                                           reinterpret_cast<Vector<T>*>(rows));
                          });
  return 0;
}

template <class T>
constexpr Kernel<BallBoundBackwardProblem<T>> ball_bound_backward = {
    {pull_columns<T>, total_rows<T>}, weigh_ball_queries<T>};

}  // namespace
}  // namespace wfsl::cpu
