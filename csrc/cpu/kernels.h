// The single-threaded kernels of one instruction set, as the drivers see them.
#pragma once

#include "core/ops.h"
#include "core/stability.h"

namespace wfsl::cpu {

// Working rows are padded with zeros to whole vectors. No instruction set has longer ones.
constexpr Index kMostLanes = 16;

// Whether squared distances come from a matrix product, whose packing needs many classes to pay.
// The number of queries has no say, since a query's result must not depend on how many others there
// are.
WFSL_INLINE bool product_pays(const Queries& problem) {
  return problem.classes() >= 64 && problem.width() >= 32;
}

template <class T>
WFSL_INLINE bool is_by_product(const DistancesProblem<T>& problem) {
  const Metric metric = problem.metric;
  return metric != Metric::kCosine && metric != Metric::kManhattan && product_pays(problem);
}

// Sums over a class's offsets.
struct OffsetSums {
  double squares;       // |c|^2
  double pair_squares;  // <c, c'>^2, over all pairs
  double low_square;    // Of the second part of its mean.
};

// One episode's classes, measured once for all of its queries.
template <class T>
struct ClassTable {
  Index episode;
  Index stride;      // Between rows of `high`, `low` and `offsets`.
  T *high, *low;     // [N, D] The class mean is high + low, to twice the precision of T.
  T* extents;        // [N] The largest difference in one coordinate between a class's points.
  T scale;           // Applied to `high`, `low` and all that follows by measure_classes.
  T* offsets;        // [M, D], or null when they are too many to keep.
  T* excess;         // [M] (|c|^2 - w2^2) / k
  OffsetSums* sums;  // [N]
  ClassSpread<T>* spreads;  // [N]
  bool* needs_low;          // [N] Whether `low` outweighs the rounding of its own subtraction.
  Verdict verdict;
  T proto_error;  // No prototype is farther than this from its class mean.
};

// Some redraws of one class.
template <class T>
struct Redraws {
  Index count;
  uint32_t* picks;          // [count, k] Positions among the class's points.
  T* squares;               // [count] |c'|^2
  T least_square, longest;  // The least |c'|^2, and the largest |c'|.
};

template <class T>
struct RedrawnClass {
  Index points, shots;
  ClassRounding<T> rounding;
  T* gram;                // [m, m], or null where averaging the points is the better way.
  Redraws<T> listed;      // When exact, all of them,
  const double* chances;  // and the chance of each.
};

struct Tally {
  Index possible_losses, certain_losses;  // Over the sampled draws.
  bool is_measured;
};

// A vector of queries takes a row of `terms` for each point, and these for itself and each class.
constexpr Index kHeaderRows = 3, kApproachRows = 3;
constexpr Index kMostRunDraws = 64;

// One episode of `stability`, and the batch of its queries that is in hand.
template <class T>
struct StabilityTable {
  const ClassTable<T>* measured;
  RedrawnClass<T>* classes;  // [N]
  Index most_redraws, all_shots;
  Index run_draws, block_draws;  // Sampled draws are taken in blocks, which hold whole runs.
  Index runs_together;           // How many of them meet a class while its terms are in cache.
  Index* guesses;                // [Q] Each query's likely class.

  Matrix embeds, targets;  // The batch.
  Index rows;              // Of each vector of queries.
  T* terms;                // [vectors, rows, lanes], or null if the episode has no answer.
  T* bounds;               // [batch]
  Tally* tallies;          // [batch]
  Losses* losses;          // [batch], when exact.
};

// Most ops are one function. It covers items [begin, end): classes, queries or episodes, counted
// through all episodes.
template <class Problem>
struct Kernel {
  Findings (*run)(const Problem&, Index begin, Index end);
};

// With a lone query, threads share the classes, and then one of them finishes its row.
template <class T>
struct Kernel<DistancesProblem<T>> {
  using Stage = Findings (*)(const DistancesProblem<T>&, Index begin, Index end);
  Stage run, measure_classes;
  void (*finish_row)(const DistancesProblem<T>&);
};

// The stages of `bound`, in order. Items are the classes or queries of the table's episode.
template <class T>
struct Kernel<BoundProblem<T>> {
  using Stage = Findings (*)(const BoundProblem<T>&, const ClassTable<T>&, Index begin, Index end);
  Stage center_classes;
  Findings (*survey_episode)(const BoundProblem<T>&, ClassTable<T>&);
  Stage measure_classes;
  Stage bound_queries;
};

// The stages of `stability`, which follow measure_classes. Queries start at whole vectors.
template <class T>
struct Kernel<StabilityProblem<T>> {
  using Stage = Findings (*)(const StabilityProblem<T>&, const StabilityTable<T>&, Index begin,
                             Index end);
  Stage prepare_redraws;  // Classes.
  Stage guess_classes;    // The episode's queries.
  Stage project_queries;  // The batch's queries.
  Stage tally_exact;      // The batch's queries.
  Stage tally_sampled;    // Blocks of draws.
};

// A batch of one episode's queries, in the backward pass of a bound.
template <class T>
struct SlopeTable {
  Index episode, first, count;
  Index rows;  // Of each vector of queries: a weight for each point, then those to be totalled.
  T* slopes;   // [vectors, rows, lanes]
  T* totals;   // Over the episode's queries so far.
  T scale;     // The slopes are for queries and points that were multiplied by it.
};

// What follows once the table is filled. Items are columns, and rows to be totalled.
template <class T>
struct PullKernels {
  using Stage = Findings (*)(const Pairs<T>&, const SlopeTable<T>&, Index begin, Index end);
  Stage pull_columns, total_rows;
};

template <class T>
struct Kernel<BoundBackwardProblem<T>> : PullKernels<T> {
  using Step = Findings (*)(const BoundBackwardProblem<T>&, const ClassTable<T>&,
                            const SlopeTable<T>&, Index begin, Index end);
  Step weigh_queries;   // The batch's queries.
  Step finish_classes;  // Classes, after the last batch.
};

template <class T>
struct Kernel<BallBoundBackwardProblem<T>> : PullKernels<T> {
  Findings (*weigh_queries)(const BallBoundBackwardProblem<T>&, SlopeTable<T>&, Index begin,
                            Index end);
};

template <class T>
struct Kernels {
#define WFSL_KERNEL_FIELD(name, Problem) \
  Kernel<Problem<T>> name;               \
  WFSL_INLINE const Kernel<Problem<T>>& of(const Problem<T>&) const { return name; }
  WFSL_FOR_EACH_OP(WFSL_KERNEL_FIELD)
};

struct KernelSet {
  Kernels<float> float32;
  Kernels<double> float64;
};

}  // namespace wfsl::cpu
