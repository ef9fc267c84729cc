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
    for (Index d = 0; d < row.width; ++d)
      largest = greater(::fabs(row.value<double>(0, d)), largest);
    const double scale = unit_scale(largest);
    for (Index d = 0; d < row.width; ++d) {
      const double x = row.value<double>(0, d) * scale;
      square += x * x;
    }
    return ::sqrt(square) / scale;
  };
  const double a_unit = inverse_norm(norm(a)), b_unit = inverse_norm(norm(b));
  double square = 0;
  for (Index d = 0; d < a.width; ++d) {
    square = SquaredDifference::add(square, a.value<double>(0, d) * a_unit,
                                    b.value<double>(0, d) * b_unit);
  }
  return T(a_unit == 0 || b_unit == 0 ? 1 + 0 * square : square / 2);
}

template <class Term, int C, class T>
WFSL_KERNEL distances_kernel(WFSL_ARGUMENT DistancesProblem<T> problem, TileShape shape) {
  constexpr bool kCosine = std::is_same_v<Term, Product>;
  Arena arena = shared_arena();
  const PairTile<T> tile(arena, shape);
  const Index class_tiles = ceil_div(problem.classes(), shape.columns());
  WFSL_FOR_EACH_TASK (task, QueryTask::count(problem, shape.rows()) * class_tiles) {
    const QueryTask queries(problem, shape.rows(), task / class_tiles);
    const Index first = task % class_tiles * shape.columns();
    const ScaledRows<T> left{queries.embeds, 1};
    const ScaledRows<T> right{tile_rows(problem.protos[queries.episode], first, shape.columns()),
                              1};
    tile.template measure<Term, C>(left, right, problem.width(),
                                   kCosine ? shape.rows() + shape.columns() : 0);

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
      problem.out[(queries.slot + r) * problem.classes() + first + c] = value;
    }
  }
}

template <class Launcher, class T>
void launch(Launcher& launcher, const DistancesProblem<T>& problem) {
  with_tile(problem.queries(), problem.classes(), 16, [&](TileShape shape, auto columns) {
    constexpr int C = decltype(columns)::value;
    auto kernel = distances_kernel<SquaredDifference, C, T>;
    if (problem.metric == Metric::kManhattan) kernel = distances_kernel<AbsoluteDifference, C, T>;
    if (problem.metric == Metric::kCosine) kernel = distances_kernel<Product, C, T>;
    const Index class_tiles = ceil_div(problem.classes(), shape.columns());
    launcher.run(kernel, QueryTask::count(problem, shape.rows()) * class_tiles, shape.threads(),
                 bytes_of<PairTile<T>>(shape), problem, shape);
  });
}

}  // namespace
}  // namespace wfsl::cuda
