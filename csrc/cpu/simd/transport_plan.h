// The cheapest plan between equally weighted points, by successive shortest paths.
#pragma once

#include "core/shipments.h"
#include "cpu/buffer.h"
#include "cpu/simd/vector.h"

namespace wfsl::cpu {
namespace {

template <int Run = 1>
WFSL_INLINE Vector<double> least_in_every_lane(Vector<double> values) {
  if constexpr (Run == kLanes<double>) {
    return values;
  } else {
    return least_in_every_lane<2 * Run>(lesser(interleave<double, Run, false>(values, values),
                                               interleave<double, Run, true>(values, values)));
  }
}

// Sinks have prices, and a source ships only where cost less price is least. Each source in turn
// sends its mass along the cheapest chain of displacements that ends at a sink with room. A search
// closes a sink at every step, and a chain moves at least one unit, so rounding cannot make it
// cycle.
class TransportPlan {
 public:
  explicit TransportPlan(const Transport& problem)
      : sources_(int(problem.queries())),
        sinks_(int(problem.classes())),
        stride_(padded<double>(sinks_)),
        prices_(stride_),
        open_prices_(stride_),
        labels_(stride_),
        via_(stride_),
        last_search_(sources_),
        closed_(sinks_),
        intakes_(sinks_),
        slots_(sinks_, Masses(problem).capacity),
        shipments_{Masses(problem), intakes_, slots_} {}

  const Masses& masses() const { return shipments_.masses; }

  // Each source has a row of finite costs, padded to whole vectors.
  void solve(const double* costs) {
    costs_ = costs;
    set_first_prices();
    for (int sink = 0; sink < sinks_; ++sink) shipments_.empty(sink);
    for (int source = 0; source < sources_; ++source) {
      for (int left = masses().supply; left > 0;) {
        left -= shipments_.move_along_chain(source, find_room(source), via_, left);
      }
    }
  }

  template <class Visit>
  WFSL_INLINE void for_each_shipment(Visit visit) const {
    for (int sink = 0; sink < sinks_; ++sink) {
      const Index end = shipments_.end_slot(sink);
      for (Index slot = shipments_.first_slot(sink); slot < end; ++slot) visit(slots_[slot]);
    }
  }

 private:
  using V = Vector<double>;

  struct Reached {
    int sink;
    double label;
  };

  // Any prices will do, since every sink ends full. These keep a sink that is near to all the
  // sources from being the first choice of each.
  void set_first_prices() {
    for (Index j = 0; j < stride_; j += kLanes<double>) {
      V sum{};
      for (Index source = 0; source < sources_; ++source)
        sum += load(costs_ + source * stride_ + j);
      store(prices_ + j, sum * (1.0 / sources_));
    }
    for (Index j = sinks_; j < stride_; ++j) prices_[j] = -INFINITY;
  }

  // Dijkstra's search, which also moves the prices. A closed sink's open price is minus infinity.
  int find_room(int source) {
    const double* row = costs_ + source * stride_;
    for (Index j = 0; j < stride_; j += kLanes<double>) {
      const V prices = load(prices_ + j);
      store(open_prices_ + j, prices);
      store(labels_ + j, load(row + j) - prices);
      store<Index>(via_ + j, Vector<Index>{} + kDirect);
    }
    last_search_[source] = ++search_;
    int closed = 0;
    Reached nearest = nearest_open();
    for (; intakes_[nearest.sink].room == 0; nearest = nearest_open()) {
      closed_[closed++] = nearest;
      displace_from(nearest);
    }
    for (int i = 0; i < closed; ++i) prices_[closed_[i].sink] += closed_[i].label - nearest.label;
    return nearest.sink;
  }

  static WFSL_INLINE V first_sinks() {
    return from_lanes<double>([](int lane) { return double(lane); });
  }

  WFSL_INLINE Reached nearest_open() const {
    V least = load<double>(labels_), sinks = first_sinks(), best = sinks;
    for (Index j = kLanes<double>; j < stride_; j += kLanes<double>) {
      const V labels = load(labels_ + j);
      sinks += kLanes<double>;
      best = labels < least ? sinks : best;
      least = lesser(labels, least);
    }
    const V label = least_in_every_lane(least);
    return {int(least_in_every_lane(least == label ? best : splat(double(INFINITY)))[0]), label[0]};
  }

  // Closes a full sink, and offers each of its sources to the open ones.
  WFSL_INLINE void displace_from(Reached full) {
    // Whole vectors are written, since a load cannot take its value from a narrower store.
    const Index start = full.sink / kLanes<double> * kLanes<double>;
    const auto is_full = first_sinks() == double(full.sink - start);
    const V infinity = splat(double(INFINITY));
    store(labels_ + start, is_full ? infinity : load(labels_ + start));
    store(open_prices_ + start, is_full ? -infinity : load(open_prices_ + start));

    const Index end = shipments_.end_slot(full.sink);
    const double base = full.label + prices_[full.sink];
    for (Index slot = shipments_.first_slot(full.sink); slot < end; ++slot) {
      const int source = slots_[slot].source;
      if (last_search_[source] == search_) continue;
      last_search_[source] = search_;
      const double* row = costs_ + source * stride_;
      const double offset = base - row[full.sink];
      for (Index j = 0; j < stride_; j += kLanes<double>) {
        const V offer = load(row + j) - load(open_prices_ + j) + offset, labels = load(labels_ + j);
        store<Index>(via_ + j, offer < labels ? Vector<Index>{} + slot : load<Index>(via_ + j));
        store(labels_ + j, lesser(offer, labels));
      }
    }
  }

  const int sources_, sinks_;
  const Index stride_;
  const double* costs_ = nullptr;
  Index search_ = 0;
  Buffer<double> prices_, open_prices_, labels_;
  Buffer<Index> via_;
  Buffer<Index> last_search_;  // The last in which each source was offered.
  Buffer<Reached> closed_;
  Buffer<Intake> intakes_;
  Buffer<Shipment> slots_;
  const Shipments shipments_;
};

}  // namespace
}  // namespace wfsl::cpu
