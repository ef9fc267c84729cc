// Runs `stability` on the CPU: lays out its memory, batches its queries and hears Ctrl-C.
#pragma once

#include <numeric>

#include "cpu/drivers.h"
#include "cpu/redraw_lists.h"

namespace wfsl::cpu {
namespace detail {

// Multiply-adds of each thread between two looks for an interrupt: a fraction of a second.
constexpr double kWorkBetweenLooks = 4e9;

// What one addition over a redraw's shots, and placing one redraw among the own ones, cost in
// those.
constexpr double kShotCost = 3, kPlacingCost = 300;

// A panel of queries has 256 bytes of terms for each point.
constexpr Index kMostCachedPoints = 4096;

// As parallel_for, with a look for an interrupt between pieces. `look` is null inside a thread.
template <class Body>
Findings share_in_pieces(Index items, Index step, double work_per_item, int threads, void (*look)(),
                         Body body) {
  const double steps = std::min(kWorkBetweenLooks / (work_per_item * double(step)), double(items));
  const Index piece = greater(Index(steps), Index{1}) * step * threads;
  Findings findings = 0;
  for (Index first = 0; first < items; first += piece) {
    if (look) look();
    findings |=
        parallel_for(lesser(piece, items - first), step, work_per_item, threads,
                     [&](Index begin, Index end) { return body(first + begin, first + end); });
  }
  return findings;
}

// A small class's Gram matrix gives |c'|^2 in k^2 / 2 steps, whatever the width.
inline bool has_gram(Index points, Index shots, Index width) {
  return points <= 128 && shots <= lesser<Index>(8 + width / 8, 32) && (shots > 1 || points <= 8);
}

template <class T>
class StabilityDriver {
  using Stages = Kernel<StabilityProblem<T>>;

 public:
  StabilityDriver(const StabilityProblem<T>& problem, int threads, void (*look)())
      : problem_(problem),
        kernels_(active_kernels<T>().stability),
        threads_(threads),
        look_(look),
        classes_(size_t(problem.classes())) {}

  Findings run(Index begin, Index end) {
    const auto share = [&](Index items, Index step, double work, auto body) {
      return share_in_pieces(items, step, work, threads_, look_, body);
    };
    return measure_episodes<T>(problem_, begin, end, share,
                               [&](ClassTable<T>& measured, bool same) {
                                 table_.measured = &measured;
                                 const Findings findings = same ? 0 : prepare_classes(measured);
                                 return findings | enclose_queries();
                               });
  }

 private:
  Findings stage(typename Stages::Stage kernel, Index items, Index step, double work) const {
    return share_in_pieces(items, step, work, threads_, look_, [&](Index first, Index last) {
      return kernel(problem_, table_, first, last);
    });
  }

  Findings prepare_classes(ClassTable<T>& measured) {
    table_.classes = classes_.data();
    table_.most_redraws = table_.all_shots = all_redraws_ = all_picks_ = 0;
    Index values = 0;
    for (Index i = 0; i < problem_.classes(); ++i) {
      RedrawnClass<T>& of = table_.classes[i];
      of.points = problem_.support.count(i), of.shots = shots_of(problem_, measured.episode, i);
      const Index count = redraws_of(problem_, of.points, of.shots);
      if (count == 0) {
        measured.verdict = Verdict::kInvalid;
        return kBadShots;
      }
      of.listed.count = problem_.exact ? count : 0;
      table_.most_redraws = greater(count, table_.most_redraws), table_.all_shots += of.shots;
      all_redraws_ += count, all_picks_ += count * of.shots;
      values += gram_size(of) + of.listed.count;
    }
    if (measured.verdict != Verdict::kSound) return 0;

    values_.resize(size_t(values));
    T* next = values_.data();
    for (RedrawnClass<T>& of : classes_) {
      of.gram = gram_size(of) ? next : nullptr;
      of.listed.squares = next + gram_size(of);
      next += gram_size(of) + of.listed.count;
      if (!problem_.exact) continue;
      RedrawList& list = lists_.of(of.points, of.shots, of.listed.count);
      of.listed.picks = list.picks.data(), of.chances = list.chances.data();
    }
    // A block's picks stay in the outer cache, unless it is the terms that would not.
    const bool has_many_terms = problem_.support.total > kMostCachedPoints;
    table_.run_draws = std::clamp<Index>((Index{1} << 20) / table_.all_shots, 1, kMostRunDraws);
    const Index picks = Index{1} << (has_many_terms ? 22 : 17);
    const Index runs = std::clamp<Index>(picks / (table_.all_shots * table_.run_draws), 1, 8);
    table_.block_draws = table_.run_draws * runs;
    table_.runs_together = has_many_terms ? runs : 1;

    const double work = double(values) * double(problem_.width() + 64) / double(problem_.classes());
    return stage(kernels_.prepare_redraws, problem_.classes(), 1, work);
  }

  Index gram_size(const RedrawnClass<T>& of) const {
    return has_gram(of.points, of.shots, problem_.width()) ? of.points * of.points : 0;
  }

  // Each batch samples the redraws again, so there a large one pays.
  Index batch_size() const {
    const Support& support = problem_.support;
    const Index values = problem_.exact
                             ? (Index{1} << 16) * threads_
                             : greater(Index{1} << 22, support.total * support.width() / 2);
    const Index most = values / greater(table_.rows, table_.all_shots);
    const Index step = 2 * kMostLanes * (problem_.exact ? threads_ : 1), all = problem_.queries();
    return round_up(ceil_div(all, ceil_div(all, greater(most, step))), kMostLanes);
  }

  // Empty if the queries are best taken as they come.
  std::vector<Index> order_by_class() {
    if (problem_.exact || problem_.queries() <= kMostLanes) return {};
    std::vector<Index> guesses(size_t(problem_.queries())), order(guesses.size());
    table_.guesses = guesses.data();
    if (problem_.targets.given()) {
      const Matrix targets = problem_.targets[table_.measured->episode];
      for (Index q = 0; q < problem_.queries(); ++q) table_.guesses[q] = targets.integer(q);
    } else {
      const double work = 2 * double(problem_.classes()) * double(problem_.width());
      stage(kernels_.guess_classes, problem_.queries(), kMostLanes, work);
    }
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(),
                     [&](Index a, Index b) { return table_.guesses[a] < table_.guesses[b]; });
    return order;
  }

  Findings enclose_queries() {
    const Index episode = table_.measured->episode;
    const bool has_answer = table_.measured->verdict == Verdict::kSound;
    const std::vector<Index> order = has_answer ? order_by_class() : std::vector<Index>{};
    Matrix embeds = problem_.embeds[episode], targets = problem_.targets[episode];
    if (!order.empty()) embeds.picks = targets.picks = order.data();

    table_.rows = kHeaderRows + kApproachRows * problem_.classes() + problem_.support.total;
    const Index batch = batch_size();
    const Buffer<T> terms(has_answer ? batch : 0, table_.rows), bounds(batch);
    const Buffer<Tally> tallies(batch);
    const Buffer<Losses> losses(batch);
    table_.terms = terms, table_.bounds = bounds, table_.tallies = tallies, table_.losses = losses;
    Findings findings = 0;
    for (Index first = 0; first < embeds.rows; first += batch) {
      const Index count = lesser(batch, embeds.rows - first);
      table_.embeds = embeds.slice(first, count);
      table_.targets = targets.data ? targets.slice(first, count) : targets;
      findings |= stage(kernels_.project_queries, count, 2 * kMostLanes,
                        bound_query_work(problem_.support));
      if (has_answer) tally(count);
      write_results(first, has_answer);
    }
    return findings;
  }

  void tally(Index queries) const {
    if (problem_.exact) {
      const double work = double(all_picks_) * kShotCost + double(all_redraws_) * kPlacingCost;
      stage(kernels_.tally_exact, queries, kMostLanes, work);
    } else {
      const double per_shot = double(queries + kMostLanes) * kShotCost + double(problem_.width());
      stage(kernels_.tally_sampled, ceil_div(problem_.draws, table_.block_draws), 1,
            double(table_.block_draws * table_.all_shots) * per_shot);
    }
  }

  Enclosure enclosure_of(Index q) const {
    const Tally& tally = table_.tallies[q];
    if (!tally.is_measured) return nothing_known();
    return problem_.exact
               ? enclose_exactly<T>(table_.losses[q], table_.most_redraws, problem_.classes())
               : enclose_by_counts(tally.possible_losses, tally.certain_losses, problem_.draws,
                                   problem_.risk);
  }

  void write_results(Index first, bool has_answer) const {
    const Matrix& batch = table_.embeds;
    const Index base = table_.measured->episode * problem_.queries();
    const double work = problem_.exact ? 300 : 3000 * ::sqrt(double(problem_.draws));
    share_in_pieces(batch.rows, 1, work, threads_, look_, [&](Index begin, Index end) {
      for (Index q = begin; q < end; ++q) {
        write_enclosure(problem_, base + (batch.picks ? batch.picks[q] : first + q),
                        table_.bounds[q], has_answer ? enclosure_of(q) : nothing_known());
      }
      return Findings{0};
    });
  }

  const StabilityProblem<T>& problem_;
  const Stages& kernels_;
  int threads_;
  void (*look_)();
  StabilityTable<T> table_{};
  std::vector<RedrawnClass<T>> classes_;
  std::vector<T> values_;  // Gram matrices, and |c'|^2 of the listed redraws.
  RedrawLists lists_;
  Index all_redraws_ = 0, all_picks_ = 0;
};

// The most work that an episode can take.
template <class T>
double stability_work(const StabilityProblem<T>& problem) {
  double shots = 0;
  for (Index episode = 0; episode < (problem.shots.dims ? problem.episodes : 1); ++episode) {
    double total = 0;
    for (Index i = 0; i < problem.classes(); ++i) total += double(shots_of(problem, episode, i));
    shots = greater(total, shots);
  }
  const double queries = double(problem.queries() + kMostLanes);
  const double placing = problem.exact ? kPlacingCost * double(problem.classes()) : 0;
  return bound_query_work(problem.support) * queries +
         measure_work(problem.support) * double(problem.classes()) +
         double(problem.draws) *
             (queries * (shots * kShotCost + placing) + shots * double(problem.width()));
}

}  // namespace detail

template <class T>
Findings run(const StabilityProblem<T>& problem, int threads) {
  if (problem.queries() == 0) return 0;
  const double work = detail::stability_work(problem);
  if (work > detail::kWorkBetweenLooks || !detail::splits_by_episode(problem.episodes, threads)) {
    return detail::StabilityDriver<T>(problem, threads, problem.check_interrupt)
        .run(0, problem.episodes);
  }
  return detail::share_in_pieces(
      problem.episodes, 1, work, threads, problem.check_interrupt, [&](Index begin, Index end) {
        return detail::StabilityDriver<T>(problem, 1, nullptr).run(begin, end);
      });
}

}  // namespace wfsl::cpu
