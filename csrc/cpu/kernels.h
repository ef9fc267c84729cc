// The single-threaded kernels of one instruction set, as the drivers see them.
#pragma once

#include "core/bound.h"
#include "core/problems.h"

namespace wfsl::cpu {

// Working rows are padded with zeros to whole vectors. No instruction set has longer ones.
constexpr Index kMostLanes = 16;

// One episode's classes, measured once for all of its queries.
template <class T>
struct ClassTable {
  Index episode;
  Index stride;   // Between rows of `high`, `low` and `offsets`.
  T *high, *low;  // [N, D] The class mean is high + low, to twice the precision of T.
  T* extents;     // [N] The largest difference in one coordinate between a class's points.
  T scale;        // Applied to `high`, `low` and all that follows by measure_classes.
  T* offsets;     // [M, D], or null when they are too many to keep.
  T* excess;      // [M] (|c|^2 - w2^2) / k
  ClassSpread<T>* spreads;  // [N]
  bool* needs_low;          // [N] Whether `low` outweighs the rounding of its own subtraction.
  Verdict verdict;
  T proto_error;  // No prototype is farther than this from its class mean.
};

template <class T>
struct Kernels {
  // Each covers items [begin, end): classes or queries, counted through all episodes.
  template <class Problem>
  using Range = Findings (*)(const Problem&, Index begin, Index end);

  Range<PrototypesProblem<T>> prototypes;
  Range<RadiiProblem<T>> radii;
  Range<DistancesProblem<T>> distances;
  Range<DistancesBackwardProblem<T>> distances_backward;
  Range<LogProbabilitiesProblem<T>> log_probabilities;
  Range<BallBoundProblem<T>> ball_bound;
  Range<PaperBoundProblem<T>> paper_bound;
  Range<EpisodesProblem<T>> episodes;  // Its items are episodes.

  // The stages of `bound`, in order. Items are the classes or queries of the table's episode.
  using Stage = Findings (*)(const BoundProblem<T>&, const ClassTable<T>&, Index begin, Index end);
  Stage center_classes;
  Findings (*survey_episode)(const BoundProblem<T>&, ClassTable<T>&);
  Stage measure_classes;
  Stage bound_queries;
};

struct KernelSet {
  Kernels<float> float32;
  Kernels<double> float64;
};

}  // namespace wfsl::cpu
