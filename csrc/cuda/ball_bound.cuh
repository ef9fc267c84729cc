// The sound bound from one radius a class.
#pragma once

#include "core/ball_bound.h"
#include "cuda/balls.cuh"

namespace wfsl::cuda {
namespace {

// From a query's squared distances and squared norm, at the survey's scale.
template <int Size, class T>
WFSL_DEVICE T ball_bound_of(const BallBoundProblem<T>& problem, const BallRounding<T>& rounding,
                            const BallSurvey<T>& survey, Index episode, Index query,
                            const T* squares, T query_square) {
  const Balls<T> balls(problem, problem.radii, problem.shots, episode);
  const T scale = survey.scale();
  const auto ball = [&](Index i) { return rounding.ball(balls.radius(i), balls.shots(i), scale); };
  const Index own = problem.targets.given() ? problem.targets[episode].integer(query)
                                            : nearest_of<Size>(squares, problem.classes()).index;
  if (own < 0 || own >= problem.classes()) return T(NAN);

  const Ball<T> own_ball = ball(own);
  const T norm = Math<T>::sqrt(query_square);
  const T reach = Math<T>::sqrt(squares[own] + own_ball.variance) + own_ball.blur;
  double product = 1;
  WFSL_FOR_OWN_CLASSES (i, Size, problem.classes()) {
    const T chance =
        ball_terms(Math<T>::sqrt(squares[i]), ball(i), reach, own_ball.variance, norm, rounding)
            .chance();
    if (i != own) product *= 1 - double{chance};
  }
  return final_bound<T>(Lanes<Size>::template reduce<Times>(product), survey.verdict(),
                        is_finite_query(problem.embeds[episode], query, query_square));
}

template <int C, class T>
WFSL_TILE_KERNEL ball_bound_kernel(WFSL_ARGUMENT BallBoundProblem<T> problem,
                                   BallRounding<T> rounding, TileShape shape) {
  Arena arena = shared_arena();
  const ReducerAndTile<T> memory(arena, shape);
  const PairTile<T>& tile = memory.tile;
  WFSL_FOR_EACH_TASK (task, QueryTask::count(problem, shape.rows())) {
    const QueryTask queries(problem, shape.rows(), task);
    const Balls<T> balls(problem, problem.radii, problem.shots, queries.episode);
    const BallSurvey<T> survey = balls.survey(0, kMostFusedClasses, false, memory.reduce);
    tile.template measure_squares<C>(queries.embeds, balls.protos, survey.scale(), true);
    if (!queries.has_query()) continue;
    problem.out[queries.slot + thread_id()] =
        ball_bound_of<1>(problem, rounding, survey, queries.episode, queries.first + thread_id(),
                         tile.own_row(), tile.squares[thread_id()]);
  }
}

template <class T>
WFSL_KERNEL ball_bound_rows_kernel(WFSL_ARGUMENT BallBoundProblem<T> problem,
                                   BallRounding<T> rounding, const BallSurvey<T>* surveys,
                                   SquaredTable<T> table) {
  table.for_each_row(problem.classes(), [&](Index slot, const T* squares) {
    const Index episode = slot / problem.queries(), query = slot % problem.queries();
    const BallSurvey<T> survey = surveys[episode];
    const T square = warp_square(problem.embeds[episode], query, survey.scale());
    const T bound =
        ball_bound_of<kWarp>(problem, rounding, survey, episode, query, squares, square);
    if (lane_id() == 0) problem.out[slot] = bound;
  });
}

template <class Launcher, class T>
void launch(Launcher& launcher, const BallBoundProblem<T>& problem) {
  const BallRounding<T> rounding = ball_rounding(problem);
  if (problem.classes() > kMostFusedClasses) {
    const auto surveys = survey_balls<T>(launcher, problem, false);
    return with_squared_table<T>(launcher, problem, surveys.scales, [&](SquaredTable<T> table) {
      launcher.run(ball_bound_rows_kernel<T>, table.blocks(), kMostThreads, 0, problem, rounding,
                   surveys.episodes, table);
    });
  }
  with_fused_tile(problem.queries(), problem.classes(), [&](TileShape shape, auto columns) {
    launcher.run(ball_bound_kernel<decltype(columns)::value, T>,
                 QueryTask::count(problem, shape.rows()), shape.threads(),
                 bytes_of<ReducerAndTile<T>>(shape), problem, rounding, shape);
  });
}

}  // namespace
}  // namespace wfsl::cuda
