// Wasserstein distances from each class's mean to its points, with a block for each class.
//
// A thread owns some columns throughout. The pass after the mean finds the class in cache.
#pragma once

#include "cuda/prototypes.cuh"

namespace wfsl::cuda {
namespace {

constexpr int kPointChunk = 5;

#define WFSL_FOR_OWN_COLUMNS(d, width) \
  for (Index d = thread_id() * kPack<T>; d < (width); d += thread_count() * kPack<T>)

template <class T>
int threads_for_width(Index width) {
  const Index warps = ceil_div(width, kWarp * kPack<T>);
  return kWarp * int(ceil_div(warps, ceil_div(warps, kMostWarps)));
}

// A class, and the row that holds its mean's shift from its first point.
template <class T>
struct CenteredClass {
  Matrix points;
  T* shifts;

  WFSL_DEVICE MeanPack<T> mean(Index d) const {
    return {load_pack<T>(points, 0, d), load_pack<T>(dense_rows(shifts, 1, points.width), 0, d)};
  }

  // Those past the last point are 0.
  WFSL_DEVICE void offsets(const MeanPack<T>& center, Index first, Index d, T scale,
                           Pack<T> (&out)[kPointChunk]) const {
    WFSL_UNROLL
    for (int p = 0; p < kPointChunk; ++p) {
      out[p] = first + p < points.rows ? load_pack<T>(points, first + p, d) : Pack<T>{};
    }
    WFSL_UNROLL
    for (int p = 0; p < kPointChunk; ++p) {
      if (first + p < points.rows) out[p] = center.offset(out[p], scale);
    }
  }
};

template <class T>
WFSL_KERNEL radii_kernel(WFSL_ARGUMENT RadiiProblem<T> problem) {
  Arena arena = shared_arena();
  const BlockReducer reduce(arena);
  const Support& support = problem.support;
  const Index width = support.width();
  WFSL_FOR_EACH_TASK (slot, problem.episodes * support.classes) {
    // The output row holds the shift until the last chunk of points has used it.
    const CenteredClass<T> own{support.members(slot / support.classes, slot % support.classes),
                               problem.centers + slot * width};
    T extent = 0;
    WFSL_FOR_OWN_COLUMNS (d, width) {
      store_pack(own.shifts, d, width, average<T>(own.points, d, extent).shift);
    }
    const T scale = scale_if_extreme(reduce.one<Max>(extent));

    double manhattan = 0;
    CompensatedSum<double> square;
    T largest_square = 0;
    for (Index first = 0; first < own.points.rows; first += kPointChunk) {
      T sums[kPointChunk + 1] = {};
      WFSL_FOR_OWN_COLUMNS (d, width) {
        const MeanPack<T> center = own.mean(d);
        Pack<T> offsets[kPointChunk];
        own.offsets(center, first, d, scale, offsets);
        WFSL_UNROLL
        for (int i = 0; i < kPointChunk * kPack<T>; ++i) {
          const T offset = offsets[i % kPointChunk].at[i / kPointChunk];
          sums[i % kPointChunk] += offset * offset;
          sums[kPointChunk] += Math<T>::abs(offset);
        }
        if (first + kPointChunk >= own.points.rows) {
          store_pack(own.shifts, d, width, refined(center, own.points, d));
        }
      }
      reduce.all<Sum>(sums);
      manhattan += sums[kPointChunk];
      WFSL_UNROLL
      for (int p = 0; p < kPointChunk; ++p) {
        square.add(sums[p]);
        largest_square = Max::of(sums[p], largest_square);
      }
    }
    if (thread_id() == 0) {
      const double size = double(own.points.rows);
      problem.w1[slot] = T(manhattan / size) / scale;
      problem.w2[slot] = Math<T>::sqrt(T(square.total / size)) / scale;
      problem.winf[slot] = Math<T>::sqrt(largest_square) / scale;
    }
  }
}

template <class Launcher, class T>
void launch(Launcher& launcher, const RadiiProblem<T>& problem) {
  launcher.run(radii_kernel<T>, problem.episodes * problem.support.classes,
               threads_for_width<T>(problem.support.width()), bytes_of<BlockReducer>(), problem);
}

}  // namespace
}  // namespace wfsl::cuda
