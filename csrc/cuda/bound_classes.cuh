// The first kernel of the sound bound: what it needs of each class, with a team for each.
#pragma once

#include "core/bound.h"
#include "cuda/radii.cuh"
#include "cuda/tile.cuh"

namespace wfsl::cuda {
namespace {

// A class is measured at its own scale, because the episode's is not known until all are done.
template <class T>
struct ClassRecord {
  ClassSpread<T> spread;
  T scale;
  T extent;  // How far its points, or its mean, lie from the episode's first point.
  Verdict verdict;

  WFSL_DEVICE ClassSpread<T> spread_at(T episode_scale) const {
    ClassSpread<T> moved = spread;
    const T ratio = episode_scale / scale, square = ratio * ratio;
    moved.drift *= square;
    moved.quadratic *= square * square;
    moved.cross *= square * square;
    moved.blur *= ratio;
    moved.rounding *= ratio;
    return moved;
  }
};

template <class T>
WFSL_DEVICE Verdict survey_episode(const ClassRecord<T>* records, Index classes,
                                   const BlockReducer& reduce, T& scale) {
  T found[2] = {};
  for (Index i = thread_id(); i < classes; i += thread_count()) {
    found[0] = greater(records[i].extent, found[0]);
    found[1] = greater(T(int(records[i].verdict)), found[1]);
  }
  reduce.all<Max>(found);
  scale = unit_scale(found[0]);
  return Verdict(int(found[1]));
}

template <class T>
struct ClassWorkspace {
  T* shifts;                // [episodes, N, D]
  T* excess;                // [episodes, M] |c|^2 - w2^2, at the class's scale
  ClassRecord<T>* records;  // [episodes, N]

  ClassWorkspace(Arena& arena, const BoundProblem<T>& problem)
      : shifts(arena.take<T>(problem.episodes * problem.classes() * problem.width())),
        excess(arena.take<T>(problem.episodes * problem.support.total)),
        records(arena.take<ClassRecord<T>>(problem.episodes * problem.classes())) {}
};

// One side of a tile of the Gram matrix, or when transposed of the D x D scatter matrix.
template <class T>
struct OffsetRows {
  const CenteredClass<T>& own;
  T scale;
  bool transposed;
  Index first;

  WFSL_DEVICE Pack<T> fetch(int r, Index d) const {
    const Matrix& points = own.points;
    if (!transposed) return own.mean(d).offset(load_pack<T>(points, first + r, d), scale);
    const T anchor = points.template value<T>(0, first + r), shift = own.shifts[first + r];
    return make_pack<T>([&](int k) {
      if (d + k >= points.rows) return T(0);
      return ((points.template value<T>(d + k, first + r) - anchor) - shift) * scale;
    });
  }
};

// This thread's part of the sum of <c, c'>^2 over all pairs, from the smaller of the two matrices.
template <class T>
WFSL_DEVICE double pair_squares(const CenteredClass<T>& own, T scale, const PairTile<T>& tile) {
  const bool transposed = own.points.rows > own.points.width;
  const Index size = transposed ? own.points.width : own.points.rows;
  const Index depth = transposed ? own.points.rows : own.points.width;
  using Side = ComputedRows<T, OffsetRows<T>>;
  const auto side = [&](Index first, int most) {
    return Side{{own, scale, transposed, first}, int(lesser<Index>(most, size - first))};
  };
  double total = 0;
  for (Index top = 0; top < size; top += tile.shape.rows()) {
    const Side left = side(top, tile.shape.rows());
    for (Index start = 0; start < top + left.rows; start += tile.shape.columns()) {
      const Side right = side(start, tile.shape.columns());
      tile.template measure<Product, 4>(left, right, depth);
      for (int i = thread_id(); i < left.rows * right.rows; i += thread_count()) {
        const int r = i / right.rows, c = i % right.rows;
        const double product = tile.at(r, c);
        total += (start + c < top + r ? 2 : start + c == top + r ? 1 : 0) * product * product;
      }
    }
  }
  return total;
}

// Writes each point's |c|^2, and returns their sum. `pairs` gets the sum of <c, c'>^2 over the
// last chunk of points, which is all that a small class needs.
template <bool Few, class T>
WFSL_DEVICE double measure_points(const CenteredClass<T>& own, T scale, const Team& team,
                                  T* squares, double& pairs) {
  constexpr int kProducts = kPointChunk * (kPointChunk + 1) / 2;
  CompensatedSum<double> total;
  for (Index first = 0; first < (Few ? 1 : own.points.rows); first += kPointChunk) {
    T products[kProducts] = {};
    WFSL_FOR_OWN_COLUMNS (d, team, own.points.width) {
      Pack<T> offsets[kPointChunk];
      own.offsets(own.mean(d), first, own.points.rows, d, scale, offsets);
      WFSL_UNROLL
      for (int i = 0; i < kPointChunk * kPointChunk; ++i) {
        const int p = i / kPointChunk, other = i % kPointChunk;
        if (other > p) continue;
        T run = 0;
        WFSL_UNROLL
        for (int k = 0; k < kPack<T>; ++k) run += offsets[p].at[k] * offsets[other].at[k];
        products[p * (p + 1) / 2 + other] += run;
      }
    }
    team.all<Sum>(products);
    pairs = 0;
    WFSL_UNROLL
    for (int i = 0; i < kProducts; ++i) pairs += 2 * double{products[i]} * products[i];
    WFSL_UNROLL
    for (int p = 0; p < kPointChunk; ++p) {
      const T square = products[p * (p + 3) / 2];
      pairs -= double{square} * square;
      total.add(square);
      if (team.rank() == 0 && first + p < own.points.rows) squares[first + p] = square;
    }
  }
  return total.total;
}

// Few promises that no class has more than kPointChunk points, which saves registers. Only then
// may a block hold several teams.
template <bool Few, class T>
WFSL_KERNEL_OF(Few ? 128 : 168)
measure_classes_kernel(WFSL_ARGUMENT BoundProblem<T> problem, ClassWorkspace<T> workspace,
                       TileShape shape, int team_size) {
  Arena arena = shared_arena();
  const ReducerAndTile<T> memory(arena, shape);
  const Team team(memory.reduce, team_size);
  for_each_class(problem.support, problem.episodes, team, [&](Index slot, const Matrix& points) {
    const Index episode = slot / problem.classes(), i = slot % problem.classes();
    const Index width = points.width;
    const CenteredClass<T> own{points, workspace.shifts + slot * width};
    const Matrix origin = problem.support.members(episode, 0), protos = problem.protos[episode];

    enum { kSpread, kDistance, kProto };
    T largest[3] = {};
    WFSL_FOR_OWN_COLUMNS (d, team, width) {
      const MeanPack<T> mean = average<T>(own.points, d, largest[kSpread]);
      store_pack(own.shifts, d, width, mean.shift);
      largest[kDistance] =
          largest_magnitude(mean.offset(load_pack<T>(origin, 0, d), 1), largest[kDistance]);
      largest[kProto] = largest_magnitude(load_pack<T>(protos, i, d), largest[kProto]);
    }
    team.all<Max>(largest);
    const T scale = unit_scale(largest[kSpread]);

    T* excess = workspace.excess + episode * problem.support.total + problem.support.start(i);
    const double size = double(own.points.rows);
    double pairs = 0, variation = 0;
    const double mean_square = measure_points<Few>(own, scale, team, excess, pairs) / size;
    __syncthreads();  // The shifts and squares in global memory are now everyone's to read.
    for (Index p = team.rank(); p < own.points.rows; p += team.size()) {
      const double difference = excess[p] - mean_square;
      variation += difference * difference;
      excess[p] = T(difference);
    }
    variation = team.one<Sum>(variation);

    const Index shots = problem.shots.given() ? problem.shots[episode].integer(i) : own.points.rows;
    if constexpr (!Few) {
      if (shots > 1 && own.points.rows > kPointChunk) {
        pairs = team.one<Sum>(pair_squares(own, scale, memory.tile));
      }
    }
    if (team.rank() == 0 && points.rows > 0) {
      const bool valid = is_finite(largest[kDistance]) && is_finite(largest[kProto]) && shots >= 1;
      workspace.records[slot] = {
          class_spread<T>({own.points.rows, width, mean_square, variation / size,
                           excess[0] + mean_square, pairs / (size * size)},
                          shots),
          scale, greater(largest[kSpread], largest[kDistance]),
          !valid                               ? Verdict::kInvalid
          : largest[kSpread] < kLeastSpread<T> ? Verdict::kVacuous
                                               : Verdict::kSound};
    }
  });
}

inline bool has_few_points(const Support& support) {
  return !support.order && support.count(0) <= kPointChunk;
}

template <class T, class Launcher>
ClassWorkspace<T> measure_classes(Launcher& launcher, const BoundProblem<T>& problem) {
  const auto workspace = in_workspace<ClassWorkspace<T>>(launcher, problem);
  const Support& support = problem.support;
  const Index slots = problem.episodes * support.classes;
  if (has_few_points(support)) {
    const TeamShape teams = TeamShape::for_width<T>(support.width());
    const TileShape unused{};
    launcher.run(measure_classes_kernel<true, T>, ceil_div(slots, teams.teams()), teams.threads,
                 bytes_of<ReducerAndTile<T>>(unused), problem, workspace, unused, teams.size);
    return workspace;
  }
  const Index typical = lesser(ceil_div(support.total, support.classes), support.width());
  const TileShape shape = fit_tile(typical, typical, kThreadRows, 4, 16);
  const int threads = greater(threads_for_width<T>(support.width()), shape.threads());
  launcher.run(measure_classes_kernel<false, T>, slots, threads, bytes_of<ReducerAndTile<T>>(shape),
               problem, workspace, shape, threads);
  return workspace;
}

}  // namespace
}  // namespace wfsl::cuda
