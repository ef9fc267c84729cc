// A transport plan while it is built: whole units of mass, listed by the sink that takes them.
#pragma once

#include "core/problems.h"

namespace wfsl {

// Mass is counted in the largest unit that keeps every flow whole, and so exact.
struct Masses {
  int supply, capacity;  // Of each source, and of each sink.
  double total;

  WFSL_INLINE explicit Masses(const Transport& problem) {
    const int sources = int(problem.queries()), sinks = int(problem.classes());
    int divisor = sources;
    for (int rest = sinks; rest > 0;) {
      const int next = divisor % rest;
      divisor = rest;
      rest = next;
    }
    supply = sinks / divisor;
    capacity = sources / divisor;
    total = double(supply) * sources;
  }
};

struct Shipment {
  int source, sink, units;
};

// A sink's shipments so far, and the units that it can still take.
struct Intake {
  int count, room;
};

// In place of a slot: the chain starts here, with the source that is being placed.
constexpr Index kDirect = -1;

struct Shipments {
  Masses masses;
  Intake* intakes;  // [sinks]
  Shipment* slots;  // [sinks, capacity]

  WFSL_INLINE void empty(int sink) const { intakes[sink] = {0, masses.capacity}; }
  WFSL_INLINE Index first_slot(int sink) const { return Index{sink} * masses.capacity; }
  WFSL_INLINE Index end_slot(int sink) const { return first_slot(sink) + intakes[sink].count; }

  // `sink` has room, and takes over the shipment in slot via[sink]. That one's sink does the same,
  // and so on back to `source`. Returns how many units moved, from 1 to `most`.
  WFSL_INLINE int move_along_chain(int source, int sink, const Index* via, int most) const {
    int units = lesser(most, intakes[sink].room);
    WFSL_KEEP_ROLLED
    for (Index slot = via[sink]; units > 1 && slot != kDirect; slot = via[slots[slot].sink]) {
      units = lesser(units, slots[slot].units);
    }
    intakes[sink].room -= units;
    WFSL_KEEP_ROLLED
    while (via[sink] != kDirect) {
      Shipment& displaced = slots[via[sink]];
      add({displaced.source, sink, units});
      sink = displaced.sink;
      displaced.units -= units;
      if (displaced.units == 0) displaced = slots[first_slot(sink) + --intakes[sink].count];
    }
    add({source, sink, units});
    return units;
  }

 private:
  WFSL_INLINE void add(Shipment shipment) const {
    Shipment* taken = slots + first_slot(shipment.sink);
    int& count = intakes[shipment.sink].count;
    WFSL_KEEP_ROLLED
    for (int i = 0; shipment.units < masses.supply && i < count; ++i) {
      if (taken[i].source != shipment.source) continue;
      taken[i].units += shipment.units;
      return;
    }
    taken[count++] = shipment;
  }
};

}  // namespace wfsl
