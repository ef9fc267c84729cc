// The CUDA kernels, as code that is not compiled by nvcc sees them.
#pragma once

#include <functional>
#include <variant>

#include "core/ops.h"

namespace wfsl::cuda {

// The first parameter only takes up the list's leading comma.
template <class, template <class> class... Problems>
using InBothPrecisions = std::variant<Problems<float>..., Problems<double>...>;

#define WFSL_NEXT_PROBLEM(name, Problem) , Problem
using AnyProblem = InBothPrecisions<void WFSL_FOR_EACH_OP(WFSL_NEXT_PROBLEM)>;

// Gives device memory that stays valid for work queued on the stream during the call.
using Allocate = std::function<char*(size_t bytes)>;

// Queues the op's kernels, and does not wait. Throws std::runtime_error if CUDA refuses.
void run(const AnyProblem& problem, int device, uintptr_t stream, const Allocate& allocate);

// Runs the same kernels on host memory. It is in builds with WFSL_EMULATOR only.
void emulate(const AnyProblem& problem, const Allocate& allocate);

}  // namespace wfsl::cuda
