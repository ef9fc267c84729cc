// Runs the backward passes of the two sound bounds. Each stage gives a result to one thread alone,
// so the gradients do not depend on the number of threads.
#pragma once

#include "cpu/drivers.h"

namespace wfsl::cpu {
namespace detail {

constexpr Index kMostSlopeBytes = 8 << 20;

// Threads split columns at multiples of this, so that they write to different cache lines.
constexpr Index kColumnStep = 2 * kMostLanes;

// Takes an episode's queries through the stages that both bounds have, a batch at a time.
template <class T>
class SlopeBatches {
 public:
  // `totalled` rows of the table follow the weights.
  SlopeBatches(const Pairs<T>& pairs, const PullKernels<T>& kernels, Index totalled, int threads)
      : pairs_(pairs),
        kernels_(kernels),
        rows_(pairs.points.total + totalled),
        capacity_(round_up(
            lesser(pairs.embeds.first.rows, kMostSlopeBytes / (rows_ * Index{sizeof(T)}) + 1),
            kMostLanes)),
        slopes_(capacity_, rows_),
        threads_(threads) {}

  // weigh(table, begin, end) fills the table for some of its queries.
  template <class Weigh>
  SlopeTable<T> run(Index episode, T scale, T* totals, Weigh weigh) const {
    const Index queries = pairs_.embeds.first.rows, points = pairs_.points.total;
    SlopeTable<T> table{episode, 0, 0, rows_, slopes_, totals, scale};
    for (; table.first < queries; table.first += capacity_) {
      table.count = lesser(capacity_, queries - table.first);
      const auto stage = [&](auto kernel, Index items, Index step, double work) {
        parallel_for(items, step, work, threads_,
                     [&](Index begin, Index end) { return kernel(pairs_, table, begin, end); });
      };
      parallel_for(table.count, kMostLanes, bound_query_work(pairs_.points), threads_,
                   [&](Index begin, Index end) { return weigh(table, begin, end); });
      stage(kernels_.pull_columns, pairs_.points.width(), kColumnStep,
            2 * double(table.count) * double(points));
      stage(kernels_.total_rows, rows_ - points, kMostLanes, double(table.count));
    }
    return table;
  }

 private:
  Pairs<T> pairs_;
  const PullKernels<T>& kernels_;
  Index rows_, capacity_;
  Buffer<T> slopes_;
  int threads_;
};

}  // namespace detail

template <class T>
Findings run(const BoundBackwardProblem<T>& problem, int threads) {
  const auto& kernels = active_kernels<T>().bound_backward;
  const Support& support = problem.support;
  detail::share_episodes(problem, support, threads, [&](Index begin, Index end, int team) {
    const detail::SlopeBatches<T> batches(problem.pairs(), kernels, support.total + support.classes,
                                          team);
    const Buffer<T> totals(support.total + support.classes);
    const auto share = [&](Index items, Index step, double work, auto body) {
      return parallel_for(items, step, work, team, body);
    };
    return detail::measure_episodes<T>(
        problem, begin, end, share, [&](const ClassTable<T>& classes, bool) {
          const SlopeTable<T> last = batches.run(
              classes.episode, classes.scale, totals, [&](auto& table, Index first, Index stop) {
                return kernels.weigh_queries(problem, classes, table, first, stop);
              });
          return share(support.classes, 1, detail::measure_work(support), [&](Index a, Index b) {
            return kernels.finish_classes(problem, classes, last, a, b);
          });
        });
  });
  return 0;  // The forward pass has reported the bad values.
}

template <class T>
Findings run(const BallBoundBackwardProblem<T>& problem, int threads) {
  const auto& kernels = active_kernels<T>().ball_bound_backward;
  const Pairs<T> pairs = problem.pairs();
  return detail::share_episodes(
      problem, pairs.points, threads, [&](Index begin, Index end, int team) {
        const detail::SlopeBatches<T> batches(pairs, kernels, problem.classes(), team);
        for (Index episode = begin; episode < end; ++episode) {
          batches.run(episode, 1, problem.for_radii + episode * problem.classes(),
                      [&](auto& table, Index first, Index stop) {
                        return kernels.weigh_queries(problem, table, first, stop);
                      });
        }
        return Findings{0};
      });
}

}  // namespace wfsl::cpu
