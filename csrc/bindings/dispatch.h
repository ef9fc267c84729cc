// Sends a checked problem to the kernels of its device.
#pragma once

#include "bindings/call.h"
#include "cpu/drivers.h"
#include "cpu/gradient_drivers.h"
#include "cpu/stability_driver.h"
#include "cuda/launch.h"

namespace wfsl {

// Where an op runs: with this many CPU threads, or on this CUDA stream.
struct Launch {
  int threads;
  uintptr_t stream;
};

// Whether the call is for the CUDA kernels: on a device, or in a test build on the emulator.
bool takes_cuda_kernels(const Call& call);
void run_cuda_kernels(const cuda::AnyProblem& problem, int device, uintptr_t stream);
void define_cuda(pybind11::module_& module);

template <class Problem>
Findings dispatch(const Call& call, Launch launch, const Problem& problem) {
  if (call.episodes() == 0) return 0;
  if (takes_cuda_kernels(call)) {
    run_cuda_kernels(problem, call.device(), launch.stream);
    return 0;  // To report findings would be to synchronise.
  }
  const pybind11::gil_scoped_release release;
  return cpu::run(problem, lesser(launch.threads, cpu::kMostThreads));
}

}  // namespace wfsl
