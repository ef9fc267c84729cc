// The one list of ops. It gives the bindings, the table of CPU kernels and the CUDA launches.
//
// An op called `name` has a function of that name in bindings/ops.h, a `name<T>` in
// cpu/simd/name.h, and a `launch` in cuda/name.cuh. CMake reads this list to include those files.
#pragma once

#include "core/problems.h"

#define WFSL_FOR_EACH_OP(OP)                        \
  OP(ball_bound, BallBoundProblem)                  \
  OP(ball_bound_backward, BallBoundBackwardProblem) \
  OP(bound, BoundProblem)                           \
  OP(bound_backward, BoundBackwardProblem)          \
  OP(distances, DistancesProblem)                   \
  OP(distances_backward, DistancesBackwardProblem)  \
  OP(episodes, EpisodesProblem)                     \
  OP(log_probabilities, LogProbabilitiesProblem)    \
  OP(paper_bound, PaperBoundProblem)                \
  OP(prototypes, PrototypesProblem)                 \
  OP(radii, RadiiProblem)                           \
  OP(radii_backward, RadiiBackwardProblem)          \
  OP(stability, StabilityProblem)                   \
  OP(wasserstein, WassersteinProblem)
