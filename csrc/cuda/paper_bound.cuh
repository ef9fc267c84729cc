// Eq. 26 of the paper, as printed.
#pragma once

#include "core/paper_bound.h"
#include "cuda/balls.cuh"

namespace wfsl::cuda {
namespace {

// With `centered` it reads a query's squared distances, and otherwise its squared norm. Both are at
// the survey's scale.
template <int Size, class T>
WFSL_DEVICE T paper_bound_of(const PaperBoundProblem<T>& problem, const BallSurvey<T>& survey,
                             Index episode, const T* squares, T query_square) {
  const Balls<T> balls(problem, problem.radii, problem.shots, episode);
  const double support_radius = problem.support_radius < 0 ? survey.norm : problem.support_radius;
  const double unit = 1 / double{survey.scale()};
  double product = 1;
  WFSL_FOR_OWN_CLASSES (i, Size, problem.classes()) {
    const double radius = balls.radius(i);
    product *= paper_factor<T>(Math<T>::sqrt(problem.centered ? squares[i] : query_square) * unit,
                               radius, paper_variance(balls.shots(i), support_radius, radius),
                               survey.radius(), problem.dim);
  }
  product = Lanes<Size>::template reduce<Times>(product);
  return survey.verdict() == Verdict::kInvalid ? T(NAN) : T(product);
}

template <int C, class T>
WFSL_TILE_KERNEL paper_bound_kernel(WFSL_ARGUMENT PaperBoundProblem<T> problem, TileShape shape) {
  Arena arena = shared_arena();
  const ReducerAndTile<T> memory(arena, shape);
  const PairTile<T>& tile = memory.tile;
  WFSL_FOR_EACH_TASK (task, QueryTask::count(problem, shape.rows())) {
    const QueryTask queries(problem, shape.rows(), task);
    const Balls<T> balls(problem, problem.radii, problem.shots, queries.episode);
    const BallSurvey<T> survey =
        balls.survey(0, kMostFusedClasses, problem.support_radius < 0, memory.reduce);
    const Matrix measured = problem.centered ? balls.protos : balls.protos.slice(0, 0);
    tile.template measure_squares<C>(queries.embeds, measured, survey.scale(), !problem.centered);
    if (!queries.has_query()) continue;
    problem.out[queries.slot + thread_id()] = paper_bound_of<1>(
        problem, survey, queries.episode, tile.own_row(), tile.squares[thread_id()]);
  }
}

// Without `centered` the table has no squares.
template <class T>
WFSL_KERNEL paper_bound_rows_kernel(WFSL_ARGUMENT PaperBoundProblem<T> problem,
                                    const BallSurvey<T>* surveys, SquaredTable<T> table) {
  table.for_each_row(problem.centered * problem.classes(), [&](Index slot, const T* squares) {
    const Index episode = slot / problem.queries(), query = slot % problem.queries();
    const BallSurvey<T> survey = surveys[episode];
    const T square =
        problem.centered ? 0 : warp_square(problem.embeds[episode], query, survey.scale());
    const T bound = paper_bound_of<kWarp>(problem, survey, episode, squares, square);
    if (lane_id() == 0) problem.out[slot] = bound;
  });
}

template <class Launcher, class T>
void launch(Launcher& launcher, const PaperBoundProblem<T>& problem) {
  if (problem.classes() > kMostFusedClasses) {
    const auto surveys = survey_balls<T>(launcher, problem, problem.support_radius < 0);
    const auto finish = [&](SquaredTable<T> table) {
      launcher.run(paper_bound_rows_kernel<T>, table.blocks(), kMostThreads, 0, problem,
                   surveys.episodes, table);
    };
    if (problem.centered) return with_squared_table<T>(launcher, problem, surveys.scales, finish);
    return finish({nullptr, 0, problem.episodes * problem.queries()});
  }
  const Index measured = problem.centered ? problem.classes() : 1;
  with_fused_tile(problem.queries(), measured, [&](TileShape shape, auto columns) {
    launcher.run(paper_bound_kernel<decltype(columns)::value, T>,
                 QueryTask::count(problem, shape.rows()), shape.threads(),
                 bytes_of<ReducerAndTile<T>>(shape), problem, shape);
  });
}

}  // namespace
}  // namespace wfsl::cuda
