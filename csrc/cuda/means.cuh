// One pack of a class's mean. As on the CPU, it averages the differences from the class's first
// point.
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
    load_packs<T>(points, first, d, fetched);
    WFSL_UNROLL
    for (int k = 0; k < kPack<T>; ++k) {
      T run = 0;
      WFSL_UNROLL
      for (int p = 0; p < kPointsInFlight; ++p) {
        const T difference = first + p < points.rows ? fetched[p].at[k] - anchor.at[k] : 0;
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

}  // namespace
}  // namespace wfsl::cuda
