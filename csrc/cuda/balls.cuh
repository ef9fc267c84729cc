// Reads an episode's prototypes, radii and shots, for the ops that take one radius a class.
#pragma once

#include "core/cantelli.h"
#include "cuda/tile.cuh"

namespace wfsl::cuda {
namespace {

template <class T>
struct Balls {
  Matrix protos, radii, given_shots;
  T scale, largest_radius;
  Verdict verdict;

  WFSL_DEVICE Index shots(Index i) const { return given_shots.data ? given_shots.integer(i) : 1; }

  // The whole block reads them together.
  template <class Problem>
  WFSL_DEVICE Balls(const Problem& problem, Index episode, const BlockReducer& reduce)
      : protos(problem.protos[episode]),
        radii(problem.radii[episode]),
        given_shots(problem.shots[episode]) {
    enum { kMagnitude, kRadius, kWorst };
    T found[3] = {};
    for (Index i = warp_id(); i < protos.rows; i += warp_count()) {
      for (Index d = lane_id() * kPack<T>; d < protos.width; d += kWarp * kPack<T>) {
        found[kMagnitude] = largest_magnitude(load_pack<T>(protos, i, d), found[kMagnitude]);
      }
    }
    for (Index i = thread_id(); i < protos.rows; i += thread_count()) {
      const T radius = radii.value<T>(i);
      const Verdict own = !(radius >= 0) || shots(i) < 1 ? Verdict::kInvalid
                          : radius == 0                  ? Verdict::kVacuous
                                                         : Verdict::kSound;
      found[kRadius] = greater(radius, found[kRadius]);
      found[kWorst] = greater(T(int(own)), found[kWorst]);
    }
    reduce.all<Max>(found);
    largest_radius = found[kRadius];
    scale = scale_if_extreme(greater(found[kMagnitude], largest_radius));
    verdict = is_finite(found[kMagnitude]) ? Verdict(int(found[kWorst])) : Verdict::kInvalid;
  }
};

}  // namespace
}  // namespace wfsl::cuda
