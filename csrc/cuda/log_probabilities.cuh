// Eq. 2: the log-softmax of negative squared distances.
#pragma once

#include "cuda/squared_table.cuh"

namespace wfsl::cuda {
namespace {

// In place, from one query's squared distances.
template <int Size, class T>
WFSL_DEVICE void to_log_probabilities(T* row, Index classes) {
  const T least = nearest_of<Size>(row, classes).square;
  T total = 0;
  WFSL_FOR_OWN_CLASSES (i, Size, classes) {
    if (row[i] != T(INFINITY)) total += Math<T>::exp(least - row[i]);
  }
  const T log_total = Math<T>::log(Lanes<Size>::template reduce<Sum>(total));
  WFSL_FOR_OWN_CLASSES (i, Size, classes) row[i] = (least - row[i]) - log_total;
}

template <int C, class T>
WFSL_TILE_KERNEL log_probabilities_kernel(WFSL_ARGUMENT LogProbabilitiesProblem<T> problem,
                                          TileShape shape) {
  Arena arena = shared_arena();
  const PairTile<T> tile(arena, shape);
  const int classes = int(problem.classes());
  WFSL_FOR_EACH_TASK (task, QueryTask::count(problem, shape.rows())) {
    const QueryTask queries(problem, shape.rows(), task);
    tile.template measure_squares<C>(queries.embeds, problem.protos[queries.episode], 1, false);
    if (queries.has_query()) to_log_probabilities<1>(tile.own_row(), classes);
    __syncthreads();
    for (int i = thread_id(); i < queries.embeds.rows * classes; i += thread_count()) {
      problem.out[queries.slot * classes + i] = tile.at(i / classes, i % classes);
    }
  }
}

template <class T>
WFSL_KERNEL log_probabilities_rows_kernel(SquaredTable<T> table, Index classes) {
  table.for_each_row(classes, [&](Index, T* row) { to_log_probabilities<kWarp>(row, classes); });
}

template <class Launcher, class T>
void launch(Launcher& launcher, const LogProbabilitiesProblem<T>& problem) {
  if (problem.classes() > kMostFusedClasses) {
    launch(launcher, DistancesProblem<T>{problem, Metric::kSquaredEuclidean, problem.out});
    const SquaredTable<T> table{problem.out, 0, problem.episodes * problem.queries()};
    return launcher.run(log_probabilities_rows_kernel<T>, table.blocks(), kMostThreads, 0, table,
                        problem.classes());
  }
  with_fused_tile(problem.queries(), problem.classes(), [&](TileShape shape, auto columns) {
    launcher.run(log_probabilities_kernel<decltype(columns)::value, T>,
                 QueryTask::count(problem, shape.rows()), shape.threads(),
                 bytes_of<PairTile<T>>(shape), problem, shape);
  });
}

}  // namespace
}  // namespace wfsl::cuda
