// Turns the weights of pairs of a query and a point into the gradients of both sound bounds.
#pragma once

#include "cuda/distances_backward.cuh"

namespace wfsl::cuda {
namespace {

// A row for each query of a batch. A batch may begin and end within an episode.
template <class T>
struct SlopeTable {
  T* weights;  // [queries, points]
  T* summed;   // [queries, sums] What is wanted only as a total over each episode's queries.
  Index sums, first_slot, queries;
};

// The queries that one episode has in a batch.
struct BatchPart {
  Index episode, begin, end;
  Index row;  // Of the first, in the table.

  template <class T>
  static WFSL_INLINE Index count(const SlopeTable<T>& table, Index each) {
    return (table.first_slot + table.queries - 1) / each - table.first_slot / each + 1;
  }

  template <class T>
  WFSL_DEVICE BatchPart(const SlopeTable<T>& table, Index each, Index part)
      : episode(table.first_slot / each + part),
        begin(greater(table.first_slot - episode * each, Index{0})),
        end(lesser(table.first_slot + table.queries - episode * each, each)),
        row(episode * each + begin - table.first_slot) {}
};

// A launch gives the gradients of one side.
template <class T>
struct PullLaunch {
  Support own, others;
  T* out;
  bool is_for_points;
  Index tiles, slices, tasks;

  WFSL_INLINE Index queries() const { return is_for_points ? others.total : own.total; }
  WFSL_INLINE Index points() const { return is_for_points ? own.total : others.total; }
};

template <class T>
WFSL_KERNEL_OF(128)
pull_kernel(WFSL_ARGUMENT PullLaunch<T> launch, WFSL_ARGUMENT SlopeTable<T> table,
            const T* scales) {
  Arena arena = shared_arena();
  const SlopeMemory<T> memory(arena);
  const int pack = thread_id() % kSlopePacks, group = thread_id() / kSlopePacks;
  const int top = group * kThreadRows, groups = thread_count() / kSlopePacks;
  const bool for_points = launch.is_for_points;
  const Index width = launch.own.width(), points = launch.points();

  WFSL_FOR_EACH_TASK (task, launch.tasks) {
    const BatchPart part(table, launch.queries(), task / (launch.slices * launch.tiles));
    const Index tile = task / launch.slices % launch.tiles * kSlopeRows;
    const Index first = tile + (for_points ? 0 : part.begin);
    const int rows = int(lesser<Index>((for_points ? points : part.end) - first, kSlopeRows));
    if (rows <= 0) continue;
    const Index d = (task % launch.slices * kSlopePacks + pack) * kPack<T>;
    const T scale = scales[part.episode];
    const auto read = [&](const Support& side, Index row) {
      return scaled(load_pack<T>(side.point(side.points[part.episode], row), 0, d), scale);
    };
    Pack<T> own[kThreadRows], sums[kThreadRows] = {};
    WFSL_UNROLL
    for (int r = 0; r < kThreadRows; ++r) {
      own[r] = read(launch.own, first + lesser(top + r, rows - 1));
    }

    const Index others = for_points ? part.end - part.begin : points;
    for (Index start = 0; start < others; start += kSlopeRun) {
      const int count = int(lesser<Index>(kSlopeRun, others - start));
      __syncthreads();
      WFSL_KEEP_ROLLED
      for (int c = group; c < count; c += groups) {
        memory.others[c * kSlopePacks + pack] =
            read(launch.others, (for_points ? part.begin : 0) + start + c);
      }
      WFSL_KEEP_ROLLED
      for (int i = thread_id(); i < rows * count; i += thread_count()) {
        const int r = for_points ? i % rows : i / count, c = for_points ? i / rows : i % count;
        const Index query = for_points ? start + c : tile + r;
        const Index point = for_points ? tile + r : start + c;
        memory.weight(r, c) = table.weights[(part.row + query) * points + point];
      }
      __syncthreads();
      memory.template add_run<SquaredDifference>(count, rows - top, own, sums);
    }

    T* out = launch.out + (part.episode * launch.own.total + first + top) * width;
    const bool is_new = !for_points || part.begin == 0;
    WFSL_UNROLL
    for (int r = 0; r < kThreadRows; ++r) {
      if (top + r < rows) add_pack(out + r * width, d, width, scaled(sums[r], scale), is_new);
    }
  }
}

// A thread for each of an episode's totals.
template <class T>
WFSL_KERNEL total_slopes_kernel(SlopeTable<T> table, Index queries, T* totals) {
  thread_for_each(BatchPart::count(table, queries) * table.sums, [&](Index item) {
    const BatchPart part(table, queries, item / table.sums);
    const Index column = item % table.sums;
    const T* terms = table.summed + part.row * table.sums + column;
    T& total = totals[part.episode * table.sums + column];
    double sum = part.begin == 0 ? 0 : total;
    for (Index q = 0; q < part.end - part.begin; ++q) sum += terms[q * table.sums];
    total = T(sum);
  });
}

// Adds a batch's share to the gradients, and to `totals`. Batches must come in order.
template <class Launcher, class T>
void pull(Launcher& launcher, const Pairs<T>& pairs, const SlopeTable<T>& table, const T* scales,
          T* totals) {
  const Support queries = as_one_class(pairs.embeds);
  const Index parts = BatchPart::count(table, queries.total);
  const Index slices = ceil_div(queries.width(), kSlopePacks * kPack<T>);
  const auto run = [&](const Support& own, const Support& others, T* out, bool for_points) {
    const Index tiles =
        ceil_div(for_points ? own.total : lesser(own.total, table.queries), kSlopeRows);
    const PullLaunch<T> launch{own, others, out, for_points, tiles, slices, parts * tiles * slices};
    launcher.run(pull_kernel<T>, launch.tasks, kMostThreads, bytes_of<SlopeMemory<T>>(), launch,
                 table, scales);
  };
  run(queries, pairs.points, pairs.for_embeds, false);
  run(pairs.points, queries, pairs.for_points, true);
  launcher.run(total_slopes_kernel<T>, ceil_div(parts * table.sums, kWarp), kWarp, 0, table,
               queries.total, totals);
}

// The threads that weigh one query: a power of two, up to a warp. Each takes every size-th class.
struct QueryLanes {
  int size = 1;

  explicit QueryLanes(Index classes) {
    while (size < kWarp && size < classes) size *= 2;
  }

  WFSL_INLINE Index blocks(Index queries) const { return ceil_div(queries * size, kMostThreads); }
  WFSL_DEVICE int rank() const { return thread_id() % size; }

  template <class T>
  WFSL_DEVICE T sum(T value) const {
    return warp_reduce<Sum>(value, size);
  }

  // Calls visit(row, classes). Spare lanes must reduce too, so they get a row with no classes.
  template <class Visit>
  WFSL_DEVICE void for_each_row(Index queries, Index classes, Visit visit) const {
    WFSL_FOR_EACH_TASK (task, blocks(queries)) {
      const Index row = (task * kMostThreads + thread_id()) / size;
      visit(lesser(row, queries - 1), row < queries ? classes : 0);
    }
  }
};

}  // namespace
}  // namespace wfsl::cuda
