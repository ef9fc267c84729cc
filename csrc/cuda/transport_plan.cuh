// The cheapest plan between equally weighted points, found by a block of one warp.
//
// The method is that of cpu/simd/transport_plan.h. Each lane owns every 32nd sink.
#pragma once

#include "core/shipments.h"
#include "cuda/block.cuh"

namespace wfsl::cuda {
namespace {

#define WFSL_FOR_OWN_SINKS(sink, sinks) \
  WFSL_KEEP_ROLLED                      \
  for (int sink = lane_id(); sink < (sinks); sink += kWarp)

class TransportPlan {
 public:
  WFSL_INLINE TransportPlan(Arena& arena, const Transport& problem, const Masses& masses)
      : sources_(int(problem.queries())),
        sinks_(int(problem.classes())),
        costs_(arena.take<double>(Index{sources_} * sinks_)),
        prices_(arena.take<double>(sinks_)),
        labels_(arena.take<double>(sinks_)),
        via_(arena.take<Index>(sinks_)),
        is_closed_(arena.take<bool>(sinks_)),
        shipments_{masses, arena.take<Intake>(sinks_),
                   arena.take<Shipment>(Index{sinks_} * masses.capacity)} {}

  // cost_of(pair) is finite. Pairs are counted through the sinks of each source in turn.
  template <class Cost>
  WFSL_DEVICE void solve(Cost cost_of) const {
    WFSL_KEEP_ROLLED
    for (Index pair = lane_id(); pair < Index{sources_} * sinks_; pair += kWarp) {
      costs_[pair] = cost_of(pair);
    }
    __syncthreads();
    WFSL_FOR_OWN_SINKS (sink, sinks_) {
      double sum = 0;
      WFSL_KEEP_ROLLED
      for (int source = 0; source < sources_; ++source) sum += row(source)[sink];
      prices_[sink] = sum / sources_;
      shipments_.empty(sink);
    }
    __syncthreads();
    WFSL_KEEP_ROLLED
    for (int source = 0; source < sources_; ++source) {
      WFSL_KEEP_ROLLED
      for (int left = shipments_.masses.supply; left > 0;) {
        const int sink = find_room(source);
        const int moved =
            lane_id() == 0 ? shipments_.move_along_chain(source, sink, via_, left) : 0;
        left -= warp_reduce<Max>(moved);
        __syncthreads();
      }
    }
  }

  template <class Visit>
  WFSL_DEVICE void for_own_shipments(Visit visit) const {
    WFSL_FOR_OWN_SINKS (sink, sinks_) {
      WFSL_KEEP_ROLLED
      for (Index slot = shipments_.first_slot(sink); slot < shipments_.end_slot(sink); ++slot) {
        visit(shipments_.slots[slot]);
      }
    }
  }

 private:
  struct Reached {
    int sink;
    double label;
  };

  WFSL_DEVICE const double* row(int source) const { return costs_ + Index{source} * sinks_; }

  // Dijkstra's search, which also moves the prices.
  WFSL_DEVICE int find_room(int source) const {
    WFSL_FOR_OWN_SINKS (sink, sinks_) {
      labels_[sink] = row(source)[sink] - prices_[sink];
      via_[sink] = kDirect;
      is_closed_[sink] = false;
    }
    Reached nearest = nearest_open();
    WFSL_KEEP_ROLLED
    for (; shipments_.intakes[nearest.sink].room == 0; nearest = nearest_open()) {
      displace_from(nearest);
    }
    __syncthreads();
    WFSL_FOR_OWN_SINKS (sink, sinks_) {
      if (is_closed_[sink]) prices_[sink] += labels_[sink] - nearest.label;
    }
    return nearest.sink;
  }

  WFSL_DEVICE Reached nearest_open() const {
    Reached own{sinks_, INFINITY};
    WFSL_FOR_OWN_SINKS (sink, sinks_) {
      if (!is_closed_[sink] && labels_[sink] < own.label) own = {sink, labels_[sink]};
    }
    const double label = -warp_reduce<Max>(-own.label);
    return {-warp_reduce<Max>(own.label == label ? -own.sink : -sinks_), label};
  }

  // Closes a full sink, and offers each of its sources to the open ones.
  WFSL_DEVICE void displace_from(Reached full) const {
    if (full.sink % kWarp == lane_id()) is_closed_[full.sink] = true;
    const double base = full.label + prices_[full.sink];
    const Index end = shipments_.end_slot(full.sink);
    WFSL_KEEP_ROLLED
    for (Index slot = shipments_.first_slot(full.sink); slot < end; ++slot) {
      const double* costs = row(shipments_.slots[slot].source);
      const double offset = base - costs[full.sink];
      WFSL_FOR_OWN_SINKS (sink, sinks_) {
        const double offer = costs[sink] - prices_[sink] + offset;
        if (is_closed_[sink] || offer >= labels_[sink]) continue;
        labels_[sink] = offer;
        via_[sink] = slot;
      }
    }
  }

  int sources_, sinks_;
  double *costs_, *prices_, *labels_;
  Index* via_;
  bool* is_closed_;
  Shipments shipments_;
};

}  // namespace
}  // namespace wfsl::cuda
