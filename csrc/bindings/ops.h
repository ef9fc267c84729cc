// Turns each op's arguments into its problem, and runs that. An op takes DLPack capsules: its
// inputs, then outputs that the caller allocated, whose type sets the precision. Last come the
// threads and the stream. It returns its Findings.
#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <chrono>
#include <optional>

#include "bindings/call.h"
#include "bindings/dispatch.h"

namespace py = pybind11;

namespace wfsl {
namespace {

using Array = py::handle;

void require(bool condition, const char* message) {
  if (!condition) throw ArgumentError(message);
}

// Runs describe(T{}), the op's problem in float64 or float32.
template <class Describe>
Findings run(const Call& call, DType precision, Launch launch, Describe describe) {
  require(launch.threads >= 1, "threads must be at least 1");
  return precision == DType::kFloat64 ? dispatch(call, launch, describe(double{}))
                                      : dispatch(call, launch, describe(float{}));
}

template <class Describe>
Findings run(const Call& call, Launch launch, Describe describe) {
  return run(call, call.out().dtype(), launch, describe);
}

Metric metric_named(const std::string& name) {
  if (name == "sqeuclidean") return Metric::kSquaredEuclidean;
  if (name == "euclidean") return Metric::kEuclidean;
  if (name == "manhattan") return Metric::kManhattan;
  require(name == "cosine", "metric must be sqeuclidean, euclidean, manhattan or cosine");
  return Metric::kCosine;
}

template <class T>
PrototypesProblem<T> class_means(const Call& call, Array support, Array order, Array starts,
                                 Array centers) {
  const Index classes = call.out().size(2), width = call.out().size(1);
  return {call.episodes(), call.support(support, order, starts, classes, width),
          call.output<T>("centers", centers, {classes, width})};
}

Findings prototypes(Array support, Array order, Array starts, Array centers, int threads,
                    uintptr_t stream) {
  const Call call("centers", centers, 2);
  return run(call, {threads, stream}, [&](auto zero) {
    return class_means<decltype(zero)>(call, support, order, starts, centers);
  });
}

Findings radii(Array support, Array order, Array starts, Array centers, Array w1, Array w2,
               Array winf, int threads, uintptr_t stream) {
  const Call call("centers", centers, 2);
  const Index classes = call.out().size(2);
  return run(call, {threads, stream}, [&](auto zero) {
    using T = decltype(zero);
    return RadiiProblem<T>{class_means<T>(call, support, order, starts, centers),
                           call.output<T>("w1", w1, {classes}), call.output<T>("w2", w2, {classes}),
                           call.output<T>("winf", winf, {classes})};
  });
}

Findings distances(Array embeds, Array protos, const std::string& metric, Array out, int threads,
                   uintptr_t stream) {
  const Call call("out", out, 2);
  const Queries queries = call.queries(embeds, protos, call.out().size(2));
  return run(call, {threads, stream}, [&](auto zero) {
    using T = decltype(zero);
    return DistancesProblem<T>{queries, metric_named(metric),
                               call.output<T>("out", out, {queries.queries(), queries.classes()})};
  });
}

Findings distances_backward(Array grad, Array embeds, Array protos, Array distances,
                            const std::string& metric, Array out, int threads, uintptr_t stream) {
  const Call call("out", out, 2);
  const Index count = call.out().size(2);
  const Queries queries = call.queries(embeds, protos, count, 0);
  return run(call, {threads, stream}, [&](auto zero) {
    using T = decltype(zero);
    return DistancesBackwardProblem<T>{
        queries, metric_named(metric), call.matrices("grad", grad, count, queries.classes()),
        call.matrices("distances", distances, count, queries.classes()),
        call.output<T>("out", out, {count, queries.width()})};
  });
}

Findings log_probabilities(Array embeds, Array protos, Array out, int threads, uintptr_t stream) {
  const Call call("out", out, 2);
  const Queries queries = call.queries(embeds, protos, call.out().size(2));
  return run(call, {threads, stream}, [&](auto zero) {
    using T = decltype(zero);
    return LogProbabilitiesProblem<T>{
        queries, call.output<T>("out", out, {queries.queries(), queries.classes()})};
  });
}

// Without its output.
template <class T>
BoundProblem<T> redraws_of(const Call& call, Index count, Array embeds, Array protos, Array support,
                           Array order, Array starts, Array shots, Array targets) {
  const Queries queries = call.queries(embeds, protos, count);
  return {queries, call.support(support, order, starts, queries.classes(), queries.width()),
          call.shots(shots, queries.classes()), call.optional_indices("targets", targets, count),
          nullptr};
}

template <class T>
BoundProblem<T> redrawn_classes(const Call& call, Array embeds, Array protos, Array support,
                                Array order, Array starts, Array shots, Array targets, Array out) {
  const Index count = call.out().size(1);
  auto problem = redraws_of<T>(call, count, embeds, protos, support, order, starts, shots, targets);
  problem.out = call.output<T>("out", out, {count});
  return problem;
}

Findings bound(Array embeds, Array protos, Array support, Array order, Array starts, Array shots,
               Array targets, Array out, int threads, uintptr_t stream) {
  const Call call("out", out, 1);
  return run(call, {threads, stream}, [&](auto zero) {
    return redrawn_classes<decltype(zero)>(call, embeds, protos, support, order, starts, shots,
                                           targets, out);
  });
}

// Lets Ctrl-C through. Taking the GIL can mean a wait, so it looks only a few times a second.
void check_interrupt() {
  using Clock = std::chrono::steady_clock;
  thread_local Clock::time_point last_look;
  if (Clock::now() - last_look < std::chrono::milliseconds(100)) return;
  const py::gil_scoped_acquire acquire;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  last_look = Clock::now();
}

Findings stability(Array embeds, Array protos, Array support, Array order, Array starts,
                   Array shots, Array targets, bool exact, Index draws, double risk, int64_t seed,
                   Array out, Array estimate, Array upper, int threads, uintptr_t stream) {
  const Call call("out", out, 1);
  const Index count = call.out().size(1);
  require(draws >= 1 && draws <= INT32_MAX, "draws must be from 1 to 2^31 - 1");
  require(risk > 0 && risk <= 0.5, "risk must be above 0 and at most 0.5");
  return run(call, {threads, stream}, [&](auto zero) {
    using T = decltype(zero);
    return StabilityProblem<T>{
        redrawn_classes<T>(call, embeds, protos, support, order, starts, shots, targets, out),
        exact,
        draws,
        risk,
        uint64_t(seed),
        check_interrupt,
        call.output<T>("estimate", estimate, {count}),
        call.output<T>("upper", upper, {count})};
  });
}

// Without its output.
template <class T>
BallBoundProblem<T> balls_of(const Call& call, Index count, Array embeds, Array protos, Array radii,
                             Array shots, Array targets) {
  const Queries queries = call.queries(embeds, protos, count);
  return {queries, call.vectors("radii", radii, queries.classes(), Values::kFloats),
          call.shots(shots, queries.classes()), call.optional_indices("targets", targets, count),
          nullptr};
}

Findings ball_bound(Array embeds, Array protos, Array radii, Array shots, Array targets, Array out,
                    int threads, uintptr_t stream) {
  const Call call("out", out, 1);
  const Index count = call.out().size(1);
  return run(call, {threads, stream}, [&](auto zero) {
    using T = decltype(zero);
    auto problem = balls_of<T>(call, count, embeds, protos, radii, shots, targets);
    problem.out = call.output<T>("out", out, {count});
    return problem;
  });
}

Findings paper_bound(Array embeds, Array protos, Array radii, Array shots,
                     std::optional<double> support_radius, std::optional<Index> dim, bool centered,
                     Array out, int threads, uintptr_t stream) {
  const Call call("out", out, 1);
  const Queries queries = call.queries(embeds, protos, call.out().size(1));
  require(support_radius.value_or(0) >= 0, "support_radius must not be negative");
  return run(call, {threads, stream}, [&](auto zero) {
    using T = decltype(zero);
    return PaperBoundProblem<T>{queries,
                                call.vectors("radii", radii, queries.classes(), Values::kFloats),
                                call.shots(shots, queries.classes()),
                                support_radius.value_or(-1),
                                double(dim.value_or(queries.width())),
                                centered,
                                call.output<T>("out", out, {queries.queries()})};
  });
}

Findings episodes(Array pool, Array order, Array starts, Index shots, int64_t seed,
                  Index first_episode, Array classes, Array hits, Array predictions, int threads,
                  uintptr_t stream) {
  const Call call("predictions", predictions, 2);
  const Index ways = call.out().size(2), queries = call.out().size(1);
  const Argument points("pool", pool, 2);
  points.require(points.dims() == 2, "must have two dimensions");
  const Support support =
      call.support(pool, order, starts, Argument("starts", starts, 1).size(1) - 1, points.size(1));
  require(ways <= support.classes, "predictions has more ways than the pool has classes");
  require(shots >= 1 && shots <= support.total, "shots must be from 1 to the size of a class");
  require(first_episode >= 0 && first_episode <= INT64_MAX / 2, "first_episode is out of range");
  for (Index i = 0; call.device() < 0 && i < support.classes; ++i) {
    require(support.count(i) >= shots + queries, "a class has fewer points than shots + queries");
  }
  return run(call, points.dtype(), {threads, stream}, [&](auto zero) {
    return EpisodesProblem<decltype(zero)>{
        support,
        first_episode,
        call.episodes(),
        ways,
        shots,
        queries,
        uint64_t(seed),
        call.output<int32_t>("classes", classes, {ways}),
        call.output<int32_t>("hits", hits, {ways}),
        call.output<int32_t>("predictions", predictions, {ways, queries})};
  });
}

Findings wasserstein(Array a, Array b, double p, const std::string& ground_cost, bool with_plan,
                     Array out, Array plan, int threads, uintptr_t stream) {
  const Call call("out", out, 0);
  const Index rows = Argument("a", a, 2).size(2), columns = Argument("b", b, 2).size(2);
  const Metric metric = metric_named(ground_cost);
  require(metric == Metric::kManhattan || metric == Metric::kEuclidean,
          "ground_cost must be manhattan or euclidean");
  require(p >= 1 && is_finite(p), "p must be finite and at least 1");
  int32_t* units = call.output<int32_t>("plan", plan, {with_plan * rows, with_plan * columns});
  if (!with_plan) units = nullptr;
  const Transport transport =
      rows >= columns ? Transport{call.queries(a, b, rows), metric, p, units, columns, 1}
                      : Transport{call.queries(b, a, columns), metric, p, units, 1, columns};
  return run(call, {threads, stream}, [&](auto zero) {
    using T = decltype(zero);
    return WassersteinProblem<T>{transport, call.output<T>("out", out, {})};
  });
}

}  // namespace
}  // namespace wfsl
