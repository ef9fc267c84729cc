// The gradient of the sound bound from a class's points. The bound's own kernel projects the
// queries again, a batch at a time.
#pragma once

#include "core/bound_slopes.h"
#include "cuda/bound.cuh"
#include "cuda/pulls.cuh"

namespace wfsl::cuda {
namespace {

template <class T>
struct WeighWorkspace {
  KeptSums<T> kept;  // Its projections become the weights.
  T* summed;         // [queries, M + N] Each point's stretch, and the slope of each `cross`.

  WeighWorkspace(Arena& arena, const BoundProblem<T>& problem, Index queries)
      : kept(KeptSums<T>::take(arena, problem, queries)),
        summed(arena.take<T>(queries * (problem.support.total + problem.classes()))) {}
};

// One query and one class, from the kept projections.
template <class T>
struct ProjectedClass {
  ClassSpread<T> spread;
  Projections<T> sums;
  T of_excess;  // Brings a point's excess to the episode's scale, and divides it by the shots.

  WFSL_DEVICE ProjectedClass(const ClassRecord<T>& record, T scale, const T* projections,
                             const T* excess, Index begin, Index end)
      : spread(record.spread_at(scale)),
        of_excess(scale / record.scale * (scale / record.scale) * spread.per_shot) {
    WFSL_KEEP_ROLLED
    for (Index p = begin; p < end; ++p) sums.add(projections[p], excess[p] * of_excess);
  }
};

template <class T>
WFSL_KERNEL_OF(128)
weigh_points_kernel(WFSL_ARGUMENT BoundBackwardProblem<T> problem,
                    WFSL_ARGUMENT ClassWorkspace<T> measured, const T* scales,
                    WFSL_ARGUMENT WeighWorkspace<T> batch, Index queries, QueryLanes lanes) {
  const Support& support = problem.support;
  lanes.for_each_row(queries, support.classes, [&](Index row, Index classes) {
    const Index slot = batch.kept.first_slot + row, episode = slot / problem.queries();
    const Index own = batch.kept.own_classes[row];
    T* weights = batch.kept.projections + row * support.total;
    T* summed = batch.summed + row * (support.total + support.classes);
    const T* squares = batch.kept.squares + row * support.classes;
    const T* excess = measured.excess + episode * support.total;
    const auto projected = [&](Index i) {
      return ProjectedClass<T>(measured.records[episode * support.classes + i], scales[episode],
                               weights, excess, support.start(i),
                               classes ? support.start(i + 1) : 0);
    };
    const ProjectedClass<T> mine = projected(own);
    const Moments<T> own_moments = moments(squares[own], mine.sums, mine.spread);
    const T tie = tie_level(batch.kept.query_squares[row]);
    const auto sloped = [&](Index i, const ProjectedClass<T>& rival) {
      return sloped_rival(moments(squares[i], rival.sums, rival.spread), own_moments,
                          mine.spread.quadratic, tie);
    };
    __syncwarp();

    // The product is taken again, so that it is 0 whenever one of these chances is 1.
    double product = 1;
    RivalSlopes<T> of_rivals;
    for (Index i = lanes.rank(); i < classes; i += lanes.size) {
      if (i == own) continue;
      const SlopedRival<T> rival = sloped(i, projected(i));
      product *= 1 - double{rival.chance};
      of_rivals.add(rival.slopes);
    }
    product = warp_reduce<Times>(product, lanes.size);
    of_rivals = {lanes.sum(of_rivals.gap),       lanes.sum(of_rivals.lead),
                 lanes.sum(of_rivals.variance),  lanes.sum(of_rivals.linear),
                 lanes.sum(of_rivals.quadratic), 0,
                 lanes.sum(of_rivals.farther)};
    const bool is_flat = product == 0 || !(problem.out[slot] > 0);
    const T factor =
        T(product * problem.grad[episode].template value<double>(slot % problem.queries()));

    for (Index i = lanes.rank(); i < classes; i += lanes.size) {
      const ProjectedClass<T> one = projected(i);
      const auto slopes = ClassSlopes<T>::of(i == own, sloped(i, one).slopes, of_rivals, factor);
      SlopesByPoint<T> by_point(slopes, one.sums, one.spread);
      WFSL_KEEP_ROLLED
      for (Index p = support.start(i), end = support.start(i + 1); p < end; ++p) {
        const PointSlopes<T> point = by_point.next(weights[p], excess[p] * one.of_excess);
        weights[p] = is_flat ? 0 : point.weight;
        summed[p] = is_flat ? 0 : point.stretch;
      }
      summed[support.total + i] = is_flat ? 0 : slopes.cross();
    }
  });
}

// What a class's points gain from their own offsets. The time grows as the square of its size.
template <class T>
WFSL_KERNEL_OF(128)
offset_terms_kernel(WFSL_ARGUMENT BoundBackwardProblem<T> problem,
                    WFSL_ARGUMENT ClassWorkspace<T> measured, const T* scales, const T* totals,
                    int team_size) {
  Arena arena = shared_arena();
  const BlockReducer reduce(arena);
  const Team team(reduce, team_size);
  const Support& support = problem.support;
  for_each_class(support, problem.episodes, team, [&](Index slot, const Matrix& points) {
    const Index episode = slot / support.classes, i = slot % support.classes;
    const Index width = points.width, size = points.rows, longest = team.longest(size);
    const CenteredClass<T> own{points, measured.shifts + slot * width};
    const T scale = scales[episode];
    const T* of_episode = totals + episode * (support.total + support.classes);
    const T* stretches = of_episode + support.start(i);
    const T pairs =
        pair_factor(of_episode[support.total + i], measured.records[slot].spread_at(scale));
    T* out = problem.for_points + (episode * support.total + support.start(i)) * width;

    for (Index p = 0; p < longest; ++p, out += width) {
      for (Index first = 0; first < longest; first += kPointChunk) {
        const Index columns = p < size && first < size ? width : 0;
        Pack<T> offsets[kPointChunk];
        T factors[kPointChunk] = {};
        WFSL_FOR_OWN_COLUMNS (d, team, columns) {
          const MeanPack<T> mean = own.mean(d);
          const Pack<T> mine = mean.offset(load_pack<T>(points, p, d), scale);
          own.offsets(mean, first, size, d, scale, offsets);
          WFSL_UNROLL
          for (int n = 0; n < kPointChunk * kPack<T>; ++n) {
            const int c = n % kPointChunk, k = n / kPointChunk;
            factors[c] += mine.at[k] * offsets[c].at[k];
          }
        }
        team.all<Sum>(factors);
        WFSL_UNROLL
        for (int c = 0; c < kPointChunk; ++c) {
          const T stretch = first + c < size ? stretches[first + c] : 0;
          factors[c] = factors[c] * pairs + stretch * (T(first + c == p) - 1 / T(size));
        }
        WFSL_FOR_OWN_COLUMNS (d, team, columns) {
          own.offsets(own.mean(d), first, size, d, scale, offsets);
          Pack<T> sum{};
          WFSL_UNROLL
          for (int n = 0; n < kPointChunk * kPack<T>; ++n) {
            const int c = n / kPack<T>, k = n % kPack<T>;
            sum.at[k] += factors[c] * offsets[c].at[k];
          }
          add_pack(out, d, width, scaled(sum, scale));
        }
      }
    }
  });
}

template <class Launcher, class T>
void launch(Launcher& launcher, BoundBackwardProblem<T> problem) {
  const Support& support = problem.support;
  problem.out = allocate<T>(launcher, problem.episodes * problem.queries());
  const BoundLaunches<T, Launcher> bounds(launcher, problem);
  const T* scales = bounds.find_scales();
  const Index rows = bounds.tile_rows(), tasks = QueryTask::count(problem, int(rows));
  const Index at_once = batch_of(tasks, bytes_of<WeighWorkspace<T>>(problem, rows));
  auto batch = in_workspace<WeighWorkspace<T>>(launcher, problem, at_once * rows);
  const Index sums = support.total + support.classes;
  T* totals = allocate<T>(launcher, problem.episodes * sums);
  const QueryLanes lanes(support.classes);
  for (Index first = 0; first < tasks; first += at_once) {
    const Index last = lesser(first + at_once, tasks), slot = bounds.slot_of(first);
    const Index queries = bounds.slot_of(last) - slot;
    batch.kept.first_slot = slot;
    bounds.bound(first, last - first, batch.kept);
    launcher.run(weigh_points_kernel<T>, lanes.blocks(queries), kMostThreads, 0, problem,
                 bounds.classes(), scales, batch, queries, lanes);
    pull(launcher, problem.pairs(), {batch.kept.projections, batch.summed, sums, slot, queries},
         scales, totals);
  }
  const TeamShape teams = TeamShape::for_width<T>(support.width());
  launcher.run(offset_terms_kernel<T>, ceil_div(problem.episodes * support.classes, teams.teams()),
               teams.threads, bytes_of<BlockReducer>(), problem, bounds.classes(), scales, totals,
               teams.size);
}

}  // namespace
}  // namespace wfsl::cuda
