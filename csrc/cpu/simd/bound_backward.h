// The gradient of the sound bound from a class's points. It projects the queries again.
#pragma once

#include "core/bound_slopes.h"
#include "cpu/simd/bound.h"
#include "cpu/simd/pulls.h"

namespace wfsl::cpu {
namespace {

// Turns the projections of a vector of queries into its rows of the SlopeTable: a weight for each
// point, a stretch for each point, and the slope of each class's `cross`.
template <class T>
void weigh_vector(const BoundBackwardProblem<T>& problem, const ClassTable<T>& classes,
                  const QueryGroup<T>& group, Index v, Index first, const OwnClasses<T>& own,
                  RivalSlopes<Vector<T>>* rivals, Vector<T>* rows) {
  using V = Vector<T>;
  const Support& support = problem.support;
  const OwnMoments<T> mine = group.moments_of(own, v);
  Survival<T> survival;
  RivalSlopes<V> of_rivals;
  for (Index i = 0; i < support.classes; ++i) {
    const auto rival = sloped_rival(group.moments_of(i, v), mine.moments, mine.quadratic, mine.tie);
    survival.survive(own.unless_own(i, rival.chance));
    of_rivals.add(rivals[i] = rival.slopes.where(~own.is(i)));
  }
  const V factor = query_factors(problem.grad[classes.episode], first, problem.queries() - first,
                                 survival, own.out_of_range, classes.verdict);
  const auto is_flat = factor == 0;
  for (Index i = 0; i < support.classes; ++i) {
    const auto slopes = ClassSlopes<V>::of(own.is(i), rivals[i], of_rivals, factor);
    SlopesByPoint<V> by_point(slopes, group.projections(i, v), classes.spreads[i]);
    for (Index p = support.start(i), end = support.start(i + 1); p < end; ++p) {
      const PointSlopes<V> point = by_point.next(rows[p], classes.excess[p]);
      rows[p] = is_flat ? V{} : point.weight;
      rows[support.total + p] = is_flat ? V{} : point.stretch;
    }
    rows[2 * support.total + i] = is_flat ? V{} : slopes.cross();
  }
}

template <class T>
Findings weigh_queries(const BoundBackwardProblem<T>& problem, const ClassTable<T>& classes,
                       const SlopeTable<T>& table, Index begin, Index end) {
  QueryGroup<T> group(problem, classes);
  const Buffer<RivalSlopes<Vector<T>>> rivals(problem.classes());
  const Matrix embeds = problem.embeds[table.episode], targets = problem.targets[table.episode];
  for (Index q = begin; q < end; q += group.capacity()) {
    Vector<T>* rows = reinterpret_cast<Vector<T>*>(table.slopes + q * table.rows);
    const Index first = table.first + q, count = lesser(group.capacity(), end - q);
    group.measure(embeds, first, count, {rows, table.rows});
    for (Index v = 0; v * kLanes<T> < count; ++v) {
      const Index query = first + v * kLanes<T>;
      weigh_vector<T>(problem, classes, group, v, query,
                      group.find_own(embeds, targets, v, query, first + count), rivals,
                      rows + v * table.rows);
    }
  }
  return 0;
}

// Adds the sum over c of factors(r, c) * rows[c] to row r of `out`, which need not be padded.
template <class T>
__attribute__((noinline)) void add_combinations(Table<const T> factors, Index count, Rows<T> rows,
                                                Index terms, Index width, T scale, Table<T> out) {
  constexpr int kRows = 5;
  for (Index first = 0; first < count; first += kRows) {
    const T* of_row[kRows];
    for (int r = 0; r < kRows; ++r) of_row[r] = &factors.at(lesser(first + r, count - 1), 0);
    for (Index d = 0; d < width; d += kLanes<T>) {
      Vector<T> sums[kRows] = {};
      for (Index c = 0; c < terms; ++c) {
        const Vector<T> term = load(rows[c] + d);
        WFSL_UNROLL
        for (int r = 0; r < kRows; ++r) sums[r] += of_row[r][c * factors.column_stride] * term;
      }
      WFSL_UNROLL
      for (int r = 0; r < kRows; ++r) {
        if (first + r < count) add_up_to(&out.at(first + r, d), sums[r] * scale, width - d, false);
      }
    }
  }
}

// What a class's points gain from their own offsets, through the smaller of two matrices.
template <class T>
class OffsetTerms {
  static constexpr Index kBlock = 20;

 public:
  // `offsets` has a row for each point, and `out` is their gradients.
  OffsetTerms(Rows<T> offsets, Index points, Index width, const T* stretches, T pairs, T scale,
              Table<T> out)
      : offsets_(offsets),
        points_(points),
        width_(width),
        stretches_(stretches),
        pairs_(pairs),
        scale_(scale),
        out_(out) {}

  void add_by_gram() const {
    T factors[kBlock * kBlock];
    const T per_point = 1 / T(points_);
    for (Index first = 0; first < points_; first += kBlock) {
      const Index count = lesser(kBlock, points_ - first);
      for (Index start = 0; start < points_; start += kBlock) {
        const Index terms = lesser(kBlock, points_ - start);
        pairwise<Product, T>(offsets_ + first, count, offsets_ + start, terms, padded<T>(width_),
                             {factors, kBlock, 1});
        for (Index r = 0; r < count; ++r) {
          T* row = factors + r * kBlock;
          for (Index c = 0; c < terms; ++c)
            row[c] = row[c] * pairs_ - stretches_[start + c] * per_point;
          if (start == first) row[r] += stretches_[first + r];
        }
        add_combinations<T>({factors, kBlock, 1}, count, offsets_ + start, terms, width_, scale_,
                            out_.from(first, 0));
      }
    }
  }

  // The offsets must lie `stride` apart.
  void add_by_scatter(Index stride) const {
    constexpr Index kRun = 64;
    const Buffer<T> scatter(width_ + 1, stride);
    const Buffer<const T*> scatter_rows(width_);
    memset(scatter, 0, size_t((width_ + 1) * stride) * sizeof(T));
    for (Index d = 0; d < width_; ++d) scatter_rows[d] = scatter + d * stride;
    T* mean = scatter + width_ * stride;
    for (Index first = 0; first < points_; first += kRun) {
      const Index terms = lesser(kRun, points_ - first);
      add_combinations<T>({offsets_[first], 1, stride}, width_, offsets_ + first, terms, width_,
                          pairs_, {scatter, stride, 1});
      add_combinations<T>({stretches_ + first, 0, 1}, 1, offsets_ + first, terms, width_,
                          1 / T(points_), {mean, 0, 1});
    }
    add_combinations<T>({offsets_[0], stride, 1}, points_, scatter_rows, width_, width_, scale_,
                        out_);
    for (Index p = 0; p < points_; ++p) {
      for (Index d = 0; d < width_; d += kLanes<T>) {
        const Vector<T> term = stretches_[p] * load(offsets_[p] + d) - load(mean + d);
        add_up_to(&out_.at(p, d), term * scale_, width_ - d, false);
      }
    }
  }

 private:
  Rows<T> offsets_;
  Index points_, width_;
  const T* stretches_;
  T pairs_, scale_;
  Table<T> out_;
};

template <class T>
Findings finish_classes(const BoundBackwardProblem<T>& problem, const ClassTable<T>& classes,
                        const SlopeTable<T>& table, Index begin, Index end) {
  const Support& support = problem.support;
  const Index width = problem.width();
  Index most = 0;
  for (Index i = begin; i < end; ++i) most = greater(support.count(i), most);
  RowReader<T> reader(1, width);
  const Buffer<T> spare(classes.offsets ? 0 : most, classes.stride);
  const Buffer<const T*> rows(most);
  for (Index i = begin; i < end; ++i) {
    const Index start = support.start(i), points = support.count(i);
    T* offsets = classes.offsets ? classes.offsets + start * classes.stride : spare;
    if (!classes.offsets)
      write_offsets(classes, i, support.members(table.episode, i), reader, offsets);
    for (Index p = 0; p < points; ++p) rows[p] = offsets + p * classes.stride;
    const OffsetTerms<T> terms(
        rows, points, width, table.totals + start,
        pair_factor(table.totals[support.total + i], classes.spreads[i]), classes.scale,
        {problem.for_points + (table.episode * support.total + start) * width, width, 1});
    if (points > greater(width, Index{64})) {
      terms.add_by_scatter(classes.stride);
    } else {
      terms.add_by_gram();
    }
  }
  return 0;
}

template <class T>
constexpr Kernel<BoundBackwardProblem<T>> bound_backward = {
    {pull_columns<T>, total_rows<T>}, weigh_queries<T>, finish_classes<T>};

}  // namespace
}  // namespace wfsl::cpu
