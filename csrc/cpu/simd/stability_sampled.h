// Counts each query's losses over sampled redraws, with a query in each lane.
//
// A thread takes whole blocks of draws past all the queries, so a redraw is made and measured once.
// Within a block, the nearest rival of a run of draws and a panel of queries stays in the inner
// cache while the classes pass by. Terms that outgrow the caches meet all the block's runs at once.
#pragma once

#include "cpu/simd/stability_terms.h"

namespace wfsl::cpu {
namespace {

constexpr int kTallyVectors = 4;

// The redraws of a block. A class's are made when first asked for, since many are never needed.
template <class T>
class DrawBlock {
 public:
  DrawBlock(const StabilityProblem<T>& problem, const StabilityTable<T>& table)
      : problem_(problem),
        table_(table),
        meter_(problem, *table.measured),
        picks_(table.block_draws, table.all_shots),
        squares_(table.block_draws, problem.classes()),
        runs_(table.block_draws / table.run_draws, problem.classes()) {}

  // Returns the number of runs.
  Index start(Index block) {
    first_ = block * table_.block_draws;
    const Index draws = lesser(table_.block_draws, problem_.draws - first_);
    uint32_t* picks = picks_;
    T* squares = squares_;
    Redraws<T>* next = runs_;
    for (Index done = 0; done < draws; done += table_.run_draws) {
      const Index count = lesser(table_.run_draws, draws - done);
      for (Index i = 0; i < problem_.classes(); ++i) {
        *next++ = {count, picks, squares, 0, kNotMade};
        picks += count * table_.classes[i].shots, squares += count;
      }
    }
    return ceil_div(draws, table_.run_draws);
  }

  Index draws(Index run) const { return runs_[run * problem_.classes()].count; }

  WFSL_INLINE const Redraws<T>& of(Index run, Index i) {
    Redraws<T>& redraws = runs_[run * problem_.classes() + i];
    if (redraws.longest == kNotMade) make(run, i, redraws);
    return redraws;
  }

 private:
  static constexpr T kNotMade = -1;

  __attribute__((noinline)) void make(Index run, Index i, Redraws<T>& redraws) {
    const RedrawnClass<T>& of = table_.classes[i];
    sample_picks(ClassSampler(problem_.seed, i, of.points), of.shots,
                 first_ + run * table_.run_draws, redraws.count, redraws.picks);
    meter_.measure(i, of, redraws);
  }

  const StabilityProblem<T>& problem_;
  const StabilityTable<T>& table_;
  RedrawMeter<T> meter_;
  Buffer<uint32_t> picks_;
  Buffer<T> squares_;
  Buffer<Redraws<T>> runs_;
  Index first_ = 0;
};

template <int K, int W, class T>
__attribute__((noinline)) void keep_nearest(const Vector<T>* const* terms,
                                            const Redraws<T>& redraws, const RedrawnClass<T>& of,
                                            Vector<T>* const* nearest) {
  Vector<T>* rows[W];
  const Vector<T>* tables[W];
  for (int w = 0; w < W; ++w) rows[w] = nearest[w], tables[w] = terms[w];
  const Index next_class = of.points * kVectorBytes;
  const auto visit = [&](Index r, int w, Vector<T> distance) __attribute__((always_inline)) {
    prefetch<3>(tables[w], next_class + r * (kVectorBytes / 2));
    rows[w][r] = lesser(distance, rows[w][r]);
  };
  for_each_distance<K, W, T>(tables, redraws, of.shots, visit);
}

// One vector of queries during a run of draws.
template <class T>
struct Contest {
  using V = Vector<T>;
  using Counts = decltype(V{} < V{});

  V own[kMostRunDraws], nearest[kMostRunDraws];  // D of the own class, and of the nearest rival.
  V farthest_own;                                // Below every distance in a lane with no query.
  V rival_allowance;                             // The largest of any rival that could win.
  Counts possible_losses, certain_losses;
  QueryTerms<T> queries;

  void start(Index run, DrawBlock<T>& block, const RedrawnClass<T>* classes) {
    const Index draws = block.draws(run);
    for (Index r = 0; r < draws; ++r) own[r] = -(nearest[r] = splat(T(INFINITY)));
    for (Counts waiting = queries.live(); any_lane(waiting);) {
      int lane = 0;
      while (!waiting[lane]) ++lane;
      const Index i = queries.own_class(lane);
      const auto is_own = queries.owns(i);
      for_each_distance<T>(queries.terms(i), block.of(run, i), classes[i].shots,
                           [&](Index r, V distance) __attribute__((always_inline)) {
                             own[r] = is_own ? distance : own[r];
                             nearest[r] = is_own ? nearest[r] : lesser(distance, nearest[r]);
                           });
      waiting &= ~is_own;
    }
    V farthest = own[0];
    for (Index r = 1; r < draws; ++r) farthest = greater(own[r], farthest);
    farthest_own = farthest, rival_allowance = V{};
  }

  // Whether class i is yet to be measured, and could win some query some draw.
  WFSL_INLINE bool is_open_to(Index i, const Redraws<T>& redraws) {
    const Approach<V>& rival = queries.approach(i);
    const auto is_own = queries.owns(i);
    const auto could_win =
        (rival.least_distance(redraws.least_square, redraws.longest) <= farthest_own) & ~is_own;
    rival_allowance = could_win ? greater(rival.allowance, rival_allowance) : rival_allowance;
    return any_lane(could_win) && !any_lane(is_own);
  }

  void count_losses(Index draws) {
    const V allowance = 2 * (rival_allowance + queries.own_allowance());
    Counts possible = possible_losses, certain = certain_losses;
    for (Index r = 0; r < draws; ++r) {
      possible -= nearest[r] <= own[r];
      certain -= nearest[r] + allowance < own[r];
    }
    possible_losses = possible, certain_losses = certain;
  }
};

template <class T>
void meet_rival(Contest<T>* contests, Index vectors, Index i, const RedrawnClass<T>& rival,
                Index run, DrawBlock<T>& block) {
  bool is_in_reach = false;
  for (Index v = 0; v < vectors && !is_in_reach; ++v) {
    const Vector<T> least =
        contests[v].queries.approach(i).least_distance(T(0), rival.rounding.reach);
    is_in_reach = any_lane(least <= contests[v].farthest_own);
  }
  if (!is_in_reach) return;

  const Redraws<T>& redraws = block.of(run, i);
  const Vector<T>* terms[kTallyVectors];
  Vector<T>* nearest[kTallyVectors];
  Index open = 0;
  for (Index v = 0; v < vectors; ++v) {
    terms[open] = contests[v].queries.terms(i), nearest[open] = contests[v].nearest;
    open += contests[v].is_open_to(i, redraws);
  }
  if (open == 0) return;
  with_shots(rival.shots, [&](auto shots) {
    with_constant<kTallyVectors>(open, [&](auto width) {
      keep_nearest<decltype(shots)::value, decltype(width)::value>(terms, redraws, rival, nearest);
    });
  });
}

// Its items are blocks of draws.
template <class T>
Findings tally_sampled(const StabilityProblem<T>& problem, const StabilityTable<T>& table,
                       Index begin, Index end) {
  constexpr Index kPanel = kTallyVectors * kLanes<T>;
  DrawBlock<T> block(problem, table);
  const Buffer<Contest<T>> contests(table.runs_together, kTallyVectors);
  for (Index b = begin; b < end; ++b) {
    const Index runs = block.start(b);
    for (Index first = 0; first < table.embeds.rows; first += kPanel) {
      const Index count = lesser(kPanel, table.embeds.rows - first);
      const Index vectors = ceil_div(count, kLanes<T>);
      const auto each_contest = [&](Index together, auto visit) {
        for (Index k = 0; k < together; ++k) {
          for (Index v = 0; v < vectors; ++v) visit(contests[k * kTallyVectors + v], k, v);
        }
      };
      each_contest(table.runs_together, [&](Contest<T>& contest, Index, Index v) {
        contest.queries = QueryTerms<T>(problem, table, first / kLanes<T> + v);
        contest.possible_losses = contest.certain_losses = typename Contest<T>::Counts{};
      });
      for (Index run = 0; run < runs; run += table.runs_together) {
        const Index together = lesser(table.runs_together, runs - run);
        each_contest(together, [&](Contest<T>& contest, Index k, Index) {
          contest.start(run + k, block, table.classes);
        });
        for (Index i = 0; i < problem.classes(); ++i) {
          for (Index k = 0; k < together; ++k) {
            meet_rival<T>(contests + k * kTallyVectors, vectors, i, table.classes[i], run + k,
                          block);
          }
        }
        each_contest(together, [&](Contest<T>& contest, Index k, Index) {
          contest.count_losses(block.draws(run + k));
        });
      }
      each_contest(table.runs_together, [&](const Contest<T>& contest, Index, Index v) {
        const auto add = [](Index& total, Index more) {
          if (more != 0) __atomic_fetch_add(&total, more, __ATOMIC_RELAXED);
        };
        for (Index lane = 0; lane < lesser<Index>(kLanes<T>, count - v * kLanes<T>); ++lane) {
          Tally& tally = table.tallies[first + v * kLanes<T> + lane];
          add(tally.possible_losses, contest.possible_losses[lane]);
          add(tally.certain_losses, contest.certain_losses[lane]);
        }
      });
    }
  }
  return 0;
}

}  // namespace
}  // namespace wfsl::cpu
