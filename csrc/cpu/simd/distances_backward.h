// The gradient of the distances, for one of their two sides.
#pragma once

#include "cpu/simd/pairwise.h"

namespace wfsl::cpu {
namespace {

// One side of a distance: its rows, or for the cosine their directions and norms.
template <class T>
class MetricRows {
 public:
  MetricRows(Metric metric, Index capacity, Index width)
      : cosine_(metric == Metric::kCosine), reader_(capacity, width), norms_(cosine_ * capacity) {}

  Rows<T> read(const Matrix& matrix) {
    return cosine_ ? reader_.read_directions(matrix, norms_) : reader_.read(matrix);
  }

  T norm(Index r) const { return norms_[r]; }

 private:
  bool cosine_;
  RowReader<T> reader_;
  Buffer<T> norms_;
};

constexpr int kSlopeRows = kRegisters / 16 * 3, kSlopeVectors = 2;
constexpr Index kSlopeRun = 64;

// Adds the sum over c of weights(r, c) * slope(a[r], b[c]) to out[r], at W vectors from `d` on.
template <class Term, int R, int W, class T>
WFSL_INLINE void slope_tile(Rows<T> a, Rows<T> b, Index columns, const T* weights, Index d,
                            Table<T> out, bool is_first) {
  Vector<T> sums[R][W] = {}, left[R][W];
  WFSL_UNROLL
  for (int i = 0; i < R * W; ++i)
    left[i / W][i % W] = pinned(load(a[i / W] + d + i % W * kLanes<T>));
  WFSL_UNROLL
  for (int r = 0; r < R; ++r) {  // The rows a few tiles on, where they follow in memory.
    prefetch(a[r] + d, 2 * R * out.row_stride * Index{sizeof(T)});
    prefetch(&out.at(r, d), 2 * R * out.row_stride * Index{sizeof(T)});
  }
  for (Index c = 0; c < columns; ++c) {
    Vector<T> right[W];
    WFSL_UNROLL
    for (int w = 0; w < W; ++w) right[w] = pinned(load(b[c] + d + w * kLanes<T>));
    WFSL_UNROLL
    for (int r = 0; r < R; ++r) {
      const Vector<T> weight = splat(weights[r * kSlopeRun + c]);
      WFSL_UNROLL
      for (int w = 0; w < W; ++w) sums[r][w] += weight * Term::slope(left[r][w], right[w]);
    }
  }
  WFSL_UNROLL
  for (int i = 0; i < R * W; ++i) {
    T* to = &out.at(i / W, d + i % W * kLanes<T>);
    store(to, is_first ? sums[i / W][i % W] : sums[i / W][i % W] + load(to));
  }
}

template <class Term, class T>
void add_slopes(Rows<T> a, Index rows, Rows<T> b, Index columns, const T* weights, Index width,
                Table<T> out, bool is_first, Prefetcher ahead) {
  constexpr Index kStep = kSlopeVectors * kLanes<T>;
  for (Index r = 0; r < rows; r += kSlopeRows) {
    with_constant<kSlopeRows>(rows - r, [&](auto size) {
      constexpr int R = decltype(size)::value;
      const T* row_weights = weights + r * kSlopeRun;
      Index d = 0;
      for (; d + kStep <= width; d += kStep) {
        ahead.step();
        slope_tile<Term, R, kSlopeVectors>(a + r, b, columns, row_weights, d, out.from(r, 0),
                                           is_first);
      }
      for (; d < width; d += kLanes<T>) {
        slope_tile<Term, R, 1>(a + r, b, columns, row_weights, d, out.from(r, 0), is_first);
      }
    });
  }
}

// Carries a gradient for a row's direction back to the row.
template <class T>
void through_direction(T* grad, const T* direction, T norm, Index width) {
  const T along =
      T(sum_over<T>(width, [&](Index d) { return load(grad + d) * load(direction + d); }));
  const T factor = inverse_norm(norm);
  for (Index d = 0; d < width; d += kLanes<T>) {
    store(grad + d, (load(grad + d) - along * load(direction + d)) * factor);
  }
}

template <class T>
void read_weights(Metric metric, const Matrix& grad, const Matrix& distances, Index first,
                  Index count, T* weights) {
  const auto columns = [&](Matrix matrix) {
    matrix.data += first * matrix.column_stride;
    matrix.width = count;
    return matrix;
  };
  T values[kSlopeRun] = {};
  for (Index r = 0; r < grad.rows; ++r, weights += kSlopeRun) {
    convert_row(columns(grad), r, T(1), weights);
    if (metric == Metric::kEuclidean) convert_row(columns(distances), r, T(1), values);
    for (Index c = 0; c < count; c += kLanes<T>) {
      store(weights + c, slope_weight(metric, load(weights + c), load(values + c)));
    }
  }
}

template <class T>
Findings distances_backward(const DistancesBackwardProblem<T>& problem, Index begin, Index end) {
  const Metric metric = problem.metric;
  const Index width = padded<T>(problem.width()), classes = problem.classes();
  const Index block = rows_that_fit<T>(kOuterCacheBytes / 2, width, kSlopeRows);
  const Index run = lesser(kSlopeRun, rows_that_fit<T>(kOuterCacheBytes / 2, width, 8));
  MetricRows<T> embeds(metric, block, problem.width()), protos(metric, run, problem.width());
  const bool direct = width == problem.width();
  const Buffer<T> weights(block, kSlopeRun), staging(direct ? 0 : block, width);
  const auto add = metric == Metric::kManhattan ? add_slopes<AbsoluteDifference, T>
                                                : add_slopes<SquaredDifference, T>;

  for_each_episode(begin, end, problem.queries(), [&](Index episode, Index first, Index last) {
    for (Index q = first; q < last; q += block) {
      const Index count = lesser(block, last - q);
      const Rows<T> rows = embeds.read(problem.embeds[episode].slice(q, count));
      T* out = problem.out + (episode * problem.queries() + q) * problem.width();
      T* sums = direct ? out : staging;
      Index c = 0;
      do {  // Runs once with no classes too, to write the zeros.
        const Index columns = lesser(run, classes - c);
        if (columns > 0)
          read_weights<T>(metric, problem.grad[episode].slice(q, count),
                          problem.distances[episode].slice(q, count), c, columns, weights);
        const Matrix others = problem.protos[episode];
        const Index tiles =
            ceil_div(count, kSlopeRows) * ceil_div(width, kSlopeVectors * kLanes<T>);
        add(rows, count, protos.read(others.slice(c, columns)), columns, weights, width,
            {sums, width, 1}, c == 0, Prefetcher(others, c + columns, columns, tiles));
        c += columns;
      } while (c < classes);
      for (Index r = 0; r < count; ++r, sums += width, out += problem.width()) {
        if (metric == Metric::kCosine) through_direction(sums, rows[r], embeds.norm(r), width);
        if (!direct) memcpy(out, sums, size_t(problem.width()) * sizeof(T));
      }
    }
  });
  return 0;
}

}  // namespace
}  // namespace wfsl::cpu
