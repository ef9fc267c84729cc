// Distances from queries to prototypes, with a block for each tile of the result.
#pragma once

#include "cuda/tile.cuh"

namespace wfsl::cuda {
namespace {

// Half the squared distance between the unit vectors, in float64 and at any scale. Few pairs need
// it, so one thread does each.
template <class T>
WFSL_DEVICE T careful_cosine_distance(const Matrix& a, const Matrix& b) {
  const auto norm = [](const Matrix& row) {
    double largest = 0, square = 0;
    WFSL_KEEP_ROLLED
    for (Index d = 0; d < row.width; ++d)
      largest = greater(::fabs(row.value<double>(0, d)), largest);
    const double scale = unit_scale(largest);
    WFSL_KEEP_ROLLED
    for (Index d = 0; d < row.width; ++d) {
      const double x = row.value<double>(0, d) * scale;
      square += x * x;
    }
    return ::sqrt(square) / scale;
  };
  const double a_unit = inverse_norm(norm(a)), b_unit = inverse_norm(norm(b));
  double square = 0;
  WFSL_KEEP_ROLLED
  for (Index d = 0; d < a.width; ++d) {
    square = SquaredDifference::add(square, a.value<double>(0, d) * a_unit,
                                    b.value<double>(0, d) * b_unit);
  }
  return T(a_unit == 0 || b_unit == 0 ? 1 + 0 * square : square / 2);
}

// Some tiles of queries, whose results start at the beginning of `out`.
template <class T>
struct QueryRange {
  Index first_task, tasks, first_slot;
  const T* scales;  // For each episode, or null.
};

template <class Term, int C, class T>
WFSL_TILE_KERNEL distances_kernel(WFSL_ARGUMENT DistancesProblem<T> problem, TileShape shape,
                                  QueryRange<T> range) {
  constexpr bool kCosine = std::is_same_v<Term, Product>;
  Arena arena = shared_arena();
  const PairTile<T> tile(arena, shape);
  const Index class_tiles = ceil_div(problem.classes(), shape.columns());
  WFSL_FOR_EACH_TASK (task, range.tasks * class_tiles) {
    const QueryTask queries(problem, shape.rows(), range.first_task + task / class_tiles);
    const Index first = task % class_tiles * shape.columns();
    const T scale = range.scales ? range.scales[queries.episode] : 1;
    const ScaledRows<T> left{queries.embeds, scale};
    const ScaledRows<T> right{tile_rows(problem.protos[queries.episode], first, shape.columns()),
                              scale};
    tile.template measure<Term, C>(left, right, problem.width(),
                                   kCosine ? shape.rows() + shape.columns() : 0);

    WFSL_KEEP_ROLLED
    for (int i = thread_id(); i < left.count() * right.count(); i += thread_count()) {
      const int r = i / right.count(), c = i % right.count();
      T value = tile.at(r, c);
      if constexpr (kCosine) {
        const T a = tile.squares[r], b = tile.squares[shape.rows() + c];
        value = 1 - value / (Math<T>::sqrt(a) * Math<T>::sqrt(b));
        if (!(is_moderate(a) && is_moderate(b) && value > T(kLeastCosineDistance))) {
          value = careful_cosine_distance<T>(left.matrix.slice(r, 1), right.matrix.slice(c, 1));
        }
      } else if (problem.metric == Metric::kEuclidean) {
        value = Math<T>::sqrt(value);
      }
      problem.out[(queries.slot - range.first_slot + r) * problem.classes() + first + c] = value;
    }
  }
}

template <class Launch>
void with_distances_tile(const Queries& problem, Launch launch) {
  with_tile(problem.queries(), problem.classes(), 16, launch);
}

inline int distances_tile_rows(const Queries& problem) {
  int rows = 0;
  with_distances_tile(problem, [&](TileShape shape, auto) { rows = shape.rows(); });
  return rows;
}

template <class T, class Launcher>
void launch_distances(Launcher& launcher, const DistancesProblem<T>& problem, QueryRange<T> range) {
  with_distances_tile(problem, [&](TileShape shape, auto columns) {
    constexpr int C = decltype(columns)::value;
    auto kernel = distances_kernel<SquaredDifference, C, T>;
    if (problem.metric == Metric::kManhattan) kernel = distances_kernel<AbsoluteDifference, C, T>;
    if (problem.metric == Metric::kCosine) kernel = distances_kernel<Product, C, T>;
    launcher.run(kernel, range.tasks * ceil_div(problem.classes(), shape.columns()),
                 shape.threads(), bytes_of<PairTile<T>>(shape), problem, shape, range);
  });
}

template <class Launcher, class T>
void launch(Launcher& launcher, const DistancesProblem<T>& problem) {
  const Index tasks = QueryTask::count(problem, distances_tile_rows(problem));
  launch_distances<T>(launcher, problem, {0, tasks, 0, nullptr});
}

}  // namespace
}  // namespace wfsl::cuda
