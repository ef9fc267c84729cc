// What `stability` needs of each redraw whatever the query, with a warp for each.
#pragma once

#include "core/stability.h"
#include "cuda/bound.cuh"

namespace wfsl::cuda {
namespace {

constexpr Index kRedrawsOfBlock = 128;

template <class T>
struct RedrawnClass {
  ClassRounding<T> rounding;
  Index points, shots;
  Index count;  // Of its redraws, or 0 if its shots do not fit the problem.
};

// For a run of episodes.
template <class T>
struct RedrawWorkspace {
  Index first_episode = 0;
  RedrawnClass<T>* classes;  // [episodes, N]
  T* squares;                // [episodes, N, draws] |c'|^2
  double* chances;           // The same, when exact.

  RedrawWorkspace(Arena& arena, const StabilityProblem<T>& problem, Index episodes)
      : classes(arena.take<RedrawnClass<T>>(episodes * problem.classes())),
        squares(arena.take<T>(episodes * problem.classes() * problem.draws)),
        chances(arena.take<double>(problem.exact * episodes * problem.classes() * problem.draws)) {}
};

// Makes a class's redraws as they are needed, which costs less than reading them from memory.
template <bool Exact>
class Redrawer {
 public:
  template <class T>
  WFSL_DEVICE Redrawer(uint64_t seed, Index position, const RedrawnClass<T>& of)
      : sampler_(seed, position, of.points),
        points_(of.points),
        shots_(of.shots),
        count_(of.count) {}

  WFSL_DEVICE auto redraw(Index r) const {
    if constexpr (Exact) {
      return ListedRedraw(points_, shots_, count_, r);
    } else {
      return sampler_.redraw(r);
    }
  }

 private:
  ClassSampler sampler_;
  Index points_, shots_, count_;
};

// The lanes of a warp share the columns.
template <class T, class Redraw>
WFSL_DEVICE T redraw_square(const CenteredClass<T>& own, const Redraw& start, Index shots,
                            T scale) {
  CompensatedSum<T> square;
  for (Index d = lane_id() * kPack<T>; d < own.points.width; d += kWarp * kPack<T>) {
    const MeanPack<T> mean = own.mean(d);
    Redraw redraw = start;
    CompensatedSum<T> sums[kPack<T>];
    for (int shot = 0; shot < int(shots); ++shot) {
      const Pack<T> offset = mean.offset(load_pack<T>(own.points, redraw.next(), d), scale);
      WFSL_UNROLL
      for (int k = 0; k < kPack<T>; ++k) sums[k].add(offset.at[k]);
    }
    WFSL_UNROLL
    for (int k = 0; k < kPack<T>; ++k) square.add(sums[k].total * sums[k].total);
  }
  return warp_reduce<Sum>(square.total) / (T(shots) * T(shots));
}

template <bool Exact, class T>
WFSL_KERNEL measure_redraws_kernel(WFSL_ARGUMENT StabilityProblem<T> problem,
                                   ClassWorkspace<T> measured, RedrawWorkspace<T> workspace,
                                   Index episodes) {
  Arena arena = shared_arena();
  const BlockReducer reduce(arena);
  const Support& support = problem.support;
  const Index classes = problem.classes(), pieces = ceil_div(problem.draws, kRedrawsOfBlock);
  WFSL_FOR_EACH_TASK (task, episodes * classes * pieces) {
    const Index slot = task / pieces, first = task % pieces * kRedrawsOfBlock;
    const Index episode = workspace.first_episode + slot / classes, i = slot % classes;
    const ClassRecord<T>* records = measured.records + episode * classes;
    T scale;
    survey_episode(records, classes, reduce, scale);
    RedrawnClass<T> of{{}, support.count(i), shots_of(problem, episode, i), 0};
    of.count = redraws_of(problem, of.points, of.shots);

    if (first == 0) {
      const T* excess = measured.excess + episode * support.total + support.start(i);
      T largest = 0;
      for (Index p = thread_id(); p < of.points; p += thread_count()) {
        largest = greater(excess[p], largest);
      }
      largest = reduce.one<Max>(largest) + records[i].spread.drift * T(of.shots);
      const T reach = Math<T>::sqrt(largest) * (scale / records[i].scale);
      of.rounding =
          class_rounding(records[i].spread_at(scale), reach, of.points, of.shots, problem.width());
      if (thread_id() == 0) workspace.classes[slot] = of;
    }

    const CenteredClass<T> own{support.members(episode, i),
                               measured.shifts + (episode * classes + i) * problem.width()};
    const Redrawer<Exact> redrawer(problem.seed, i, of);
    const Index stop = lesser(first + kRedrawsOfBlock, of.count), row = slot * problem.draws;
    for (Index r = first + warp_id(); r < stop; r += warp_count()) {
      const T square = redraw_square(own, redrawer.redraw(r), of.shots, scale);
      if (lane_id() == 0) workspace.squares[row + r] = square;
    }
    if constexpr (Exact) {
      for (Index r = first + thread_id(); r < stop; r += thread_count()) {
        workspace.chances[row + r] = chance_of(redrawer.redraw(r), of.points, of.shots);
      }
    }
  }
}

}  // namespace
}  // namespace wfsl::cuda
