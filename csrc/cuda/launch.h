// The CUDA kernels, as code that is not compiled by nvcc sees them.
#pragma once

#include <functional>
#include <variant>

#include "core/problems.h"

namespace wfsl::cuda {

template <template <class> class... Problems>
using InBothPrecisions = std::variant<Problems<float>..., Problems<double>...>;

using AnyProblem =
    InBothPrecisions<PrototypesProblem, RadiiProblem, DistancesProblem, DistancesBackwardProblem,
                     LogProbabilitiesProblem, BoundProblem, StabilityProblem, BallBoundProblem,
                     PaperBoundProblem, EpisodesProblem>;

// Gives device memory that stays valid for work queued on the stream during the call.
using Allocate = std::function<char*(size_t bytes)>;

// Queues the op's kernels, and does not wait. Throws std::runtime_error if CUDA refuses.
void run(const AnyProblem& problem, int device, uintptr_t stream, const Allocate& allocate);

// Runs the same kernels on host memory. It is in builds with WFSL_EMULATOR only.
void emulate(const AnyProblem& problem, const Allocate& allocate);

}  // namespace wfsl::cuda
