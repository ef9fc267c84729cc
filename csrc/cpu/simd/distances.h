// Distances from queries to prototypes.
#pragma once

#include "cpu/simd/products.h"

namespace wfsl::cpu {
namespace {

// The same sum, through a multiply-add by a 1 that the compiler cannot see. That leaves the adders
// to the subtractions, on processors that have both kinds of unit.
struct FusedAbsoluteDifference : AbsoluteDifference {
#ifdef __FMA__
  template <class V>
  static WFSL_INLINE V add(V sum, V a, V b) {
    return sum + Math<V>::abs(a - b) * pinned(V{} + 1);
  }
#endif
};

// Half the squared distance between the unit vectors, in float64 and at any scale.
template <class T>
T careful_cosine_distance(const T* a, const T* b, double a_norm, double b_norm, Index width) {
  if (a_norm == 0 || b_norm == 0) return T(1 + 0 * (a_norm + b_norm));
  const double a_unit = 1 / a_norm, b_unit = 1 / b_norm;
  return T(0.5 * sum_over<double>(width, [&](Index d) {
             using Narrow = Vector<T, kLanes<double>>;
             Narrow x, y;
             memcpy(&x, a + d, sizeof x);
             memcpy(&y, b + d, sizeof y);
             const Vector<double> difference = __builtin_convertvector(x, Vector<double>) * a_unit -
                                               __builtin_convertvector(y, Vector<double>) * b_unit;
             return difference * difference;
           }));
}

// NaN for a row whose products cannot be trusted, which sends its pairs the careful way.
template <class T>
void inverse_norms(Rows<T> rows, Index count, Index width, T* out) {
  for (Index r = 0; r < count; r += kLanes<T>) {
    const Vector<T> squares = squared_norms(rows + r, count - r, width);
    store(out + r, is_moderate(squares) ? 1 / Math<Vector<T>>::sqrt(squares) : splat(T(NAN)));
  }
}

// Turns a block of products into cosine distances.
template <class T>
void finish_cosines(Rows<T> rows, Index count, Rows<T> columns, const T* column_units,
                    Index classes, Index width, T* out) {
  T units[kMostRows + kLanes<T>];
  inverse_norms(rows, count, width, units);
  int doubtful = 0;
  for (Index r = 0; r < count; ++r) {
    T* __restrict values = out + r * classes;
    for (Index i = 0; i < classes; ++i) values[i] = 1 - values[i] * units[r] * column_units[i];
  }
  for (Index i = 0; i < count * classes; ++i) doubtful |= !(out[i] > T(kLeastCosineDistance));
  for (Index r = 0; doubtful && r < count; ++r, out += classes) {
    for (Index i = 0; i < classes; ++i) {
      if (out[i] > T(kLeastCosineDistance)) continue;
      out[i] = careful_cosine_distance(rows[r], columns[i], norm(rows[r], width),
                                       norm(columns[i], width), width);
    }
  }
}

template <class T>
void take_roots(T* values, Index count) {
  for (Index i = 0; i < count; ++i) values[i] = Math<T>::sqrt(values[i]);
}

constexpr Index kMostQueriesAlone = 3;

template <class T>
void distances_by_product(const DistancesProblem<T>& problem, Index begin, Index end) {
  const Index classes = problem.classes();
  const Index block = rows_that_fit<T>(kOuterCacheBytes, problem.width(), 10);
  RowReader<T> embeds(block, problem.width()), protos(classes, problem.width());
  ProductDistances<T> table(block, classes, problem.width());

  const auto finish = [&](Index r, T* values) {
    table.mend_with_nearest(r, values);
    if (problem.metric == Metric::kEuclidean) take_roots(values, classes);
  };

  for_each_episode(begin, end, problem.queries(), [&](Index episode, Index first, Index last) {
    const Rows<T> columns = protos.read(problem.protos[episode]);
    const bool is_few = last - first <= kMostQueriesAlone;
    const Index step = is_few ? 1 : block;
    table.center_on(columns, classes);
    if (!is_few) table.set_columns(columns, classes);
    for (Index q = first; q < last; q += step) {
      const Index count = lesser(step, last - q);
      const Rows<T> rows = embeds.read(problem.embeds[episode].slice(q, count));
      T* out = problem.out + (episode * problem.queries() + q) * classes;
      if (is_few) {
        table.estimate_alone(rows, columns, classes, out);
      } else {
        table.set_rows(rows, count);
        table.estimate(out, classes, classes);
      }
      for (Index r = 0; r < count; ++r) finish(r, out + r * classes);
    }
  });
}

// The only query, against the classes from `begin` to `end`.
template <class T>
Findings measure_lone_query(const DistancesProblem<T>& problem, Index begin, Index end) {
  RowReader<T> embeds(1, problem.width()), protos(problem.classes(), problem.width());
  ProductDistances<T> table(1, end - begin, problem.width());
  const Rows<T> columns = protos.read(problem.protos[0]);
  table.center_on(columns, problem.classes());
  table.estimate_alone(embeds.read(problem.embeds[0]), columns + begin, end - begin,
                       problem.out + begin);
  table.mend(0, problem.out + begin);
  return 0;
}

template <class T>
void finish_lone_query(const DistancesProblem<T>& problem) {
  const Index classes = problem.classes();
  RowReader<T> embeds(1, problem.width()), protos(classes, problem.width());
  ProductDistances<T>(0, 0, problem.width())
      .settle_nearest(embeds.read(problem.embeds[0]), protos.read(problem.protos[0]), classes,
                      problem.out);
  if (problem.metric == Metric::kEuclidean) take_roots(problem.out, classes);
}

template <class T>
Findings measure_queries(const DistancesProblem<T>& problem, Index begin, Index end) {
  const Metric metric = problem.metric;
  const bool cosine = metric == Metric::kCosine;
  if (is_by_product(problem)) {
    distances_by_product(problem, begin, end);
    return 0;
  }
  const Index classes = problem.classes(), width = padded<T>(problem.width());
  const Index block = rows_that_fit<T>(kOuterCacheBytes, width, kLanes<T>);
  RowReader<T> embeds(block, problem.width()), protos(classes, problem.width());
  const Buffer<T> proto_units(cosine ? padded<T>(classes) : 0);
  const auto measure = cosine                         ? pairwise<Product, T>
                       : metric == Metric::kManhattan ? pairwise<FusedAbsoluteDifference, T>
                                                      : pairwise<SquaredDifference, T>;

  for_each_episode(begin, end, problem.queries(), [&](Index episode, Index first, Index last) {
    const Rows<T> columns = protos.read(problem.protos[episode]);
    if (cosine) inverse_norms<T>(columns, classes, width, proto_units);
    for (Index q = first; q < last; q += block) {
      const Index count = lesser(block, last - q);
      const Rows<T> rows = embeds.read(problem.embeds[episode].slice(q, count));
      T* out = problem.out + (episode * problem.queries() + q) * classes;
      measure(rows, count, columns, classes, width, {out, classes, 1});
      if (cosine) finish_cosines<T>(rows, count, columns, proto_units, classes, width, out);
      if (metric == Metric::kEuclidean) take_roots(out, count * classes);
    }
  });
  return 0;
}

template <class T>
constexpr Kernel<DistancesProblem<T>> distances = {measure_queries<T>, measure_lone_query<T>,
                                                   finish_lone_query<T>};

}  // namespace
}  // namespace wfsl::cpu
