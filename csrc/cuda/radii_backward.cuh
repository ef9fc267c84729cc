// The gradient of the class means and their radii, with a team for each class.
#pragma once

#include "core/radii_slopes.h"
#include "cuda/radii.cuh"

namespace wfsl::cuda {
namespace {

// `all_shifts` has room for each class's mean, and `all_squares` for each point's |c|^2.
template <class T>
WFSL_KERNEL_OF(128)
radii_backward_kernel(WFSL_ARGUMENT RadiiBackwardProblem<T> problem, T* all_shifts, T* all_squares,
                      int team_size) {
  Arena arena = shared_arena();
  const BlockReducer reduce(arena);
  const Team team(reduce, team_size);
  const Support& support = problem.support;
  for_each_class(support, problem.episodes, team, [&](Index slot, const Matrix& points) {
    const Index episode = slot / support.classes, i = slot % support.classes;
    const Index width = points.width, size = points.rows;
    const Index start = episode * support.total + support.start(i);
    const CenteredClass<T> own{points, all_shifts + slot * width};
    T extent = 0;
    WFSL_FOR_OWN_COLUMNS (d, team, width) {
      store_pack(own.shifts, d, width, average<T>(points, d, extent).shift);
    }
    const T scale = scale_if_extreme(team.one<Max>(extent));

    T* squares = all_squares + start;
    double total = 0;
    T largest = 0;
    Index ties = 0;
    for (Index first = 0, last = team.longest(size); first < last; first += kPointChunk) {
      T sums[kPointChunk] = {};
      WFSL_FOR_OWN_COLUMNS (d, team, first < size ? width : 0) {
        Pack<T> offsets[kPointChunk];
        own.offsets(own.mean(d), first, size, d, scale, offsets);
        WFSL_UNROLL
        for (int n = 0; n < kPointChunk * kPack<T>; ++n) {
          const T offset = offsets[n % kPointChunk].at[n / kPointChunk];
          sums[n % kPointChunk] += offset * offset;
        }
      }
      team.all<Sum>(sums);
      WFSL_UNROLL
      for (int p = 0; p < kPointChunk; ++p) {
        if (first + p >= size) continue;
        if (team.rank() == 0) squares[first + p] = sums[p];
        total += sums[p];
        ties = sums[p] > largest ? 1 : ties + (sums[p] == largest);
        largest = greater(sums[p], largest);
      }
    }
    __syncthreads();  // The squares are now everyone's to read.

    const auto given = [&](const Batch& grads) { return grads[episode].value<T>(i); };
    const RadiiSlopes<T> slopes(given(problem.of_w1), given(problem.of_w2), given(problem.of_winf),
                                size, T(total), largest, ties);
    WFSL_FOR_OWN_COLUMNS (d, team, width) {
      const MeanPack<T> mean = own.mean(d);
      // The first pass finds what all the points share, and the second writes their gradients.
      Pack<T> shared = load_pack<T>(problem.of_centers[episode], i, d);
      WFSL_KEEP_ROLLED
      for (Index step = 0; step < 2 * size; ++step) {
        const Index p = step < size ? step : step - size;
        const Pack<T> offset = mean.offset(load_pack<T>(points, p, d), scale);
        const T factor = slopes.offset + (squares[p] == largest ? slopes.farthest : 0);
        const Pack<T> slope = make_pack<T>([&](int k) {
          return slopes.sign * AbsoluteDifference::slope(offset.at[k], T(0)) +
                 factor * offset.at[k];
        });
        if (step < size) {
          shared = make_pack<T>([&](int k) { return shared.at[k] - slope.at[k]; });
        } else {
          store_pack(problem.for_points + (start + p) * width, d, width,
                     make_pack<T>([&](int k) { return slope.at[k] + shared.at[k] / T(size); }));
        }
      }
    }
  });
}

template <class Launcher, class T>
void launch(Launcher& launcher, const RadiiBackwardProblem<T>& problem) {
  const Support& support = problem.support;
  const Index slots = problem.episodes * support.classes;
  const TeamShape shape = TeamShape::for_width<T>(support.width());
  T* shifts = allocate<T>(launcher, slots * support.width());
  T* squares = allocate<T>(launcher, problem.episodes * support.total);
  launcher.run(radii_backward_kernel<T>, ceil_div(slots, shape.teams()), shape.threads,
               bytes_of<BlockReducer>(), problem, shifts, squares, shape.size);
}

}  // namespace
}  // namespace wfsl::cuda
