// Tallies each query's losses, with a block for each query and a thread for each redraw.
//
// The sound bound's kernel goes first, and keeps its projections. Episodes and queries are taken in
// batches, so that the workspace stays small.
#pragma once

#include "cuda/redraws.cuh"

namespace wfsl::cuda {
namespace {

constexpr int kDrawsInHand = 4;

struct Outcome {
  Losses losses;  // When sampled, they are counts.
  Verdict verdict;
};

// For a batch of queries.
template <class T>
struct TallyWorkspace {
  KeptSums<T> kept;         // Its projections become the terms.
  Approach<T>* approaches;  // [queries, N]
  Outcome* outcomes;        // [queries]

  TallyWorkspace(Arena& arena, const StabilityProblem<T>& problem, Index queries)
      : kept(KeptSums<T>::take(arena, problem, queries)),
        approaches(arena.take<Approach<T>>(queries * problem.classes())),
        outcomes(arena.take<Outcome>(queries)) {}
};

// One query against one class.
template <bool Exact, class T>
struct Contender {
  Approach<T> approach;
  Redrawer<Exact> redrawer;
  const T *terms, *squares;
  const double* chances;
  Index count;
  int shots;

  WFSL_DEVICE T distance(Index r) const {
    auto redraw = redrawer.redraw(r);
    T total = squares[r];
    for (int first = 0; first < shots; first += int(kShotRun)) {
      T run = 0;
      for (int p = lesser(shots - first, int(kShotRun)); p > 0; --p) run += terms[redraw.next()];
      total += run;
    }
    return total;
  }
};

template <class T>
struct TallyMemory {
  BlockReducer reduce;
  T* distances;     // [threads] Some redraws of a rival,
  double* chances;  // and their chances.

  WFSL_INLINE explicit TallyMemory(Arena& arena)
      : reduce(arena),
        distances(arena.take<T>(kMostThreads)),
        chances(arena.take<double>(kMostThreads)) {}
};

template <bool Exact, class T>
class QueryTally {
 public:
  WFSL_DEVICE QueryTally(const StabilityProblem<T>& problem, const RedrawWorkspace<T>& redraws,
                         const TallyWorkspace<T>& batch, const TallyMemory<T>& memory, Index query)
      : problem_(problem),
        redraws_(redraws),
        memory_(memory),
        first_class_(((batch.kept.first_slot + query) / problem.queries() - redraws.first_episode) *
                     problem.classes()),
        terms_(batch.kept.projections + query * problem.support.total),
        squares_(batch.kept.squares + query * problem.classes()),
        approaches_(batch.approaches + query * problem.classes()),
        query_square_(batch.kept.query_squares[query]),
        own_(batch.kept.own_classes[query]) {}

  // `verdict` is the episode's.
  WFSL_DEVICE Outcome run(Verdict verdict) const {
    int is_unfit = 0;
    for (Index i = thread_id(); i < problem_.classes(); i += thread_count()) {
      is_unfit |= redrawn(i).count == 0;
    }
    if (memory_.reduce.template one<Max>(is_unfit)) return {{}, Verdict::kInvalid};
    if (verdict != Verdict::kSound || !is_measurable(squares_[own_], query_square_)) {
      return {{}, Verdict::kVacuous};
    }
    for (Index i = warp_id(); i < problem_.classes(); i += warp_count()) write_terms(i);
    __syncthreads();
    double sums[3] = {};  // The fields of Losses.
    if constexpr (Exact) {
      for (Index first = 0; first < redrawn(own_).count; first += thread_count()) {
        add_listed(first + thread_id(), sums);
      }
    } else {
      for (Index r = thread_id(); r < problem_.draws; r += kDrawsInHand * thread_count()) {
        add_sampled(r, sums);
      }
    }
    memory_.reduce.template all<Sum>(sums);
    return {{sums[0], sums[1], sums[2] > 0}, Verdict::kSound};
  }

 private:
  WFSL_DEVICE const RedrawnClass<T>& redrawn(Index i) const {
    return redraws_.classes[first_class_ + i];
  }

  WFSL_DEVICE Contender<Exact, T> contender(Index i) const {
    const RedrawnClass<T>& of = redrawn(i);
    const Index row = (first_class_ + i) * problem_.draws;
    return {approaches_[i],
            {problem_.seed, i, of},
            terms_ + problem_.support.start(i),
            redraws_.squares + row,
            Exact ? redraws_.chances + row : nullptr,
            of.count,
            int(of.shots)};
  }

  WFSL_DEVICE bool can_reach(Index i, T distance) const {
    return i != own_ && approaches_[i].least_distance(T(0), redrawn(i).rounding.reach) <= distance;
  }

  WFSL_DEVICE void write_terms(Index i) const {
    const RedrawnClass<T>& of = redrawn(i);
    Approach<T> found = Approach<T>::of(squares_[i], query_square_, of.rounding);
    const T rounded = squares_[i] + (i == own_ ? found.allowance : -found.allowance);
    T* values = terms_ + problem_.support.start(i);
    T least = T(INFINITY);
    for (Index p = lane_id(); p < of.points; p += kWarp) {
      least = lesser(values[p] = shot_term(rounded, values[p], of.rounding.per_shot), least);
    }
    found.lowest = -warp_reduce<Max>(-least) * T(of.shots);
    if (lane_id() == 0) approaches_[i] = found;
  }

  WFSL_DEVICE void add_sampled(Index first, double (&sums)[3]) const {
    T own[kDrawsInHand], farthest = T(-INFINITY);
    const Contender<Exact, T> mine = contender(own_);
    WFSL_UNROLL
    for (int h = 0; h < kDrawsInHand; ++h) {
      const Index r = first + h * thread_count();
      own[h] = r < problem_.draws ? mine.distance(r) : T(-INFINITY);
      farthest = greater(own[h], farthest);
    }
    unsigned possible = 0, certain = 0;  // A bit for each draw.
    for (Index i = 0; i < problem_.classes(); ++i) {
      if (!can_reach(i, farthest)) continue;
      const Contender<Exact, T> rival = contender(i);
      const T allowance = 2 * (rival.approach.allowance + mine.approach.allowance);
      const T lowest = rival.approach.lowest - rival.approach.allowance;
      WFSL_UNROLL
      for (int h = 0; h < kDrawsInHand; ++h) {
        const Index r = first + h * thread_count();
        if (r >= problem_.draws || certain >> h & 1 || lowest + rival.squares[r] > own[h]) continue;
        const T distance = rival.distance(r);
        possible |= unsigned(distance <= own[h]) << h;
        certain |= unsigned(distance + allowance < own[h]) << h;
      }
    }
    WFSL_UNROLL
    for (int h = 0; h < kDrawsInHand; ++h)
      sums[0] += possible >> h & 1, sums[1] += certain >> h & 1;
  }

  // This thread takes own redraw r past every redraw of every rival that is in reach of the block.
  WFSL_DEVICE void add_listed(Index r, double (&sums)[3]) const {
    const Contender<Exact, T> mine = contender(own_);
    const T own = r < mine.count ? mine.distance(r) : T(-INFINITY);
    const T farthest = memory_.reduce.template one<Max>(own);
    double survival[2] = {1, 1};
    for (Index i = 0; i < problem_.classes(); ++i) {
      if (!can_reach(i, farthest)) continue;
      const Contender<Exact, T> rival = contender(i);
      const T allowance = 2 * (rival.approach.allowance + mine.approach.allowance);
      double tails[2] = {};
      for (Index first = 0; first < rival.count; first += thread_count()) {
        const Index other = first + thread_id();
        const T distance = other < rival.count ? rival.distance(other) : T(INFINITY);
        if (!memory_.reduce.template one<Max>(int(distance <= farthest))) continue;
        sums[2] = 1;
        __syncthreads();
        memory_.distances[thread_id()] = distance;
        if (other < rival.count) memory_.chances[thread_id()] = rival.chances[other];
        __syncthreads();
        for (int t = 0; t < int(lesser<Index>(thread_count(), rival.count - first)); ++t) {
          if (memory_.distances[t] <= own) tails[0] += memory_.chances[t];
          if (memory_.distances[t] + allowance < own) tails[1] += memory_.chances[t];
        }
      }
      survival[0] *= 1 - tails[0], survival[1] *= 1 - tails[1];
    }
    const double chance = r < mine.count ? mine.chances[r] : 0;
    sums[0] += chance * (1 - survival[0]), sums[1] += chance * (1 - survival[1]);
  }

  const StabilityProblem<T>& problem_;
  const RedrawWorkspace<T>& redraws_;
  const TallyMemory<T>& memory_;
  Index first_class_;
  T* terms_;
  const T* squares_;
  Approach<T>* approaches_;
  T query_square_;
  Index own_;
};

template <bool Exact, class T>
WFSL_KERNEL tally_kernel(WFSL_ARGUMENT StabilityProblem<T> problem, const ClassRecord<T>* records,
                         WFSL_ARGUMENT RedrawWorkspace<T> redraws,
                         WFSL_ARGUMENT TallyWorkspace<T> batch, Index queries) {
  Arena arena = shared_arena();
  const TallyMemory<T> memory(arena);
  WFSL_FOR_EACH_TASK (query, queries) {
    const Index episode = (batch.kept.first_slot + query) / problem.queries();
    T scale;
    const Verdict verdict = survey_episode(records + episode * problem.classes(), problem.classes(),
                                           memory.reduce, scale);
    const Outcome outcome =
        QueryTally<Exact, T>(problem, redraws, batch, memory, query).run(verdict);
    if (thread_id() == 0) batch.outcomes[query] = outcome;
  }
}

// A thread for each query.
template <class T>
WFSL_KERNEL enclose_kernel(WFSL_ARGUMENT StabilityProblem<T> problem, const Outcome* outcomes,
                           Index first_slot, Index queries) {
  thread_for_each(queries, [&](Index query) {
    const Index slot = first_slot + query;
    const auto [losses, verdict] = outcomes[query];
    Enclosure found = nothing_known();
    if (verdict == Verdict::kSound) {
      found = problem.exact ? enclose_exactly<T>(losses, problem.draws, problem.classes())
                            : enclose_by_counts(Index(losses.possible), Index(losses.certain),
                                                problem.draws, problem.risk);
    }
    write_enclosure(problem, slot, verdict == Verdict::kInvalid ? T(NAN) : problem.out[slot],
                    found);
  });
}

template <class Launcher, class T>
void launch(Launcher& launcher, const StabilityProblem<T>& problem) {
  const BoundLaunches<T, Launcher> bounds(launcher, problem);
  const ClassWorkspace<T>& measured = bounds.classes();
  const Index rows = bounds.tile_rows(), tiles = ceil_div(problem.queries(), rows);
  const Index episodes = batch_of(problem.episodes, bytes_of<RedrawWorkspace<T>>(problem, 1));
  const Index tasks = batch_of(episodes * tiles, bytes_of<TallyWorkspace<T>>(problem, rows));
  auto redraws = in_workspace<RedrawWorkspace<T>>(launcher, problem, episodes);
  auto batch = in_workspace<TallyWorkspace<T>>(launcher, problem, tasks * rows);

  auto measure = measure_redraws_kernel<false, T>;
  auto tally = tally_kernel<false, T>;
  if (problem.exact) measure = measure_redraws_kernel<true, T>, tally = tally_kernel<true, T>;
  const Index busy = ceil_div(problem.draws, problem.exact ? 1 : kDrawsInHand);
  const int threads = int(lesser<Index>(round_up(busy, kWarp), kMostThreads));
  for (Index episode = 0; episode < problem.episodes; episode += episodes) {
    const Index count = lesser(episodes, problem.episodes - episode);
    redraws.first_episode = episode;
    launcher.run(measure, count * problem.classes() * ceil_div(problem.draws, kRedrawsOfBlock),
                 threads, bytes_of<BlockReducer>(), problem, measured, redraws, count);
    for (Index first = episode * tiles, end = (episode + count) * tiles; first < end;
         first += tasks) {
      const Index last = lesser(first + tasks, end);
      batch.kept.first_slot = bounds.slot_of(first);
      const Index queries = bounds.slot_of(last) - batch.kept.first_slot;
      bounds.bound(first, last - first, batch.kept);
      launcher.run(tally, queries, threads, bytes_of<TallyMemory<T>>(), problem, measured.records,
                   redraws, batch, queries);
      launcher.run(enclose_kernel<T>, ceil_div(queries, kWarp), kWarp, 0, problem, batch.outcomes,
                   batch.kept.first_slot, queries);
    }
  }
}

}  // namespace
}  // namespace wfsl::cuda
