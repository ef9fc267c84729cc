// The last stage of the sound bound: project queries on every offset, and take the product.
#pragma once

#include "cpu/simd/bound_classes.h"
#include "cpu/simd/own_classes.h"
#include "cpu/simd/panel_projections.h"
#include "cpu/simd/row_projections.h"

namespace wfsl::cpu {
namespace {

// What every rival of a vector of queries is set against.
template <class T>
struct OwnMoments {
  Moments<Vector<T>> moments;
  Vector<T> quadratic, tie;
};

// A group of queries that passes over the classes together.
template <class T>
class QueryGroup {
  using V = Vector<T>;
  static constexpr Index kPanel = kPanelVectors<T> * kLanes<T>;

 public:
  QueryGroup(const BoundProblem<T>& problem, const ClassTable<T>& table)
      : problem_(problem),
        table_(table),
        reader_(kLanes<T>, problem.width()),
        // Offsets that are not kept are formed once a group, so there a large group pays.
        capacity_(rows_that_fit<T>(table.offsets ? kInnerCacheBytes / 2 : kOuterCacheBytes,
                                   reader_.width(), by_row() ? kLanes<T> : kPanel)),
        vectors_(capacity_ / kLanes<T>),
        row_reader_(by_row() ? capacity_ : 0, problem.width()),
        panels_(by_row() ? 0 : vectors_, reader_.width()),
        query_squares_(vectors_),
        own_classes_(vectors_),
        sums_(problem.classes(), vectors_),
        totals_(vectors_),
        offsets_(table.offsets ? 0 : kChunkPoints, table.stride) {}

  Index capacity() const { return capacity_; }

  // Of vector v of the last queries that were measured.
  V square(Index i, Index v) const { return sums(i, v).square; }
  V query_square(Index v) const { return query_squares_[v]; }
  Vector<Bits<T>> own_classes(Index v) const { return own_classes_[v]; }

  const Projections<V>& projections(Index i, Index v) const { return sums(i, v).projections; }

  // Takes `count` rows of `embeds` from `first` on. `targets` and `out` have an entry for each row.
  Findings bound(const Matrix& embeds, const Matrix& targets, Index first, Index count, T* out,
                 KeptProjections<T> kept = {}) {
    measure(embeds, first, count, kept);
    Findings findings = 0;
    for (Index v = 0; v * kLanes<T> < count; ++v) {
      const Index q = first + v * kLanes<T>;
      const OwnClasses<T> own = find_own(embeds, targets, v, q, first + count);
      own_classes_[v] = own.index;
      findings |= own.write_bounds(outlast_rivals(v, own), table_.verdict, query_squares_[v],
                                   vector_of(embeds, q, first + count), out + q);
    }
    return findings;
  }

  // The first half of `bound`, which projects the queries on every class.
  void measure(const Matrix& embeds, Index first, Index count, KeptProjections<T> kept) {
    const Index runs = problem_.classes() * (by_row() ? read_rows(embeds.slice(first, count))
                                                      : pack_panels(embeds.slice(first, count)));
    Upcoming ahead{{embeds, first + count, capacity_, runs}, next_support(first, count, runs)};
    for (Index i = 0; i < problem_.classes(); ++i) project(i, count, ahead, kept);
  }

  // Vector v holds the rows from `first` on, and none from `end` on.
  OwnClasses<T> find_own(const Matrix& embeds, const Matrix& targets, Index v, Index first,
                         Index end) const {
    const Matrix queries = vector_of(embeds, first, end);
    if (!targets.data) return {nearest(v, queries)};
    return OwnClasses<T>::from_targets(targets, first, queries.rows, problem_.classes());
  }

  WFSL_INLINE Moments<V> moments_of(Index i, Index v) const {
    return moments(sums(i, v).square, sums(i, v).projections, table_.spreads[i]);
  }

  WFSL_INLINE OwnMoments<T> moments_of(const OwnClasses<T>& own, Index v) const {
    const auto spread = [&](T ClassSpread<T>::* field) {
      return from_lanes<T>([&](int lane) { return table_.spreads[own.index[lane]].*field; });
    };
    const auto projected = [&](V Projections<V>::* field) {
      return from_lanes<T>(
          [&](int lane) { return (sums(own.index[lane], v).projections.*field)[lane]; });
    };
    using Spread = ClassSpread<T>;
    using Sums = Projections<V>;
    const V own_quadratic = spread(&Spread::quadratic);
    const Moments<V> found = moments(
        from_lanes<T>([&](int lane) { return sums(own.index[lane], v).square[lane]; }),
        Sums{projected(&Sums::squares), projected(&Sums::deviations), projected(&Sums::highest),
             projected(&Sums::lowest)},
        ClassSpread<V>{spread(&Spread::weight), spread(&Spread::per_shot), spread(&Spread::drift),
                       own_quadratic, spread(&Spread::cross), spread(&Spread::blur),
                       spread(&Spread::rounding), spread(&Spread::outlier)});
    return {found, own_quadratic, tie_level<V>(query_squares_[v])};
  }

 private:
  static Matrix vector_of(const Matrix& embeds, Index first, Index end) {
    return embeds.slice(first, lesser(end - first, Index{kLanes<T>}));
  }

  WFSL_INLINE bool by_row() const { return projects_by_row(problem_.support); }
  V* panel(Index v) const { return panels_ + (v - v % kPanelVectors<T>)*reader_.width(); }
  ClassSums<T>& sums(Index i, Index v) const { return sums_[i * vectors_ + v]; }

  // These two give the number of runs that a chunk will take.
  Index read_rows(const Matrix& queries) {
    rows_ = row_reader_.read(queries, table_.scale);
    return ceil_div(queries.rows, kLanes<T>);
  }

  Index pack_panels(const Matrix& queries) {
    for (Index v = 0; v * kLanes<T> < queries.rows; ++v) {
      const Matrix some = vector_of(queries, v * kLanes<T>, queries.rows);
      query_squares_[v] = pack_queries(reader_.read(some), some.rows, reader_.width(), table_.scale,
                                       panel(v) + v % kPanelVectors<T>);
    }
    return ceil_div(queries.rows, kPanel) * ceil_div(queries.width, kSumRun);
  }

  // These queries' share of the next episode's points, if the cache can hold them.
  Prefetcher next_support(Index first, Index count, Index runs) const {
    const Index next = lesser(table_.episode + 1, problem_.episodes - 1);
    const Matrix points = problem_.support.points[next];
    const bool pays = points.data != problem_.support.points[table_.episode].data &&
                      problem_.support.total * points.row_stride <= kOuterCacheBytes;
    const Index rows = pays ? problem_.support.total : 0, queries = problem_.queries();
    return {points, rows * first / queries, ceil_div(rows * count, queries), runs};
  }

  void project(Index i, Index queries, Upcoming& ahead, KeptProjections<T> kept) {
    const Index start = problem_.support.start(i), members = problem_.support.count(i);
    const bool implies_last = members > 1 && members <= kMostPointsToImply;
    const Index size = members - implies_last, stride = table_.stride;
    const Index vectors = ceil_div(queries, kLanes<T>);
    for (Index p = 0; p < size; p += kChunkPoints) {
      const Index count = lesser(size - p, Index{kChunkPoints});
      if (!table_.offsets) {
        const Matrix points = problem_.support.members(table_.episode, i).slice(p, count);
        write_offsets<T>(table_, i, points, reader_, offsets_);
      }
      const OffsetChunk<T> chunk{table_.high + i * stride,
                                 table_.low + i * stride,
                                 table_.offsets ? table_.offsets + (start + p) * stride : offsets_,
                                 table_.excess + start + p,
                                 stride,
                                 problem_.width(),
                                 count,
                                 p == 0,
                                 table_.needs_low[i],
                                 implies_last};
      for (Index v = 0; by_row() && v < vectors; ++v) {
        const QueryRows<T> rows{rows_ + v * kLanes<T>,
                                lesser<Index>(queries - v * kLanes<T>, kLanes<T>),
                                start + p == 0 ? query_squares_ + v : nullptr};
        project_rows(rows, chunk, ahead, sums(i, v), kept.from(v, start + p).rows);
      }
      for (Index v = 0; !by_row() && v < vectors; v += kPanelVectors<T>) {
        kProjectors<T>.of(lesser<Index>(vectors - v, kPanelVectors<T>), chunk)(
            panel(v), chunk, ahead, &sums(i, v), kept.from(v, start + p));
      }
      for (Index v = 0; size > kChunkPoints && v < vectors; ++v) {
        if (p == 0) totals_[v] = {};
        totals_[v].add(sums(i, v).projections);
      }
    }
    for (Index v = 0; size > kChunkPoints && v < vectors; ++v)
      sums(i, v).projections = totals_[v].total();
  }

  // The same class as the argmin of `distances`. Unless a call is close, |a|^2 already tells which.
  Vector<Bits<T>> nearest(Index v, const Matrix& queries) const {
    Ranking<T> ranking;
    for (Index i = 0; i < problem_.classes(); ++i) ranking.add(i, sums(i, v).square);
    const V runner_up = Math<V>::sqrt(ranking.second);
    const V lead = runner_up - Math<V>::sqrt(ranking.least);
    const V doubt = runner_up * (T(kSumRun + problem_.width() / 4) * Math<T>::kEpsilon) +
                    Math<V>::sqrt(query_squares_[v]) * (2 * Math<T>::kEpsilon) +
                    3 * table_.proto_error;
    if (!any_lane(~(lead > doubt))) return ranking.winner;

    RowReader<T> reader(kLanes<T>, problem_.width()), protos(problem_.classes(), problem_.width());
    DistanceColumns<T> squares(problem_.classes(), problem_.width());
    const T scale = scale_if_extreme(1 / table_.scale);
    squares.measure(reader.read(queries, scale), queries.rows,
                    protos.read(problem_.protos[table_.episode], scale));
    return squares.nearest(0);
  }

  Survival<T> outlast_rivals(Index v, const OwnClasses<T>& own) const {
    const auto [own_moments, own_quadratic, tie] = moments_of(own, v);
    Survival<T> survival;
    // Each rival is finished while the next is begun, so that the two long chains overlap.
    const Index last = problem_.classes() - 1;
    RivalBound<V> rival = rival_bound(moments_of(0, v), own_moments, own_quadratic, tie);
    for (Index i = 0; i < last; ++i) {
      survival.survive(own.unless_own(i, rival.chance()));
      rival = rival_bound(moments_of(i + 1, v), own_moments, own_quadratic, tie);
    }
    survival.survive(own.unless_own(last, rival.chance()));
    return survival;
  }

  const BoundProblem<T>& problem_;
  const ClassTable<T>& table_;
  RowReader<T> reader_;
  Index capacity_, vectors_;
  RowReader<T> row_reader_;
  Rows<T> rows_ = nullptr;
  Buffer<V> panels_, query_squares_;
  Buffer<Vector<Bits<T>>> own_classes_;
  Buffer<ClassSums<T>> sums_;
  Buffer<ProjectionTotals<V>> totals_;
  Buffer<T> offsets_;
};

template <class T>
Findings bound_queries(const BoundProblem<T>& problem, const ClassTable<T>& table, Index begin,
                       Index end) {
  QueryGroup<T> group(problem, table);
  const Matrix embeds = problem.embeds[table.episode], targets = problem.targets[table.episode];
  T* out = problem.out + table.episode * problem.queries();
  Findings findings = 0;
  for (Index q = begin; q < end; q += group.capacity()) {
    findings |= group.bound(embeds, targets, q, lesser(group.capacity(), end - q), out);
  }
  return findings;
}

template <class T>
constexpr auto bound = [] {
  Kernel<BoundProblem<T>> stages{};
  stages.center_classes = center_classes<T>;
  stages.survey_episode = survey_episode<T>;
  stages.measure_classes = measure_classes<T>;
  stages.bound_queries = bound_queries<T>;
  return stages;
}();

}  // namespace
}  // namespace wfsl::cpu
