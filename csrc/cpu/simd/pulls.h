// Turns the weights of pairs of a query and a point into the gradients of both, in one pass.
#pragma once

#include "cpu/simd/rows.h"

namespace wfsl::cpu {
namespace {

constexpr int kPullPoints = 5, kPullVectors = kRegisters / 16;
constexpr Index kPullQueries = 128;

// Some columns of a run of queries, and of their gradients.
template <class T>
struct QueryColumns {
  Vector<T> values[kPullQueries][kPullVectors], gradients[kPullQueries][kPullVectors];
};

// Adds U (x - y) to each query's gradient, and gives each point the sum of U (y - x).
template <int P, class T>
WFSL_INLINE void pull_tile(QueryColumns<T>& queries, Index count, const T* weights,
                           Index vector_stride, const Vector<T> (&points)[P][kPullVectors],
                           Vector<T> (&sums)[P][kPullVectors]) {
  constexpr int W = kPullVectors;
  for (Index first = 0; first < count; first += kLanes<T>, weights += vector_stride) {
    const Index lanes = lesser(count - first, Index{kLanes<T>});
    for (Index lane = 0; lane < lanes; ++lane) {
      Vector<T> x[W], gradient[W];
      WFSL_UNROLL
      for (int w = 0; w < W; ++w) {
        x[w] = pinned(queries.values[first + lane][w]);
        gradient[w] = queries.gradients[first + lane][w];
      }
      WFSL_UNROLL
      for (int p = 0; p < P; ++p) {
        const Vector<T> weight = splat(weights[p * kLanes<T> + lane]);
        WFSL_UNROLL
        for (int w = 0; w < W; ++w) {
          const Vector<T> difference = x[w] - points[p][w];
          gradient[w] += weight * difference;
          sums[p][w] = pinned(sums[p][w] - weight * difference);
        }
      }
      WFSL_UNROLL
      for (int w = 0; w < W; ++w) queries.gradients[first + lane][w] = gradient[w];
    }
  }
}

// The columns from `begin` to `end`.
WFSL_INLINE Matrix some_columns(Matrix matrix, Index begin, Index end) {
  matrix.data += begin * matrix.column_stride;
  matrix.width = end - begin;
  return matrix;
}

// One run of queries against one run of points, over the readers' columns.
template <class T>
struct PullBlock {
  Rows<T> queries, points;
  Index query_count, point_count, width;
  T *for_queries, *for_points;
  Index out_stride;
  bool queries_are_new, points_are_new;  // Their gradients hold nothing yet.
  const T* weights;
  Index vector_stride;
  T scale;
};

template <class T>
WFSL_INLINE void add_up_to(T* to, Vector<T> value, Index room, bool is_new) {
  if (room >= kLanes<T>) return store(to, is_new ? value : value + load(to));
  for (Index lane = 0; lane < room; ++lane) to[lane] = value[lane] + (is_new ? 0 : to[lane]);
}

template <class T>
void pull_block(const PullBlock<T> block) {
  constexpr int W = kPullVectors;
  constexpr Index kStep = W * kLanes<T>;
  const Index last_vector = padded<T>(block.width) - kLanes<T>;
  QueryColumns<T> queries;
  for (Index d = 0; d < block.width; d += kStep) {
    // A spare vector repeats the last, and has no room.
    const auto read = [&](const T* row, int w) {
      return load(row + lesser(d + w * kLanes<T>, last_vector)) * block.scale;
    };
    const auto write = [&](T* row, int w, Vector<T> value, bool is_new) {
      const Index column = d + w * kLanes<T>;
      add_up_to(row + column, value * block.scale, block.width - column, is_new);
    };
    for (Index q = 0; q < block.query_count; ++q) {
      WFSL_UNROLL
      for (int w = 0; w < W; ++w) {
        queries.values[q][w] = read(block.queries[q], w);
        queries.gradients[q][w] = Vector<T>{};
      }
    }
    const Index share = ceil_div(block.query_count, ceil_div(block.point_count, kPullPoints));
    for (Index first = 0, fetched = 0; first < block.point_count; first += kPullPoints) {
      for (const Index stop = lesser(fetched + share, block.query_count); fetched < stop;
           ++fetched) {
        for (Index byte = 0; byte < kStep * Index{sizeof(T)}; byte += kCacheLine) {
          prefetch(block.for_queries + fetched * block.out_stride + d, byte);
        }
      }
      with_constant<kPullPoints>(block.point_count - first, [&](auto size) {
        constexpr int P = decltype(size)::value;
        Vector<T> points[P][W], sums[P][W] = {};
        WFSL_UNROLL
        for (int i = 0; i < P * W; ++i) {
          points[i / W][i % W] = read(block.points[first + i / W], i % W);
          prefetch(block.for_points + (first + i / W) * block.out_stride + d + i % W * kLanes<T>);
        }
        pull_tile<P>(queries, block.query_count, block.weights + first * kLanes<T>,
                     block.vector_stride, points, sums);
        for (int i = 0; i < P * W; ++i) {
          write(block.for_points + (first + i / W) * block.out_stride, i % W, sums[i / W][i % W],
                block.points_are_new);
        }
      });
    }
    for (Index q = 0; q < block.query_count; ++q) {
      WFSL_UNROLL
      for (int w = 0; w < W; ++w) {
        write(block.for_queries + q * block.out_stride, w, queries.gradients[q][w],
              block.queries_are_new);
      }
    }
  }
}

// For the table's queries, in the columns from `begin` to `end`.
template <class T>
Findings pull_columns(const Pairs<T>& pairs, const SlopeTable<T>& table, Index begin, Index end) {
  constexpr Index kRun = 25 * kPullPoints;
  const Support& support = pairs.points;
  const Index width = support.width();
  const Matrix embeds = some_columns(pairs.embeds[table.episode], begin, end);
  const Matrix points = some_columns(support.points[table.episode], begin, end);
  RowReader<T> query_reader(kPullQueries, end - begin), point_reader(kRun, end - begin);
  for (Index q = 0; q < table.count; q += kPullQueries) {
    const Index count = lesser(kPullQueries, table.count - q), query = table.first + q;
    const Rows<T> queries = query_reader.read(embeds.slice(query, count));
    for (Index p = 0; p < support.total; p += kRun) {
      const Index size = lesser(kRun, support.total - p);
      pull_block<T>({queries, point_reader.read_points(support, points, p, size), count, size,
                     end - begin,
                     pairs.for_embeds + (table.episode * embeds.rows + query) * width + begin,
                     pairs.for_points + (table.episode * support.total + p) * width + begin, width,
                     p == 0, query == 0, table.slopes + q * table.rows + p * kLanes<T>,
                     table.rows * kLanes<T>, table.scale});
    }
  }
  return 0;
}

// Adds up the table's rows that follow the weights, over its queries.
template <class T>
Findings total_rows(const Pairs<T>& pairs, const SlopeTable<T>& table, Index begin, Index end) {
  using V = Vector<T>;
  const V* rows = reinterpret_cast<const V*>(table.slopes) + pairs.points.total;
  const Index vectors = ceil_div(table.count, kLanes<T>);
  for (Index first = begin; first < end; first += kLanes<T>) {
    V sums[kLanes<T>] = {};
    for (Index v = 0; v < vectors; ++v) {
      WFSL_UNROLL
      for (int i = 0; i < kLanes<T>; ++i)
        sums[i] += rows[v * table.rows + lesser(first + i, end - 1)];
    }
    add_up_to(table.totals + first, lane_sums<T, kLanes<T>>(sums), end - first, table.first == 0);
  }
  return 0;
}

// Each query's gradient times its bound, or 0 where the bound is flat, invalid or not there.
template <class T>
Vector<T> query_factors(const Matrix& grad, Index first, Index count, const Survival<T>& survival,
                        unsigned bad_targets, Verdict verdict) {
  Vector<T> factors{};
  for (Index lane = 0; verdict == Verdict::kSound && lane < lesser<Index>(count, kLanes<T>);
       ++lane) {
    if (bad_targets >> lane & 1 || survival.lanes[lane] == 0) continue;
    factors[lane] = T(survival.lanes[lane] * grad.value<double>(first + lane));
  }
  return factors;
}

}  // namespace
}  // namespace wfsl::cpu
