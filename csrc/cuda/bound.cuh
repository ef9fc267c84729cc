// The sound bound's launches. Small episodes take two: one for the classes, and one for the
// queries.
#pragma once

#include "cuda/bound_task.cuh"
#include "cuda/squared_table.cuh"

namespace wfsl::cuda {
namespace {

// It follows the classes alone, so a query's bound does not depend on how many others there are.
constexpr int kMostShares = 8;

// A slot for each query's own class.
constexpr TileShape kOwnClassTile{5, 5 * kBoundRows, kBoundRows, 1};

template <bool Fused, class T>
WFSL_KERNEL_OF(128)
bound_kernel(WFSL_ARGUMENT BoundProblem<T> problem, WFSL_ARGUMENT BoundLaunch<T> launch) {
  Arena arena = shared_arena();
  const BoundMemory<T> memory(arena, launch.shape);
  const int shares = Fused ? 1 : launch.shares();
  WFSL_FOR_EACH_TASK (task, launch.tasks * shares) {
    const QueryTask queries(problem, launch.shape.rows(), launch.first_task + task / shares);
    T scale;
    const Verdict verdict =
        survey_episode(launch.classes.records + queries.episode * problem.classes(),
                       problem.classes(), memory.reduce, scale);
    __syncthreads();
    if (thread_id() == 0) {
      *memory.queries = queries, *memory.verdict = verdict, *memory.share = int(task % shares);
    }
    __syncthreads();
    BoundTask<Fused, T>(problem, launch, memory, scale).run();
  }
}

template <class T>
WFSL_KERNEL episode_scales_kernel(const ClassRecord<T>* records, Index episodes, Index classes,
                                  T* scales) {
  Arena arena = shared_arena();
  const BlockReducer reduce(arena);
  WFSL_FOR_EACH_TASK (episode, episodes) {
    T scale;
    survey_episode(records + episode * classes, classes, reduce, scale);
    if (thread_id() == 0) scales[episode] = scale;
  }
}

template <class T>
WFSL_KERNEL nearest_kernel(SquaredTable<T> table, Index classes, int* nearest) {
  table.for_each_row(classes, [&](Index slot, const T* squares) {
    const Index found = nearest_of<kWarp>(squares, classes).index;
    if (lane_id() == 0) nearest[slot] = int(found);
  });
}

template <class T>
WFSL_KERNEL join_shares_kernel(const double* products, int shares, Index queries, T* out) {
  thread_for_each(queries, [&](Index query) {
    double product = 1;
    for (int share = 0; share < shares; ++share) product *= products[query * shares + share];
    out[query] = rounded_down<T>(product);
  });
}

// Measures the classes and each query's own, and then bounds any range of the tiles of queries.
template <class T, class Launcher>
class BoundLaunches {
 public:
  BoundLaunches(Launcher& launcher, const BoundProblem<T>& problem)
      : launcher_(launcher),
        problem_(problem),
        classes_(measure_classes<T>(launcher, problem)),
        shape_(fit_tile(problem.queries(), problem.classes(), kBoundRows, 1, kMostClassSlots)) {
    if (!is_fused() && !problem.targets.given()) find_nearest();
    if (is_one_tile()) return;
    queries_.shares =
        int(lesser<Index>(ceil_div(problem.classes(), shape_.columns()), kMostShares));
    queries_.own = allocate<OwnClass<T>>(launcher, all_queries());
    queries_.products = allocate<double>(launcher, all_queries() * queries_.shares);
    run(Stage::kOwn, kOwnClassTile, 0, QueryTask::count(problem, kOwnClassTile.rows()), {});
  }

  const ClassWorkspace<T>& classes() const { return classes_; }
  int tile_rows() const { return shape_.rows(); }
  Index slot_of(Index task) const { return QueryTask::slot_of(problem_, tile_rows(), task); }

  // Launches the kernel that finds each episode's scale.
  const T* find_scales() const {
    T* scales = allocate<T>(launcher_, problem_.episodes);
    const int threads = int(lesser<Index>(round_up(problem_.classes(), kWarp), kMostThreads));
    launcher_.run(episode_scales_kernel<T>, problem_.episodes, threads, bytes_of<BlockReducer>(),
                  classes_.records, problem_.episodes, problem_.classes(), scales);
    return scales;
  }

  void bound(Index first, Index tasks, const KeptSums<T>& kept) const {
    run(is_one_tile() ? Stage::kBoth : Stage::kRivals, shape_, first, tasks, kept);
    if (is_one_tile()) return;
    const Index slot = slot_of(first), queries = slot_of(first + tasks) - slot;
    launcher_.run(join_shares_kernel<T>, ceil_div(queries, kMostThreads), kMostThreads, 0,
                  queries_.products + slot * queries_.shares, queries_.shares, queries,
                  problem_.out + slot);
  }

 private:
  Index all_queries() const { return problem_.episodes * problem_.queries(); }
  bool is_one_tile() const { return problem_.classes() <= shape_.columns(); }

  bool is_fused() const {
    return is_one_tile() && has_few_points(problem_.support) && !problem_.targets.given();
  }

  void find_nearest() {
    const T* scales = find_scales();
    queries_.nearest = allocate<int>(launcher_, all_queries());
    with_squared_table<T>(launcher_, problem_, scales, [&](SquaredTable<T> table) {
      launcher_.run(nearest_kernel<T>, table.blocks(), kMostThreads, 0, table, problem_.classes(),
                    queries_.nearest);
    });
  }

  void run(Stage stage, TileShape shape, Index first, Index tasks, const KeptSums<T>& kept) const {
    const BoundLaunch<T> launch{classes_, queries_, kept, shape, stage, first, tasks};
    const int staging_threads = int(round_up(shape.columns() * kChunkPacks, kWarp));
    launcher_.run(is_fused() ? bound_kernel<true, T> : bound_kernel<false, T>,
                  tasks * launch.shares(), greater(shape.threads(), staging_threads),
                  bytes_of<BoundMemory<T>>(shape), problem_, launch);
  }

  Launcher& launcher_;
  const BoundProblem<T>& problem_;
  ClassWorkspace<T> classes_;
  TileShape shape_;
  QueryWorkspace<T> queries_{};
};

template <class Launcher, class T>
void launch(Launcher& launcher, const BoundProblem<T>& problem) {
  const BoundLaunches<T, Launcher> launches(launcher, problem);
  launches.bound(0, QueryTask::count(problem, launches.tile_rows()), {});
}

}  // namespace
}  // namespace wfsl::cuda
