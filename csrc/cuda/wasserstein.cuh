// Exact Wasserstein distances. `distances` writes the lengths in float64, and then a warp solves
// each episode. One copy of the kernels serves both precisions.
#pragma once

#include "core/wasserstein.h"
#include "cuda/distances.cuh"
#include "cuda/team.cuh"
#include "cuda/transport_plan.cuh"

namespace wfsl::cuda {
namespace {

// Sets of 64 points fit. A larger solver works in global memory.
constexpr size_t kMostSolverBytes = 48 << 10;

// Some episodes, whose lengths are ready.
struct TransportBatch {
  Index first, episodes;
  const double* lengths;  // [episodes, sources, sinks]
  const double* scales;   // For all the episodes, or null.
  char* solvers;          // Null if they are in shared memory.
  size_t solver_bytes;
  void* out;
  DType out_dtype;
};

WFSL_DEVICE double largest_own_value(const Matrix& points) {
  double largest = 0;
  WFSL_KEEP_ROLLED
  for (Index r = 0; r < points.rows; ++r) {
    WFSL_KEEP_ROLLED
    for (Index d = lane_id(); d < points.width; d += kWarp) {
      largest = greater(::fabs(points.value<double>(r, d)), largest);
    }
  }
  return largest;
}

__global__ void __launch_bounds__(kMostThreads)
    set_scales_kernel(WFSL_ARGUMENT Queries problem, double* scales) {
  warp_for_each(problem.episodes, [&](Index episode) {
    const double largest = warp_reduce<Max>(greater(largest_own_value(problem.embeds[episode]),
                                                    largest_own_value(problem.protos[episode])));
    if (lane_id() == 0) scales[episode] = scale_if_extreme(largest);
  });
}

WFSL_DEVICE double distance_of_plan(const TransportPlan& plan, const double* lengths, Index sinks,
                                    double order, const Masses& masses) {
  const auto length = [&](Shipment one) { return lengths[one.source * sinks + one.sink]; };
  double longest = 0, sum = 0;
  plan.for_own_shipments([&](Shipment one) { longest = greater(length(one), longest); });
  longest = warp_reduce<Max>(longest);
  if (longest == 0) return 0;
  const double unit = length_unit(longest, order);
  plan.for_own_shipments(
      [&](Shipment one) { sum += one.units * to_power(length(one) / unit, order); });
  return unit * to_root(warp_reduce<Sum>(sum) / masses.total, order);
}

// NaN, with an empty plan, unless every length is finite.
WFSL_DEVICE double solve_episode(const Transport& problem, const Masses& masses,
                                 const TransportPlan& plan, const double* lengths, Index episode) {
  const Index pairs = problem.queries() * problem.classes();
  const auto clear_plan = [&] {
    WFSL_KEEP_ROLLED
    for (Index pair = lane_id(); problem.plan && pair < pairs; pair += kWarp) {
      problem.plan[episode * pairs + pair] = 0;
    }
    __syncthreads();
  };
  double cap = 0, distance = INFINITY;
  WFSL_KEEP_ROLLED
  for (Index pair = lane_id(); pair < pairs; pair += kWarp) cap = Max::of(lengths[pair], cap);
  cap = warp_reduce<Max>(cap);
  if (!is_finite(cap)) {
    clear_plan();
    return NAN;
  }
  do {
    const double unit = cap > 0 ? length_unit(cap, problem.order) : 1;
    plan.solve(
        [&](Index pair) { return to_power(lesser(lengths[pair], cap) / unit, problem.order); });
    const double found = distance_of_plan(plan, lengths, problem.classes(), problem.order, masses);
    if (found < distance && problem.plan) {
      clear_plan();
      plan.for_own_shipments([&](Shipment one) {
        problem.plan[episode * pairs + problem.place_of(one.source, one.sink)] = one.units;
      });
    }
    __syncthreads();
    distance = lesser(found, distance);
    cap = next_cap(cap, distance, problem.order, masses);
  } while (cap > 0);
  return distance;
}

__global__ void __launch_bounds__(kWarp, 1)
    wasserstein_kernel(WFSL_ARGUMENT Transport problem, Masses masses, TransportBatch batch) {
  WFSL_FOR_EACH_TASK (task, batch.episodes) {
    Arena arena = shared_arena();
    if (batch.solvers) arena.base = batch.solvers + size_t(task) * batch.solver_bytes;
    const TransportPlan plan(arena, problem, masses);
    const Index episode = batch.first + task;
    const double* lengths = batch.lengths + task * problem.queries() * problem.classes();
    const double distance = solve_episode(problem, masses, plan, lengths, episode) /
                            (batch.scales ? batch.scales[episode] : 1);
    if (lane_id() > 0) continue;
    if (batch.out_dtype == DType::kFloat64) {
      static_cast<double*>(batch.out)[episode] = distance;
    } else {
      static_cast<float*>(batch.out)[episode] = float(distance);
    }
  }
}

template <class Launcher>
void launch_transport(Launcher& launcher, const Transport& problem, void* out, DType out_dtype) {
  // The squares of narrower types cannot leave float64's range.
  double* scales = nullptr;
  if (problem.embeds.first.dtype == DType::kFloat64 ||
      problem.protos.first.dtype == DType::kFloat64) {
    scales = allocate<double>(launcher, problem.episodes);
    launcher.run(set_scales_kernel, ceil_div(problem.episodes, kMostWarps), kMostThreads, 0,
                 Queries(problem), scales);
  }
  const Masses masses(problem);
  const Index pairs = problem.queries() * problem.classes();
  const Index tiles = ceil_div(problem.queries(), distances_tile_rows(problem));
  const size_t solver_bytes = (bytes_of<TransportPlan>(problem, masses) + 15) / 16 * 16;
  const bool is_shared = solver_bytes <= kMostSolverBytes;
  const Index at_once =
      batch_of(problem.episodes, size_t(pairs) * sizeof(double) + (is_shared ? 0 : solver_bytes));
  double* lengths = allocate<double>(launcher, at_once * pairs);
  char* solvers = is_shared ? nullptr : launcher.workspace(size_t(at_once) * solver_bytes);
  for (Index first = 0; first < problem.episodes; first += at_once) {
    const Index count = lesser(at_once, problem.episodes - first);
    launch_distances<double>(launcher, {problem, problem.metric, lengths},
                             {first * tiles, count * tiles, first * problem.queries(), scales});
    launcher.run(
        wasserstein_kernel, count, kWarp, is_shared ? solver_bytes : 0, problem, masses,
        TransportBatch{first, count, lengths, scales, solvers, solver_bytes, out, out_dtype});
  }
}

template <class Launcher, class T>
void launch(Launcher& launcher, const WassersteinProblem<T>& problem) {
  launch_transport(launcher, problem, problem.out, kDTypeOf<T>);
}

}  // namespace
}  // namespace wfsl::cuda
