// Exact Wasserstein distances between sets of points. The work is in float64, whatever the type.
#pragma once

#include "core/wasserstein.h"
#include "cpu/simd/small_assignments.h"
#include "cpu/simd/transport_lengths.h"
#include "cpu/simd/transport_plan.h"

namespace wfsl::cpu {
namespace {

// Outside this range, a distance may have lost something to the ends of float64's.
WFSL_INLINE bool is_safe_length(double length) { return length > 0x1p-400 && length < 0x1p400; }

// Solves one episode after another in the same memory.
class SetDistances {
 public:
  explicit SetDistances(const Transport& problem)
      : problem_(problem),
        rows_(problem.queries()),
        stride_(padded<double>(problem.classes())),
        lengths_(rows_, stride_),
        costs_(rows_, stride_),
        pairs_(problem),
        plan_(problem) {}

  __attribute__((noinline)) const double* measure(Index episode, double scale = 1) {
    pairs_.measure(episode, scale, lengths_);
    return lengths_;
  }

  // NaN, with an empty plan, unless every point is finite.
  double distance(Index episode) {
    const double unscaled = solve(episode, 1);
    if (is_safe_length(unscaled)) return unscaled;
    const double scale = unit_scale(
        greater(magnitude(problem_.embeds[episode]), magnitude(problem_.protos[episode])));
    return solve(episode, scale) / scale;
  }

 private:
  using V = Vector<double>;

  static double magnitude(const Matrix& points) {
    RowReader<double> reader(1, points.width);
    double largest = 0;
    for (Index r = 0; r < points.rows; ++r) {
      const Rows<double> row = reader.read(points.slice(r, 1));
      largest = greater(largest_magnitude(row, 1, reader.width()), largest);
    }
    return largest;
  }

  __attribute__((noinline)) double solve(Index episode, double scale) {
    measure(episode, scale);
    double cap = finish_lengths(), distance = INFINITY;
    if (!(cap < 0x1p500)) {
      clear_plan(episode);
      return NAN;
    }
    do {
      set_costs(cap);
      plan_.solve(costs_);
      const double found = distance_of_plan();
      if (found < distance) {
        distance = found;
        write_plan(episode);
      }
      cap = next_cap(cap, distance, problem_.order, plan_.masses());
    } while (cap > 0);
    return distance;
  }

  // Gives the longest, or NaN unless all are finite.
  double finish_lengths() {
    V longest{}, spoilt{};
    for (Index i = 0; i < rows_ * stride_; i += kLanes<double>) {
      V lengths = load(lengths_ + i);
      if (problem_.metric == Metric::kEuclidean)
        store(lengths_ + i, lengths = Math<V>::sqrt(lengths));
      longest = greater(lengths, longest);
      spoilt += lengths * 0;
    }
    return lane_max<double>(longest) + lane_sum<double>(spoilt);
  }

  void set_costs(double cap) {
    const double order = problem_.order, unit = length_unit(cap, order);
    if (order == 1 || order == 2) {
      for (Index i = 0; i < rows_ * stride_; i += kLanes<double>) {
        const V lengths = lesser(load(lengths_ + i), splat(cap)) * (1 / unit);
        store(costs_ + i, order == 1 ? lengths : lengths * lengths);
      }
    } else {
      for (Index i = 0; i < rows_ * stride_; ++i) {
        costs_[i] = lengths_[i] > 0 ? ::pow(lesser(lengths_[i], cap) / unit, order) : 0;
      }
    }
  }

  double distance_of_plan() const {
    const auto length = [&](Shipment one) { return lengths_[one.source * stride_ + one.sink]; };
    const double order = problem_.order;
    double longest = 0, sum = 0;
    plan_.for_each_shipment([&](Shipment one) { longest = greater(length(one), longest); });
    if (longest == 0) return 0;
    const double unit = length_unit(longest, order);
    plan_.for_each_shipment(
        [&](Shipment one) { sum += one.units * to_power(length(one) / unit, order); });
    return unit * to_root(sum / plan_.masses().total, order);
  }

  int32_t* clear_plan(Index episode) const {
    if (!problem_.plan) return nullptr;
    const Index pairs = rows_ * problem_.classes();
    int32_t* plan = problem_.plan + episode * pairs;
    memset(plan, 0, size_t(pairs) * sizeof(int32_t));
    return plan;
  }

  void write_plan(Index episode) const {
    int32_t* plan = clear_plan(episode);
    if (!plan) return;
    plan_.for_each_shipment(
        [&](Shipment one) { plan[problem_.place_of(one.source, one.sink)] = one.units; });
  }

  const Transport& problem_;
  const Index rows_, stride_;
  Buffer<double> lengths_, costs_;
  TransportLengths pairs_;
  TransportPlan plan_;
};

// `out` starts at episode `begin`.
__attribute__((noinline)) void set_distances(const Transport& problem, Index begin, Index end,
                                             double* out) {
  SetDistances sets(problem);
  if (!SmallAssignments::suit(problem)) {
    for (Index episode = begin; episode < end; ++episode) *out++ = sets.distance(episode);
    return;
  }
  SmallAssignments assignments(problem);
  for (Index first = begin; first < end; first += kLanes<double>) {
    const Index count = lesser<Index>(kLanes<double>, end - first);
    for (Index lane = 0; lane < count; ++lane) assignments.set(lane, sets.measure(first + lane));
    const Vector<double> found = assignments.distances();
    for (Index lane = 0; lane < count; ++lane) {
      *out++ = is_safe_length(found[lane]) ? found[lane] : sets.distance(first + lane);
    }
  }
}

template <class T>
Findings wasserstein(const WassersteinProblem<T>& problem, Index begin, Index end) {
  const Buffer<double> found(end - begin);
  set_distances(problem, begin, end, found);
  Findings findings = 0;
  for (Index i = 0; i < end - begin; ++i) {
    problem.out[begin + i] = T(found[i]);
    if (found[i] != found[i]) findings = kNotFinite;
  }
  return findings;
}

}  // namespace
}  // namespace wfsl::cpu
