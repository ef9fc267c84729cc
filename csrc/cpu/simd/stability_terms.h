// The stages that both forms of `stability` share: its classes, and its queries' terms.
#pragma once

#include "cpu/simd/bound.h"
#include "cpu/simd/redraws.h"

namespace wfsl::cpu {
namespace {

template <class T>
Findings prepare_redraws(const StabilityProblem<T>& problem, const StabilityTable<T>& table,
                         Index begin, Index end) {
  const ClassTable<T>& measured = *table.measured;
  RedrawMeter<T> meter(problem, measured);
  for (Index i = begin; i < end; ++i) {
    RedrawnClass<T>& of = table.classes[i];
    const ClassSpread<T>& spread = measured.spreads[i];
    const Index start = problem.support.start(i);
    T excess = 0;
    for (Index p = 0; p < of.points; ++p) excess = greater(measured.excess[start + p], excess);
    const T reach = Math<T>::sqrt((excess + spread.drift) * T(of.shots));
    of.rounding = class_rounding(spread, reach, of.points, of.shots, problem.width());
    if (of.gram) {
      fill_gram(measured, i, problem.support.members(measured.episode, i), start, of.gram);
    }
    if (problem.exact) meter.measure(i, of, of.listed);
  }
  return 0;
}

// Only to bring queries of one class together, since they can skip the same rivals.
template <class T>
Findings guess_classes(const StabilityProblem<T>& problem, const StabilityTable<T>& table,
                       Index begin, Index end) {
  const Index episode = table.measured->episode;
  const T scale = scale_if_extreme(1 / table.measured->scale);
  DistanceColumns<T> squares(problem.classes(), problem.width());
  RowReader<T> queries(squares.capacity(), problem.width());
  RowReader<T> classes(problem.classes(), problem.width());
  const Rows<T> protos = classes.read(problem.protos[episode], scale);
  for (Index first = begin; first < end; first += squares.capacity()) {
    const Index count = lesser(squares.capacity(), end - first);
    squares.measure(queries.read(problem.embeds[episode].slice(first, count), scale), count,
                    protos);
    for (Index q = 0; q < count; q += kLanes<T>) {
      const auto nearest = squares.nearest(q);
      for (Index lane = 0; lane < lesser<Index>(kLanes<T>, count - q); ++lane) {
        table.guesses[first + q + lane] = Index(nearest[lane]);
      }
    }
  }
  return 0;
}

// A vector of queries, with all that the tally needs of them. It is a view of a StabilityTable.
template <class T>
class QueryTerms {
  using V = Vector<T>;
  using Mask = decltype(V{} < V{});

 public:
  QueryTerms() = default;

  WFSL_INLINE QueryTerms(const StabilityProblem<T>& problem, const StabilityTable<T>& table,
                         Index vector)
      : support_(&problem.support),
        header_(reinterpret_cast<Header*>(table.terms + vector * table.rows * kLanes<T>)),
        approaches_(reinterpret_cast<Approach<V>*>(header_ + 1)),
        terms_(reinterpret_cast<V*>(approaches_ + problem.classes())) {
    static_assert(sizeof(Header) == kHeaderRows * sizeof(V));
    static_assert(sizeof(Approach<V>) == kApproachRows * sizeof(V));
  }

  WFSL_INLINE V* terms(Index i) const { return terms_ + support_->start(i); }
  WFSL_INLINE const Approach<V>& approach(Index i) const { return approaches_[i]; }
  WFSL_INLINE Index own_class(Index lane) const { return Index(header_->own[lane]); }
  WFSL_INLINE V own_allowance() const { return header_->own_allowance; }

  // The lanes that hold a query whose distances can be trusted.
  WFSL_INLINE Mask live() const { return header_->live; }
  WFSL_INLINE Mask owns(Index i) const { return (header_->own == splat(Bits<T>(i))) & live(); }

  // Turns the projections, which `group` left in the place of the terms, into them.
  void finish(const QueryGroup<T>& group, Index v, Index count,
              const RedrawnClass<T>* classes) const {
    const auto own = header_->own = group.own_classes(v);
    const V query_square = group.query_square(v);
    V own_square{}, own_allowance{};
    for (Index i = 0; i < support_->classes; ++i) {
      const RedrawnClass<T>& of = classes[i];
      const Mask is_own = own == splat(Bits<T>(i));
      const V square = group.square(i, v);
      Approach<V> found = Approach<V>::of(square, query_square, of.rounding);
      const V rounded = square + (is_own ? found.allowance : -found.allowance);
      const T per_shot = of.rounding.per_shot;
      V* values = terms(i);
      V least = splat(T(INFINITY));
      for (Index p = 0; p < of.points; ++p) {
        values[p] = shot_term(rounded, values[p], per_shot);
        least = lesser(values[p], least);
      }
      found.lowest = least * T(of.shots);
      approaches_[i] = found;
      own_square = is_own ? square : own_square;
      own_allowance = is_own ? found.allowance : own_allowance;
    }
    header_->own_allowance = own_allowance;
    header_->live = is_measurable(own_square, query_square) &
                    (from_lanes<T>([](int lane) { return T(lane); }) < T(count));
  }

 private:
  struct Header {
    Vector<Bits<T>> own;
    Mask live;
    V own_allowance;
  };

  const Support* support_;
  Header* header_;
  Approach<V>* approaches_;
  V* terms_;
};

// One pass over the points gives both the sound bound and the terms.
template <class T>
Findings project_queries(const StabilityProblem<T>& problem, const StabilityTable<T>& table,
                         Index begin, Index end) {
  QueryGroup<T> group(problem, *table.measured);
  Findings findings = 0;
  for (Index first = begin; first < end; first += group.capacity()) {
    const Index count = lesser(group.capacity(), end - first), vector = first / kLanes<T>;
    const bool has_terms = table.terms != nullptr;
    const KeptProjections<T> kept{
        has_terms ? QueryTerms<T>(problem, table, vector).terms(0) : nullptr, table.rows};
    findings |= group.bound(table.embeds, table.targets, first, count, table.bounds, kept);
    for (Index q = 0; has_terms && q < count; q += kLanes<T>) {
      const QueryTerms<T> queries(problem, table, vector + q / kLanes<T>);
      queries.finish(group, q / kLanes<T>, count - q, table.classes);
      for (Index lane = 0; lane < lesser<Index>(kLanes<T>, count - q); ++lane) {
        table.tallies[first + q + lane] = {0, 0, queries.live()[lane] != 0};
      }
    }
  }
  return findings;
}

}  // namespace
}  // namespace wfsl::cpu
