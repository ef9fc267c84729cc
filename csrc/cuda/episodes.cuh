// Samples episodes from a pool and classifies their queries. Only row numbers are copied out.
#pragma once

#include "core/episodes.h"
#include "cuda/means.cuh"
#include "cuda/tile.cuh"

namespace wfsl::cuda {
namespace {

// Item `step` of the CPU's shuffle, followed back through the earlier swaps, so it needs no deck.
WFSL_DEVICE Index shuffled_item(uint64_t key, Index step, Index size) {
  Index position = swap_partner(key, step, size);
  while (step-- > 0) {
    if (swap_partner(key, step, size) == position) position = step;
  }
  return position;
}

struct Picks {
  Index* support;  // [episodes, ways, shots]
  Index* queries;  // [episodes, ways, queries]

  template <class T>
  Picks(Arena& arena, const EpisodesProblem<T>& problem)
      : support(arena.take<Index>(problem.episodes * problem.ways * problem.shots)),
        queries(arena.take<Index>(problem.episodes * problem.ways * problem.queries)) {}
};

// A thread for each point drawn.
template <class T>
WFSL_KERNEL sample_kernel(WFSL_ARGUMENT EpisodesProblem<T> problem, Picks picks) {
  const Index points = problem.shots + problem.queries;
  const Index items = problem.episodes * problem.ways * points;
  thread_for_each(items, [&](Index item) {
    const Index slot = item / points, p = item % points, way = slot % problem.ways;
    const Index episode = problem.first_episode + slot / problem.ways;
    const Index i = shuffled_item(shuffle_key(problem.seed, episode, 0), way, problem.pool.classes);
    const Matrix members = problem.pool.members(0, i);
    const Index row =
        members.picks[shuffled_item(shuffle_key(problem.seed, episode, 1 + way), p, members.rows)];
    if (p < problem.shots) {
      picks.support[slot * problem.shots + p] = row;
    } else {
      picks.queries[slot * problem.queries + p - problem.shots] = row;
    }
    if (p == 0) {
      problem.classes[slot] = int32_t(i);
      problem.hits[slot] = 0;
    }
  });
}

// Prototypes, averaged on their way into shared memory.
template <class T>
struct MeanRows {
  Matrix support;
  Index shots;

  WFSL_DEVICE Pack<T> fetch(int way, Index d) const {
    return class_mean<T>(support.slice(way * shots, shots), d);
  }
};

// A block for each tile of an episode's queries.
template <int C, class T>
WFSL_TILE_KERNEL classify_kernel(WFSL_ARGUMENT EpisodesProblem<T> problem, Picks picks,
                                 TileShape shape) {
  Arena arena = shared_arena();
  const PairTile<T> tile(arena, shape);
  const Index ways = problem.ways, asked = ways * problem.queries;
  const Index tiles = ceil_div(asked, shape.rows());
  const auto picked = [&](const Index* rows, Index count) {
    Matrix matrix = problem.pool.points.first;
    matrix.picks = rows;
    matrix.rows = count;
    return matrix;
  };
  WFSL_FOR_EACH_TASK (task, problem.episodes * tiles) {
    const Index e = task / tiles, first = task % tiles * shape.rows();
    const Matrix embeds = tile_rows(picked(picks.queries + e * asked, asked), first, shape.rows());
    Nearest<T> nearest{0, T(INFINITY)};
    for (Index way = 0; way < ways; way += shape.columns()) {
      const int count = int(lesser<Index>(shape.columns(), ways - way));
      const Matrix support =
          picked(picks.support + (e * ways + way) * problem.shots, count * problem.shots);
      tile.template measure<SquaredDifference, C>(
          ScaledRows<T>{embeds, 1}, ComputedRows<T, MeanRows<T>>{{support, problem.shots}, count},
          embeds.width);
      if (thread_id() >= embeds.rows) continue;
      const Nearest<T> found = nearest_of<1>(tile.own_row(), count);
      if (found.square < nearest.square) nearest = {way + found.index, found.square};
    }
    if (thread_id() < embeds.rows) {
      const Index q = first + thread_id(), truth = q / problem.queries;
      problem.predictions[e * asked + q] = int32_t(nearest.index);
      // Integer sums are the same in any order.
      if (nearest.index == truth) atomicAdd(problem.hits + e * ways + truth, 1);
    }
  }
}

template <class Launcher, class T>
void launch(Launcher& launcher, const EpisodesProblem<T>& problem) {
  Arena arena{launcher.workspace(bytes_of<Picks>(problem)), 0};
  const Picks picks(arena, problem);
  const Index points = problem.episodes * problem.ways * (problem.shots + problem.queries);
  launcher.run(sample_kernel<T>, ceil_div(points, kMostThreads), kMostThreads, 0, problem, picks);

  const Index asked = problem.ways * problem.queries;
  with_tile(asked, problem.ways, 16, [&](TileShape shape, auto columns) {
    launcher.run(classify_kernel<decltype(columns)::value, T>,
                 problem.episodes * ceil_div(asked, shape.rows()), shape.threads(),
                 bytes_of<PairTile<T>>(shape), problem, picks, shape);
  });
}

}  // namespace
}  // namespace wfsl::cuda
