// Eq. 26 of the paper, as printed, with a block for each tile of queries.
#pragma once

#include "core/paper_bound.h"
#include "cuda/balls.cuh"

namespace wfsl::cuda {
namespace {

template <class T>
WFSL_DEVICE double largest_norm(const Matrix& rows, const BlockReducer& reduce) {
  double largest = 0;
  for (Index r = warp_id(); r < rows.rows; r += warp_count()) {
    largest = greater(warp_norm<T>(rows, r), largest);
  }
  return reduce.one<Max>(largest);
}

template <int C, class T>
WFSL_KERNEL paper_bound_kernel(WFSL_ARGUMENT PaperBoundProblem<T> problem, TileShape shape) {
  Arena arena = shared_arena();
  const ReducerAndTile<T> memory(arena, shape);
  const PairTile<T>& tile = memory.tile;

  WFSL_FOR_EACH_TASK (task, QueryTask::count(problem, shape.rows())) {
    const QueryTask queries(problem, shape.rows(), task);
    const Balls<T> balls(problem, queries.episode, memory.reduce);
    const double support_radius = problem.support_radius < 0
                                      ? largest_norm<T>(balls.protos, memory.reduce)
                                      : problem.support_radius;
    // Without `centered` only the queries' norms are wanted, and one class's sweep gives them.
    const Matrix swept = problem.centered ? balls.protos : balls.protos.slice(0, 1);
    double product = 1;
    const ClassSweep<T, C> sweep(tile, queries.embeds, swept, balls.scale, !problem.centered);
    sweep.run(1, [&](int, Index first, int count) {
      const Index last = problem.centered ? first + count : problem.classes();
      for (Index i = first; queries.has_query() && i < last; ++i) {
        const T square =
            problem.centered ? tile.at(thread_id(), int(i - first)) : tile.squares[thread_id()];
        const double radius = balls.radii.template value<T>(i);
        product *= paper_factor<T>(Math<T>::sqrt(square) / double{balls.scale}, radius,
                                   paper_variance(balls.shots(i), support_radius, radius),
                                   balls.largest_radius, problem.dim);
      }
    });
    if (queries.has_query()) {
      problem.out[queries.slot + thread_id()] =
          balls.verdict == Verdict::kInvalid ? T(NAN) : T(product);
    }
  }
}

template <class Launcher, class T>
void launch(Launcher& launcher, const PaperBoundProblem<T>& problem) {
  const Index swept = problem.centered ? problem.classes() : 1;
  with_tile(problem.queries(), swept, kWarp, [&](TileShape shape, auto columns) {
    launcher.run(paper_bound_kernel<decltype(columns)::value, T>,
                 QueryTask::count(problem, shape.rows()), shape.threads(),
                 bytes_of<ReducerAndTile<T>>(shape), problem, shape);
  });
}

}  // namespace
}  // namespace wfsl::cuda
