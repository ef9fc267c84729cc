// Eq. 2: the log-softmax of negative squared distances, with a block for each tile of queries.
#pragma once

#include "cuda/tile.cuh"

namespace wfsl::cuda {
namespace {

template <int C, class T>
WFSL_KERNEL log_probabilities_kernel(WFSL_ARGUMENT LogProbabilitiesProblem<T> problem,
                                     TileShape shape) {
  Arena arena = shared_arena();
  const PairTile<T> tile(arena, shape);
  WFSL_FOR_EACH_TASK (task, QueryTask::count(problem, shape.rows())) {
    const QueryTask queries(problem, shape.rows(), task);
    const ClassSweep<T, C> sweep(tile, queries.embeds, problem.protos[queries.episode], 1, false);
    Nearest<T> nearest;
    T total = 0;  // Of exp(nearest.square - square) so far.
    sweep.run(2, [&](int round, Index first, int count) {
      if (round == 0) {
        if (!queries.has_query()) return;
        const T before = nearest.square;
        nearest.consider(tile, first, count);
        if (nearest.square < before) total *= Math<T>::exp(nearest.square - before);
        for (int c = 0; c < count; ++c) {
          const T square = tile.at(thread_id(), c);
          if (square != T(INFINITY)) total += Math<T>::exp(nearest.square - square);
        }
        return;
      }
      const T log_total = Math<T>::log(total);
      for (int c = 0; queries.has_query() && c < count; ++c) {
        tile.at(thread_id(), c) = (nearest.square - tile.at(thread_id(), c)) - log_total;
      }
      __syncthreads();
      for (int i = thread_id(); i < queries.embeds.rows * count; i += thread_count()) {
        const int r = i / count, c = i % count;
        problem.out[(queries.slot + r) * problem.classes() + first + c] = tile.at(r, c);
      }
    });
  }
}

template <class Launcher, class T>
void launch(Launcher& launcher, const LogProbabilitiesProblem<T>& problem) {
  with_tile(problem.queries(), problem.classes(), kWarp, [&](TileShape shape, auto columns) {
    launcher.run(log_probabilities_kernel<decltype(columns)::value, T>,
                 QueryTask::count(problem, shape.rows()), shape.threads(),
                 bytes_of<PairTile<T>>(shape), problem, shape);
  });
}

}  // namespace
}  // namespace wfsl::cuda
