// The path for many classes: blocks share the table of squared distances, and then a warp takes
// each query's row of it. So every distance is computed once, and by a full grid.
#pragma once

#include "cuda/distances.cuh"
#include "cuda/team.cuh"

namespace wfsl::cuda {
namespace {

// Up to this many classes fit one tile, which a single kernel both fills and uses.
constexpr int kMostFusedClasses = 32;

template <class Launch>
void with_fused_tile(Index queries, Index classes, Launch launch) {
  with_tile(queries, classes, kMostFusedClasses / 4, launch);
}

// The rows of the queries from `first_slot` on.
template <class T>
struct SquaredTable {
  T* squares;
  Index first_slot, queries;
  Index capacity = queries;  // No batch has more queries.

  Index blocks() const { return ceil_div(queries, kMostWarps); }

  // Calls visit(slot, row) on a whole warp.
  template <class Visit>
  WFSL_DEVICE void for_each_row(Index classes, Visit visit) const {
    warp_for_each(queries, [&](Index q) { visit(first_slot + q, squares + q * classes); });
  }
};

// Calls finish(table) for one batch of queries after another. `scales` has one for each episode.
template <class T, class Launcher, class Finish>
void with_squared_table(Launcher& launcher, const Queries& problem, const T* scales,
                        Finish finish) {
  const int rows = distances_tile_rows(problem);
  const Index tasks = QueryTask::count(problem, rows);
  const size_t task_bytes = size_t(rows * problem.classes()) * sizeof(T);
  const Index at_once = batch_of(tasks, task_bytes);
  T* squares = allocate<T>(launcher, at_once * rows * problem.classes());
  for (Index first = 0; first < tasks; first += at_once) {
    const Index last = lesser(first + at_once, tasks),
                slot = QueryTask::slot_of(problem, rows, first);
    launch_distances<T>(launcher, {problem, Metric::kSquaredEuclidean, squares},
                        {first, last - first, slot, scales});
    finish(SquaredTable<T>{squares, slot, QueryTask::slot_of(problem, rows, last) - slot,
                           at_once * rows});
  }
}

}  // namespace
}  // namespace wfsl::cuda
