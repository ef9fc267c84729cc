// Class means. As on the CPU, they average the differences from the class's first point.
#pragma once

#include "cuda/pack.cuh"

namespace wfsl::cuda {
namespace {

constexpr int kPointsInFlight = 4;

// One pack of a class's mean, which is anchor + shift.
template <class T>
struct MeanPack {
  Pack<T> anchor, shift;

  WFSL_DEVICE Pack<T> rounded() const {
    return make_pack<T>([&](int k) { return anchor.at[k] + shift.at[k]; });
  }

  WFSL_DEVICE Pack<T> offset(const Pack<T>& point, T scale) const {
    return make_pack<T>(
        [&](int k) { return ((point.at[k] - anchor.at[k]) - shift.at[k]) * scale; });
  }
};

// Raises `extent` to the largest difference from the anchor in one coordinate.
template <class T>
WFSL_DEVICE MeanPack<T> average_about(const Pack<T>& anchor, Index skipped, const Matrix& points,
                                      Index d, T& extent) {
  CompensatedSum<T> sums[kPack<T>];
  for (Index first = skipped; first < points.rows; first += kPointsInFlight) {
    Pack<T> fetched[kPointsInFlight];
    WFSL_UNROLL
    for (int p = 0; p < kPointsInFlight; ++p) {
      fetched[p] = first + p < points.rows ? load_pack<T>(points, first + p, d) : anchor;
    }
    WFSL_UNROLL
    for (int k = 0; k < kPack<T>; ++k) {
      T run = 0;
      WFSL_UNROLL
      for (int p = 0; p < kPointsInFlight; ++p) {
        const T difference = fetched[p].at[k] - anchor.at[k];
        run += difference;
        extent = greater(Math<T>::abs(difference), extent);
      }
      sums[k].add(run);
    }
  }
  return {anchor, make_pack<T>([&](int k) { return sums[k].total / T(points.rows); })};
}

template <class T>
WFSL_DEVICE MeanPack<T> average(const Matrix& points, Index d, T& extent) {
  return average_about<T>(load_pack<T>(points, 0, d), 1, points, d, extent);
}

// The mean that users get. `rough` is what `average` gave.
template <class T>
WFSL_DEVICE Pack<T> refined(const MeanPack<T>& rough, const Matrix& points, Index d) {
  T extent = 0;
  if (points.rows <= kMeanBlock) return rough.rounded();
  return average_about<T>(rough.rounded(), 0, points, d, extent).rounded();
}

template <class T>
WFSL_DEVICE Pack<T> class_mean(const Matrix& points, Index d) {
  T extent = 0;
  return refined(average<T>(points, d, extent), points, d);
}

// A thread for each pack of each mean.
template <class T>
WFSL_KERNEL prototypes_kernel(WFSL_ARGUMENT PrototypesProblem<T> problem) {
  const Support& support = problem.support;
  const Index packs = ceil_div(support.width(), kPack<T>);
  const Index items = problem.episodes * support.classes * packs;
  WFSL_FOR_EACH_TASK (task, ceil_div(items, thread_count())) {
    const Index item = task * thread_count() + thread_id();
    if (item >= items) return;
    const Index slot = item / packs, d = item % packs * kPack<T>;
    const Matrix points = support.members(slot / support.classes, slot % support.classes);
    store_pack(problem.centers + slot * points.width, d, points.width, class_mean<T>(points, d));
  }
}

template <class Launcher, class T>
void launch(Launcher& launcher, const PrototypesProblem<T>& problem) {
  const Support& support = problem.support;
  const Index items = problem.episodes * support.classes * ceil_div(support.width(), kPack<T>);
  launcher.run(prototypes_kernel<T>, ceil_div(items, kMostThreads), kMostThreads, 0, problem);
}

}  // namespace
}  // namespace wfsl::cuda
