// The first kernel of the sound bound: what it needs of each class, with a block for each.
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
  static constexpr int kLoadsInFlight = 1;

  const CenteredClass<T>& own;
  T scale;
  bool transposed;
  Index first;
  int rows;

  WFSL_DEVICE int count() const { return rows; }
  WFSL_DEVICE Pack<T> finish(const Pack<T>& pack) const { return pack; }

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
  const auto side = [&](Index first, int most) {
    return OffsetRows<T>{own, scale, transposed, first, int(lesser<Index>(most, size - first))};
  };
  double total = 0;
  for (Index top = 0; top < size; top += tile.shape.rows()) {
    const OffsetRows<T> left = side(top, tile.shape.rows());
    for (Index start = 0; start < top + left.rows; start += tile.shape.columns()) {
      const OffsetRows<T> right = side(start, tile.shape.columns());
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
template <class T>
WFSL_DEVICE double measure_points(const CenteredClass<T>& own, T scale, const BlockReducer& reduce,
                                  T* squares, double& pairs) {
  constexpr int kProducts = kPointChunk * (kPointChunk + 1) / 2;
  CompensatedSum<double> total;
  for (Index first = 0; first < own.points.rows; first += kPointChunk) {
    T products[kProducts] = {};
    WFSL_FOR_OWN_COLUMNS (d, own.points.width) {
      Pack<T> offsets[kPointChunk];
      own.offsets(own.mean(d), first, d, scale, offsets);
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
    reduce.all<Sum>(products);
    pairs = 0;
    WFSL_UNROLL
    for (int i = 0; i < kProducts; ++i) pairs += 2 * double{products[i]} * products[i];
    WFSL_UNROLL
    for (int p = 0; p < kPointChunk; ++p) {
      const T square = products[p * (p + 3) / 2];
      pairs -= double{square} * square;
      total.add(square);
      if (thread_id() == 0 && first + p < own.points.rows) squares[first + p] = square;
    }
  }
  return total.total;
}

// Few promises that no class has more than kPointChunk points, which saves registers.
template <bool Few, class T>
WFSL_KERNEL measure_classes_kernel(WFSL_ARGUMENT BoundProblem<T> problem,
                                   ClassWorkspace<T> workspace, TileShape shape) {
  Arena arena = shared_arena();
  const ReducerAndTile<T> memory(arena, shape);
  const Index classes = problem.classes(), width = problem.width();
  WFSL_FOR_EACH_TASK (slot, problem.episodes * classes) {
    const Index episode = slot / classes, i = slot % classes;
    const CenteredClass<T> own{problem.support.members(episode, i),
                               workspace.shifts + slot * width};
    const Matrix origin = problem.support.members(episode, 0), protos = problem.protos[episode];

    enum { kSpread, kDistance, kProto };
    T largest[3] = {};
    WFSL_FOR_OWN_COLUMNS (d, width) {
      const MeanPack<T> mean = average<T>(own.points, d, largest[kSpread]);
      store_pack(own.shifts, d, width, mean.shift);
      largest[kDistance] =
          largest_magnitude(mean.offset(load_pack<T>(origin, 0, d), 1), largest[kDistance]);
      largest[kProto] = largest_magnitude(load_pack<T>(protos, i, d), largest[kProto]);
    }
    memory.reduce.template all<Max>(largest);
    const T scale = unit_scale(largest[kSpread]);

    T* excess = workspace.excess + episode * problem.support.total + problem.support.start(i);
    const double size = double(own.points.rows);
    double pairs = 0, variation = 0;
    const double mean_square = measure_points(own, scale, memory.reduce, excess, pairs) / size;
    __syncthreads();  // The shifts and squares in global memory are now everyone's to read.
    for (Index p = thread_id(); p < own.points.rows; p += thread_count()) {
      const double difference = excess[p] - mean_square;
      variation += difference * difference;
      excess[p] = T(difference);
    }
    variation = memory.reduce.template one<Sum>(variation);

    const Index shots = problem.shots.given() ? problem.shots[episode].integer(i) : own.points.rows;
    if constexpr (!Few) {
      if (shots > 1 && own.points.rows > kPointChunk) {
        pairs = memory.reduce.template one<Sum>(pair_squares(own, scale, memory.tile));
      }
    }
    if (thread_id() == 0) {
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
  }
}

template <class T, class Launcher>
ClassWorkspace<T> measure_classes(Launcher& launcher, const BoundProblem<T>& problem) {
  const auto workspace = in_workspace<ClassWorkspace<T>>(launcher, problem);
  const Support& support = problem.support;
  const bool few = !support.order && support.count(0) <= kPointChunk;
  const Index typical = lesser(ceil_div(support.total, support.classes), support.width());
  const TileShape shape = few ? TileShape{1, 1, 1} : fit_tile(typical, typical, 4, 16);
  auto kernel = measure_classes_kernel<false, T>;
  if (few) kernel = measure_classes_kernel<true, T>;
  launcher.run(kernel, problem.episodes * support.classes,
               greater(threads_for_width<T>(support.width()), shape.threads()),
               bytes_of<ReducerAndTile<T>>(shape), problem, workspace, shape);
  return workspace;
}

}  // namespace
}  // namespace wfsl::cuda
