// Wasserstein distances from each class's mean to its points, with a team for each class.
//
// The pass after the mean finds the class in cache. A large class takes a team for each piece.
#pragma once

#include "cuda/large_classes.cuh"

namespace wfsl::cuda {
namespace {

constexpr int kPointChunk = 5;

// A class, and the row that holds its mean's shift from its first point.
template <class T>
struct CenteredClass {
  Matrix points;
  T* shifts;

  WFSL_DEVICE MeanPack<T> mean(Index d) const {
    return {load_pack<T>(points, 0, d), load_pack<T>(dense_rows(shifts, 1, points.width), 0, d)};
  }

  // Those from `end` on are 0.
  WFSL_DEVICE void offsets(const MeanPack<T>& center, Index first, Index end, Index d, T scale,
                           Pack<T> (&out)[kPointChunk]) const {
    load_packs<T>(points, first, d, out);
    WFSL_UNROLL
    for (int p = 0; p < kPointChunk; ++p) {
      out[p] = first + p < end ? center.offset(out[p], scale) : Pack<T>{};
    }
  }
};

// Calls visit(slot, points) on every team. One with nothing to do gets no rows and no columns,
// since it must still reduce beside the others of its warp.
template <class Visit>
WFSL_DEVICE void for_each_class(const Support& support, Index episodes, const Team& team,
                                Visit visit) {
  const Index slots = episodes * support.classes, teams = thread_count() / team.size();
  WFSL_FOR_EACH_TASK (task, ceil_div(slots, teams)) {
    const Index wanted = task * teams + team.index(), slot = lesser(wanted, slots - 1);
    Matrix points = support.members(slot / support.classes, slot % support.classes);
    if (wanted >= slots) points.rows = points.width = 0;
    visit(slot, points);
  }
}

template <class T>
struct Spread {
  T w1, w2, winf;

  WFSL_DEVICE void write(const RadiiProblem<T>& problem, Index slot) const {
    problem.w1[slot] = w1, problem.w2[slot] = w2, problem.winf[slot] = winf;
  }
};

// Of the points from `begin` to `end`. `extent` is this thread's share of how far they reach.
template <class T>
WFSL_DEVICE Spread<T> spread_of(const CenteredClass<T>& own, Index begin, Index end, T extent,
                                const Team& team) {
  const T scale = scale_if_extreme(team.one<Max>(extent));
  double manhattan = 0;
  CompensatedSum<double> square;
  T largest_square = 0;
  for (Index first = begin, last = team.longest(end); first < last; first += kPointChunk) {
    T sums[kPointChunk + 1] = {};
    WFSL_FOR_OWN_COLUMNS (d, team, first < end ? own.points.width : 0) {
      Pack<T> offsets[kPointChunk];
      own.offsets(own.mean(d), first, end, d, scale, offsets);
      WFSL_UNROLL
      for (int i = 0; i < kPointChunk * kPack<T>; ++i) {
        const T offset = offsets[i % kPointChunk].at[i / kPointChunk];
        sums[i % kPointChunk] += offset * offset;
        sums[kPointChunk] += Math<T>::abs(offset);
      }
    }
    team.all<Sum>(sums);
    if (first >= end) continue;
    manhattan += sums[kPointChunk];
    WFSL_UNROLL
    for (int p = 0; p < kPointChunk; ++p) {
      square.add(sums[p]);
      largest_square = Max::of(sums[p], largest_square);
    }
  }
  const double size = double(end - begin);
  return {T(manhattan / size) / scale, Math<T>::sqrt(T(square.total / size)) / scale,
          Math<T>::sqrt(largest_square) / scale};
}

template <class T>
WFSL_KERNEL radii_kernel(WFSL_ARGUMENT RadiiProblem<T> problem, int team_size) {
  Arena arena = shared_arena();
  const BlockReducer reduce(arena);
  const Team team(reduce, team_size);
  for_each_class(problem.support, problem.episodes, team, [&](Index slot, Matrix points) {
    if (is_large(points.rows)) points.rows = points.width = 0;
    // The output row holds the shift until the points have used it.
    const CenteredClass<T> own{points, problem.centers + slot * points.width};
    T extent = 0;
    WFSL_FOR_OWN_COLUMNS (d, team, points.width) {
      store_pack(own.shifts, d, points.width, average<T>(points, d, extent).shift);
    }
    const Spread<T> spread = spread_of(own, 0, points.rows, extent, team);
    WFSL_FOR_OWN_COLUMNS (d, team, points.width) {
      store_pack(own.shifts, d, points.width, refined(own.mean(d), points, d));
    }
    if (team.rank() == 0 && points.rows > 0) spread.write(problem, slot);
  });
}

template <class T>
WFSL_KERNEL piece_radii_kernel(WFSL_ARGUMENT RadiiProblem<T> problem, PieceMeans<T> means,
                               Spread<T>* spreads) {
  Arena arena = shared_arena();
  const BlockReducer reduce(arena);
  const Team team(reduce, thread_count());
  WFSL_FOR_EACH_TASK (slot, means.slots) {
    const Piece piece(problem.support, slot);
    if (!piece.exists()) continue;
    const Index width = piece.members.width, step = slot - piece.first_slot;
    const CenteredClass<T> own{piece.members, means.shifts + piece.first_slot * width};
    const Matrix points = piece.members.slice(piece.start(step), piece.size(step));
    T extent = 0;
    WFSL_FOR_OWN_COLUMNS (d, team, width) {
      const MeanPack<T> mean = own.mean(d);
      average_about<T>(mean.anchor, 0, points, d, extent);
      extent = largest_magnitude(mean.shift, extent);
    }
    const Spread<T> spread = spread_of(own, piece.start(step), piece.start(step + 1), extent, team);
    if (thread_id() == 0) spreads[slot] = spread;
  }
}

// A warp for each large class.
template <class T>
WFSL_KERNEL join_radii_kernel(WFSL_ARGUMENT RadiiProblem<T> problem, Index slots,
                              const Spread<T>* spreads) {
  warp_for_each(slots, [&](Index slot) {
    const Piece piece(problem.support, slot);
    if (!piece.exists() || slot != piece.first_slot) return;
    T winf = 0;
    WFSL_FOR_OWN_CLASSES (step, kWarp, piece.count) winf = Max::of(spreads[slot + step].winf, winf);
    winf = warp_reduce<Max>(winf);
    const double scale = unit_scale(double{winf}), size = double(piece.members.rows);
    CompensatedSum<double> manhattan, square;
    WFSL_FOR_OWN_CLASSES (step, kWarp, piece.count) {
      const double w2 = spreads[slot + step].w2 * scale, points = double(piece.size(step));
      manhattan.add(points * (spreads[slot + step].w1 * scale));
      square.add(points * (w2 * w2));
    }
    const Spread<T> spread{T(warp_reduce<Sum>(manhattan.total) / size / scale),
                           T(::sqrt(warp_reduce<Sum>(square.total) / size) / scale), winf};
    if (lane_id() == 0) spread.write(problem, piece.class_slot);
  });
}

template <class Launcher, class T>
void launch(Launcher& launcher, const RadiiProblem<T>& problem) {
  const Support& support = problem.support;
  const TeamShape shape = TeamShape::for_width<T>(support.width());
  launcher.run(radii_kernel<T>, ceil_div(problem.episodes * support.classes, shape.teams()),
               shape.threads, bytes_of<BlockReducer>(), problem, shape.size);
  if (!may_have_large_class(support)) return;

  const PieceMeans<T> means = average_large_classes<T>(launcher, problem);
  auto* spreads = allocate<Spread<T>>(launcher, means.slots);
  launcher.run(piece_radii_kernel<T>, means.slots, threads_for_width<T>(support.width()),
               bytes_of<BlockReducer>(), problem, means, spreads);
  launcher.run(join_radii_kernel<T>, ceil_div(means.slots, kMostWarps), kMostThreads, 0, problem,
               means.slots, spreads);
}

}  // namespace
}  // namespace wfsl::cuda
