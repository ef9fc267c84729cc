// The gradient of the sound bound from one radius a class.
#pragma once

#include "core/bound_slopes.h"
#include "cuda/balls.cuh"
#include "cuda/pulls.cuh"

namespace wfsl::cuda {
namespace {

// Turns each squared distance into its pair's weight. The radii's slopes are to be summed.
template <class T>
WFSL_KERNEL weigh_balls_kernel(WFSL_ARGUMENT BallBoundBackwardProblem<T> problem,
                               BallRounding<T> rounding, const BallSurvey<T>* surveys,
                               SlopeTable<T> table, QueryLanes lanes) {
  lanes.for_each_row(table.queries, problem.classes(), [&](Index row, Index classes) {
    const Index slot = table.first_slot + row;
    const Index episode = slot / problem.queries(), query = slot % problem.queries();
    const Balls<T> balls(problem, problem.radii, problem.shots, episode);
    const T scale = surveys[episode].scale();
    const auto ball = [&](Index i) {
      return rounding.ball(balls.radius(i), balls.shots(i), scale);
    };
    T *squares = table.weights + row * classes, *of_radii = table.summed + row * classes;

    const Index target = problem.targets.given()
                             ? problem.targets[episode].integer(query)
                             : nearest_of<kWarp>(squares, classes, lanes.size).index;
    const bool is_class = target >= 0 && target < classes;
    const Index own = is_class ? target : 0;
    const Ball<T> own_ball = ball(own);
    const T norm = Math<T>::sqrt(warp_square(problem.embeds[episode], query, scale, lanes.size));
    const T reach =
        Math<T>::sqrt((is_class ? squares[own] : 0) + own_ball.variance) + own_ball.blur;
    __syncwarp();

    double product = 1;
    CantelliSlopes<T> of_rivals{};
    for (Index i = lanes.rank(); i < classes; i += lanes.size) {
      if (i == own) continue;
      const T distance = Math<T>::sqrt(squares[i]);
      const SlopedBall<T> rival =
          sloped_ball(ball_terms(distance, ball(i), reach, own_ball.variance, norm, rounding));
      product *= 1 - double{rival.chance};
      of_rivals.gap += rival.slopes.gap, of_rivals.variance += rival.slopes.variance;
      squares[i] = rival.slopes.gap / distance, of_radii[i] = rival.slopes.variance;
    }
    product = warp_reduce<Times>(product, lanes.size);
    const T own_weight = -lanes.sum(of_rivals.gap) / reach;
    const T own_variance = lanes.sum(of_rivals.variance) + own_weight / 2;
    const bool is_flat = !is_class || product == 0 || surveys[episode].verdict() != Verdict::kSound;
    const T factor = T(product * problem.grad[episode].template value<double>(query));
    for (Index i = lanes.rank(); i < classes; i += lanes.size) {
      const T of_radius = factor * slope_of_radius(ball(i), balls.shots(i), scale);
      squares[i] = is_flat ? 0 : factor * (i == own ? own_weight : squares[i]);
      of_radii[i] = is_flat ? 0 : of_radius * (i == own ? own_variance : of_radii[i]);
    }
  });
}

template <class Launcher, class T>
void launch(Launcher& launcher, const BallBoundBackwardProblem<T>& problem) {
  const auto surveys = survey_balls<T>(launcher, problem, false);
  const QueryLanes lanes(problem.classes());
  T* of_radii = nullptr;
  with_squared_table<T>(launcher, problem, surveys.scales, [&](SquaredTable<T> batch) {
    if (batch.first_slot == 0) of_radii = allocate<T>(launcher, batch.capacity * problem.classes());
    const SlopeTable<T> table{batch.squares, of_radii, problem.classes(), batch.first_slot,
                              batch.queries};
    launcher.run(weigh_balls_kernel<T>, lanes.blocks(table.queries), kMostThreads, 0, problem,
                 ball_rounding(problem), surveys.episodes, table, lanes);
    pull(launcher, problem.pairs(), table, surveys.scales, problem.for_radii);
  });
}

}  // namespace
}  // namespace wfsl::cuda
