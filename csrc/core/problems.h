// The arguments of each op, as the bindings hand them to a device.
//
// Q is the queries, N the classes and D the width. Outputs are contiguous, start with one
// dimension of episodes, and have the type T that the op computes in.
#pragma once

#include "core/array.h"

namespace wfsl {

enum class Metric { kSquaredEuclidean, kEuclidean, kManhattan, kCosine };

// Bad values that a CPU kernel met, as bits. Their results are already NaN, or 0 for kNoSpread.
using Findings = unsigned;
constexpr Findings kNoSpread = 1, kNegativeRadius = 2, kBadTarget = 4, kBadShots = 8,
                   kNotFinite = 16;

template <class T>
struct PrototypesProblem {
  Index episodes;
  Support support;
  T* centers;  // [N, D]
};

template <class T>
struct RadiiProblem : PrototypesProblem<T> {
  T *w1, *w2, *winf;  // [N]
};

// A gradient for the points lists them in the order of their classes, here and below.
template <class T>
struct RadiiBackwardProblem {
  Index episodes;
  Support support;
  Batch of_centers;             // [N, D] The gradients of the outputs of `radii`.
  Batch of_w1, of_w2, of_winf;  // [N]
  T* for_points;                // [M, D]
};

// What every op that scores queries against prototypes takes.
struct Queries {
  Index episodes;
  Batch embeds;  // [Q, D]
  Batch protos;  // [N, D]

  WFSL_INLINE Index queries() const { return embeds.first.rows; }
  WFSL_INLINE Index classes() const { return protos.first.rows; }
  WFSL_INLINE Index width() const { return embeds.first.width; }
};

template <class T>
struct DistancesProblem : Queries {
  Metric metric;
  T* out;  // [Q, N]
};

// The gradient for `embeds`. Every metric is symmetric, so swapping the two sides and transposing
// `grad` and `distances` gives the gradient for `protos`.
template <class T>
struct DistancesBackwardProblem : Queries {
  Metric metric;
  Batch grad, distances;  // [Q, N]
  T* out;                 // [Q, D]
};

template <class T>
struct LogProbabilitiesProblem : Queries {
  T* out;  // [Q, N]
};

template <class T>
struct BoundProblem : Queries {
  Support support;
  Batch shots;    // [N], optional
  Batch targets;  // [Q], optional
  T* out;         // [Q]
};

// The two sides of a bound's gradient: the queries, and the points or prototypes that they meet.
template <class T>
struct Pairs {
  Batch embeds;
  Support points;
  T *for_embeds, *for_points;
};

// `out` is null, here and for the other bound's gradient.
template <class T>
struct BoundBackwardProblem : BoundProblem<T> {
  Batch grad;     // [Q]
  T* for_embeds;  // [Q, D]
  T* for_points;  // [M, D]

  WFSL_INLINE Pairs<T> pairs() const {
    return {this->embeds, this->support, for_embeds, for_points};
  }
};

// `out` takes the lower end.
template <class T>
struct StabilityProblem : BoundProblem<T> {
  bool exact;
  Index draws;  // Of each class. When exact, the most distinct redraws that a class has.
  double risk;
  uint64_t seed;
  void (*check_interrupt)();  // Called between pieces of work on the CPU. It may throw.
  T *estimate, *upper;        // [Q]
};

template <class T>
struct BallBoundProblem : Queries {
  Batch radii;    // [N]
  Batch shots;    // [N], optional
  Batch targets;  // [Q], optional
  T* out;         // [Q]
};

template <class T>
struct BallBoundBackwardProblem : BallBoundProblem<T> {
  Batch grad;     // [Q]
  T* for_embeds;  // [Q, D]
  T* for_protos;  // [N, D]
  T* for_radii;   // [N]

  WFSL_INLINE Pairs<T> pairs() const {
    return {this->embeds, as_one_class(this->protos), for_embeds, for_protos};
  }
};

template <class T>
struct PaperBoundProblem : Queries {
  Batch radii;            // [N]
  Batch shots;            // [N], optional
  double support_radius;  // Negative: the largest prototype norm.
  double dim;
  bool centered;
  T* out;  // [Q]
};

template <class T>
struct EpisodesProblem {
  Support pool;
  Index first_episode, episodes;
  Index ways, shots, queries;
  uint64_t seed;
  int32_t* classes;      // [ways] The classes drawn.
  int32_t* hits;         // [ways] How many of each one's queries were right.
  int32_t* predictions;  // [ways, queries] Positions in `classes`.
};

// Mass moves from the sources, `embeds`, to the sinks, `protos`, which are no more in number.
struct Transport : Queries {
  Metric metric;
  double order;
  int32_t* plan;                     // The units of mass that each pair moves, or null.
  Index source_stride, sink_stride;  // Within one episode's plan.

  WFSL_INLINE Index place_of(int source, int sink) const {
    return source * source_stride + sink * sink_stride;
  }
};

template <class T>
struct WassersteinProblem : Transport {
  T* out;  // One distance for each episode.
};

}  // namespace wfsl
