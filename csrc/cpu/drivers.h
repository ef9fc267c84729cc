// Runs each op on the CPU with up to `threads` threads. Results do not depend on their number.
#pragma once

#include <atomic>

#include "cpu/buffer.h"
#include "cpu/isa.h"
#include "cpu/line_transport.h"
#include "cpu/parallel.h"

namespace wfsl::cpu {
namespace detail {

// Threads split queries at multiples of this, which keeps vectors of queries full.
constexpr Index kQueryStep = kMostLanes / 2;

constexpr Index kPiecesPerThread = 32;

inline double class_work(const Support& support) {
  return double(support.total) / double(support.classes) * double(support.width()) * kReadCost;
}

// How threads share a problem: its items, the multiples to split them at, and the work of each.
struct Sharing {
  Index items, step;
  double work_per_item;
};

template <class T>
Sharing sharing(const PrototypesProblem<T>& problem, int) {
  return {problem.episodes * problem.support.classes, 1, class_work(problem.support)};
}

template <class T>
Sharing sharing(const RadiiBackwardProblem<T>& problem, int) {
  return {problem.episodes * problem.support.classes, 1, 2 * class_work(problem.support)};
}

inline Sharing sharing(const Queries& problem, int threads) {
  const Index queries = problem.episodes * problem.queries();
  return {queries, queries >= kQueryStep * threads ? kQueryStep : 1,
          (double(problem.classes()) + kReadCost) * double(problem.width() + 32)};
}

template <class T>
Sharing sharing(const EpisodesProblem<T>& problem, int) {
  const double rows = double(problem.ways) * double(problem.shots + problem.queries);
  return {problem.episodes, 1,
          rows * (double(problem.ways) + kReadCost) * double(problem.pool.width())};
}

// The solver's work on a pair of points is like that of a few dozen more coordinates.
template <class T>
Sharing sharing(const WassersteinProblem<T>& problem, int) {
  const double pairs = double(problem.queries()) * double(problem.classes());
  return {problem.episodes, 1, pairs * 4 * double(problem.width() + 64)};
}

// Sorting a point takes about as long as this many multiply-adds.
constexpr double kSortCost = 500;

// Offsets past this size are formed again for each group of queries, and never stored.
constexpr double kMostOffsetBytes = 1 << 20;

// Reading the points twice, and the products of their offsets.
inline double measure_work(const Support& support) {
  const Index size = lesser(support.total / support.classes, support.width());
  return class_work(support) * (2 + double(size) / (2 * kReadCost));
}

inline double bound_query_work(const Support& support) {
  return double(support.total + support.classes) * double(support.width() + 16);
}

// Measures the classes of each episode, and calls finish(table, whether they are the last one's).
// share(items, step, work, body) runs a stage.
template <class T, class Share, class Finish>
Findings measure_episodes(const BoundProblem<T>& problem, Index begin, Index end, Share share,
                          Finish finish) {
  const auto& kernels = active_kernels<T>().bound;
  const Support& support = problem.support;
  const Index classes = support.classes, stride = round_up(support.width(), kMostLanes);
  const bool keep = double(support.total) * double(stride) * sizeof(T) <= kMostOffsetBytes;
  const Buffer<T> high(classes, stride), low(classes, stride), extents(classes);
  const Buffer<T> offsets(keep ? support.total : 0, stride), excess(support.total);
  const Buffer<OffsetSums> sums(classes);
  const Buffer<ClassSpread<T>> spreads(classes);
  const Buffer<bool> needs_low(classes);
  ClassTable<T> table{begin,  stride, high,    low,       extents, 1, offsets,
                      excess, sums,   spreads, needs_low, {},      0};

  const auto stage = [&](auto kernel, double work) {
    return share(classes, 1, work,
                 [&](Index first, Index last) { return kernel(problem, table, first, last); });
  };
  const auto repeats = [&](const Batch& batch) {
    return batch[table.episode].data == batch[table.episode - 1].data;
  };
  Findings findings = 0;
  for (; table.episode < end; ++table.episode) {
    const bool same_classes = table.episode > begin && repeats(support.points) &&
                              repeats(problem.protos) && repeats(problem.shots);
    if (!same_classes) {
      stage(kernels.center_classes, class_work(support));
      findings |= kernels.survey_episode(problem, table);
      stage(kernels.measure_classes, measure_work(support));
    }
    findings |= finish(table, same_classes);
  }
  return findings;
}

template <class T>
Findings bound_episodes(const BoundProblem<T>& problem, Index begin, Index end, int threads) {
  const auto share = [&](Index items, Index step, double work, auto body) {
    return parallel_for(items, step, work, threads, body);
  };
  const auto alone = [](Index items, Index, double, auto body) { return body(Index{0}, items); };
  const auto bound_queries = active_kernels<T>().bound.bound_queries;
  const Support& support = problem.support;
  const auto share_queries = [&](auto body) {
    return share(problem.queries(), kQueryStep, bound_query_work(support), body);
  };
  // A small table is made again sooner than it is fetched from another core's cache.
  if (measure_work(support) * double(support.classes) < 2 * kWorkPerThread) {
    return share_queries([&](Index first, Index last) {
      return measure_episodes(problem, begin, end, alone, [&](const ClassTable<T>& table, bool) {
        return bound_queries(problem, table, first, last);
      });
    });
  }
  return measure_episodes(problem, begin, end, share, [&](const ClassTable<T>& table, bool) {
    return share_queries(
        [&](Index first, Index last) { return bound_queries(problem, table, first, last); });
  });
}

// Threads take whole episodes when there are enough, and otherwise share each one.
inline bool splits_by_episode(Index episodes, int threads) {
  return episodes >= 4 * Index{threads} || episodes % threads == 0;
}

// Calls body(begin, end, the threads that share each of those episodes).
template <class Body>
Findings share_episodes(const Queries& problem, const Support& points, int threads, Body body) {
  const bool by_episode = splits_by_episode(problem.episodes, threads);
  const double work = bound_query_work(points) * double(problem.queries() + 16);
  return parallel_for(
      problem.episodes, 1, work, by_episode ? threads : 1,
      [&](Index begin, Index end) { return body(begin, end, by_episode ? 1 : threads); });
}

template <template <class> class Problem, class T>
Findings share_items(const Problem<T>& problem, int threads) {
  const auto kernel = active_kernels<T>().of(problem).run;
  const auto [items, step, work_per_item] = sharing(problem, threads);
  return parallel_for(items, step, work_per_item, threads,
                      [&](Index begin, Index end) { return kernel(problem, begin, end); });
}

// Rows that need converting are copied whole by every thread that reads them.
template <class T>
bool is_read_in_place(const Matrix& rows) {
  return rows.dtype == kDTypeOf<T> && rows.column_stride == sizeof(T) &&
         rows.width % kMostLanes == 0;
}

}  // namespace detail

// Every op that is one function. Those with stages have a `run` of their own.
template <template <class> class Problem, class T>
Findings run(const Problem<T>& problem, int threads) {
  return detail::share_items(problem, threads);
}

template <class T>
Findings run(const DistancesProblem<T>& problem, int threads) {
  if (problem.episodes * problem.queries() != 1 || !is_by_product(problem) ||
      !detail::is_read_in_place<T>(problem.protos.first)) {
    return detail::share_items(problem, threads);
  }
  const auto& kernels = active_kernels<T>().distances;
  parallel_for(
      problem.classes(), kMostLanes, 4 * double(problem.width()), threads,
      [&](Index begin, Index end) { return kernels.measure_classes(problem, begin, end); });
  kernels.finish_row(problem);
  return 0;
}

template <class T>
Findings run(const WassersteinProblem<T>& problem, int threads) {
  if (problem.width() > 1) return detail::share_items(problem, threads);
  const double work = detail::kSortCost * double(problem.queries() + problem.classes());
  return parallel_for(problem.episodes, 1, work, threads,
                      [&](Index begin, Index end) { return line_distances(problem, begin, end); });
}

// Any episode may read any row, so a thread on a faster core may as well take more of them.
template <class T>
Findings run(const EpisodesProblem<T>& problem, int threads) {
  const auto kernel = active_kernels<T>().of(problem).run;
  const auto [episodes, step, work] = detail::sharing(problem, threads);
  const Index piece = ceil_div(episodes, threads > 1 ? detail::kPiecesPerThread * threads : 1);
  std::atomic<Index> next{0};
  return parallel_for(episodes, step, work, threads, [&, all = episodes](Index, Index) {
    for (Index first; (first = next.fetch_add(piece)) < all;) {
      kernel(problem, first, lesser(all, first + piece));
    }
    return Findings{0};
  });
}

template <class T>
Findings run(const BoundProblem<T>& problem, int threads) {
  if (problem.queries() == 0) return 0;
  return detail::share_episodes(problem, problem.support, threads,
                                [&](Index begin, Index end, int team) {
                                  return detail::bound_episodes(problem, begin, end, team);
                                });
}

}  // namespace wfsl::cpu
