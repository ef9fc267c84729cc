// The gradient of the distances, for one of their two sides. Nothing is added atomically.
#pragma once

#include "cuda/tile.cuh"

namespace wfsl::cuda {
namespace {

// A block takes up to kSlopeRows rows by kSlopePacks packs, and the other side in runs.
constexpr int kSlopePacks = 16, kSlopeRun = 32;
constexpr int kSlopeRows = kMostThreads / kSlopePacks * kThreadRows;

template <class T>
struct SlopeMemory {
  Pack<T>* others;  // [kSlopeRun, kSlopePacks]
  T* weights;       // [kSlopeRun, kSlopeRows + 1]

  WFSL_INLINE explicit SlopeMemory(Arena& arena)
      : others(arena.take<Pack<T>>(kSlopeRun * kSlopePacks)),
        weights(arena.take<T>(kSlopeRun * (kSlopeRows + 1))) {}

  WFSL_DEVICE T& weight(int r, int c) const { return weights[c * (kSlopeRows + 1) + r]; }

  // Adds what `count` staged rows of the other side give to the first `rows` of this thread's own.
  template <class Term>
  WFSL_DEVICE void add_run(int count, int rows, const Pack<T> (&own)[kThreadRows],
                           Pack<T> (&sums)[kThreadRows]) const {
    const int pack = thread_id() % kSlopePacks, top = thread_id() / kSlopePacks * kThreadRows;
    for (int c = 0; rows > 0 && c < count; ++c) {
      const Pack<T> other = others[c * kSlopePacks + pack];
      WFSL_UNROLL
      for (int r = 0; r < kThreadRows; ++r) {
        const T factor = r < rows ? weight(top + r, c) : 0;
        WFSL_UNROLL
        for (int k = 0; k < kPack<T>; ++k) {
          sums[r].at[k] += factor * Term::slope(own[r].at[k], other.at[k]);
        }
      }
    }
  }
};

// For the cosine, the inverse norm of every row of both sides.
template <class T>
struct InverseNorms {
  T *of_embeds = nullptr, *of_protos = nullptr;

  InverseNorms() = default;
  InverseNorms(Arena& arena, const Queries& problem)
      : of_embeds(arena.take<T>(problem.episodes * problem.queries())),
        of_protos(arena.take<T>(problem.episodes * problem.classes())) {}
};

// A warp for each row.
template <class T>
WFSL_KERNEL inverse_norms_kernel(WFSL_ARGUMENT Batch batch, Index episodes, T* out) {
  const Index rows = batch.first.rows;
  warp_for_each(episodes * rows, [&](Index slot) {
    const double norm = warp_norm<T>(batch[slot / rows], slot % rows);
    if (lane_id() == 0) out[slot] = T(inverse_norm(norm));
  });
}

template <class T>
WFSL_DEVICE void stage_weights(const DistancesBackwardProblem<T>& problem, const QueryTask& queries,
                               Index first, int count, const SlopeMemory<T>& memory) {
  const Matrix grad = problem.grad[queries.episode], values = problem.distances[queries.episode];
  const int rows = int(queries.embeds.rows);
  const bool transposed = grad.row_stride < grad.column_stride;  // Threads follow the memory.
  for (int i = thread_id(); i < rows * count; i += thread_count()) {
    const int r = transposed ? i % rows : i / count, c = transposed ? i / rows : i % count;
    const Index q = queries.first + r;
    const T distance = problem.metric == Metric::kEuclidean ? values.value<T>(q, first + c) : 0;
    memory.weight(r, c) = slope_weight(problem.metric, grad.value<T>(q, first + c), distance);
  }
}

template <class Term, class T>
WFSL_KERNEL slopes_kernel(WFSL_ARGUMENT DistancesBackwardProblem<T> problem,
                          InverseNorms<T> units) {
  Arena arena = shared_arena();
  const SlopeMemory<T> memory(arena);
  const Index slices = ceil_div(problem.width(), kSlopePacks * kPack<T>);
  const int pack = thread_id() % kSlopePacks, group = thread_id() / kSlopePacks;
  const int top = group * kThreadRows, groups = thread_count() / kSlopePacks;

  WFSL_FOR_EACH_TASK (task, QueryTask::count(problem, kSlopeRows) * slices) {
    const QueryTask queries(problem, kSlopeRows, task / slices);
    const Matrix protos = problem.protos[queries.episode];
    const Index d = (task % slices * kSlopePacks + pack) * kPack<T>;
    const int rows = int(queries.embeds.rows) - top;  // This thread's, if at most kThreadRows.
    Pack<T> own[kThreadRows], sums[kThreadRows] = {};
    load_packs<T>(queries.embeds, top, d, own);
    WFSL_UNROLL
    for (int r = 0; r < kThreadRows; ++r) {
      if (r < rows && units.of_embeds)
        own[r] = scaled(own[r], units.of_embeds[queries.slot + top + r]);
    }

    for (Index first = 0; first < protos.rows; first += kSlopeRun) {
      const int count = int(lesser<Index>(kSlopeRun, protos.rows - first));
      __syncthreads();
      for (int c = group; c < count; c += groups) {
        const Index slot = queries.episode * protos.rows + first + c;
        const T unit = units.of_protos ? units.of_protos[slot] : 1;
        memory.others[c * kSlopePacks + pack] = scaled(load_pack<T>(protos, first + c, d), unit);
      }
      stage_weights(problem, queries, first, count, memory);
      __syncthreads();
      memory.template add_run<Term>(count, rows, own, sums);
    }
    WFSL_UNROLL
    for (int r = 0; r < kThreadRows; ++r) {
      if (r >= rows || d >= problem.width()) continue;
      store_pack(problem.out + (queries.slot + top + r) * problem.width(), d, problem.width(),
                 sums[r]);
    }
  }
}

// Carries the gradient for each row's direction back to the row, with a warp for each.
template <class T>
WFSL_KERNEL through_directions_kernel(WFSL_ARGUMENT DistancesBackwardProblem<T> problem,
                                      const T* units) {
  const Index rows = problem.episodes * problem.queries(), width = problem.width();
  warp_for_each(rows, [&](Index slot) {
    const Matrix row = problem.embeds[slot / problem.queries()].slice(slot % problem.queries(), 1);
    T* grad = problem.out + slot * width;
    const T unit = units[slot];
    T along = 0;
    for (Index d = lane_id(); d < width; d += kWarp) along += grad[d] * (row.value<T>(0, d) * unit);
    along = warp_reduce<Sum>(along);
    for (Index d = lane_id(); d < width; d += kWarp) {
      grad[d] = (grad[d] - along * (row.value<T>(0, d) * unit)) * unit;
    }
  });
}

template <class Launcher, class T>
void launch(Launcher& launcher, const DistancesBackwardProblem<T>& problem) {
  const bool cosine = problem.metric == Metric::kCosine;
  const auto blocks_for = [&](Index rows) { return ceil_div(problem.episodes * rows, kMostWarps); };
  InverseNorms<T> units;
  if (cosine) {
    Arena arena{launcher.workspace(bytes_of<InverseNorms<T>>(problem)), 0};
    units = InverseNorms<T>(arena, problem);
    launcher.run(inverse_norms_kernel<T>, blocks_for(problem.queries()), kMostThreads, 0,
                 problem.embeds, problem.episodes, units.of_embeds);
    launcher.run(inverse_norms_kernel<T>, blocks_for(problem.classes()), kMostThreads, 0,
                 problem.protos, problem.episodes, units.of_protos);
  }
  auto kernel = slopes_kernel<SquaredDifference, T>;
  if (problem.metric == Metric::kManhattan) kernel = slopes_kernel<AbsoluteDifference, T>;
  const Index slices = ceil_div(problem.width(), kSlopePacks * kPack<T>);
  launcher.run(kernel, QueryTask::count(problem, kSlopeRows) * slices, kMostThreads,
               bytes_of<SlopeMemory<T>>(), problem, units);
  if (cosine) {
    launcher.run(through_directions_kernel<T>, blocks_for(problem.queries()), kMostThreads, 0,
                 problem, units.of_embeds);
  }
}

}  // namespace
}  // namespace wfsl::cuda
