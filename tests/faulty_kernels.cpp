// One small kernel with a choice of planted faults, for test_emulator.py.
#include <cstdio>
#include <stdexcept>
#include <string>
#include <vector>

#include "cuda/emulator/builtins.h"

namespace {

constexpr unsigned kThreads = 64;

__global__ void reverse(const float* in, float* out, const std::string& fault) {
  float* shared = reinterpret_cast<float*>(wfsl::emulator::shared_memory());
  const unsigned t = threadIdx.x;
  const unsigned to = t + (fault == "shared-overrun"), from = t + (fault == "global-overrun");
  if (t >= 4) shared[to] = in[from];
  if (t == 0) wfsl::emulator::start_copy(shared, in + (fault == "unaligned-copy"));
  if (fault != "missing-wait") wfsl::emulator::wait_for_copies();
  if (fault == "divergent-barrier" && t >= 40) return;
  if (fault != "missing-barrier") __syncthreads();
  float value = shared[kThreads - 1 - t];
  if (fault != "divergent-shuffle" || t % 2 == 0) value = __shfl_xor_sync(0xffffffffu, value, 1);
  out[t ^ 1] = value;
}

}  // namespace

int main(int, char** arguments) {
  std::vector<float> in(kThreads), out(kThreads);
  for (unsigned t = 0; t < kThreads; ++t) in[t] = float(t);
  try {
    wfsl::emulator::launch(1, kThreads, kThreads * sizeof(float),
                           [&] { reverse(in.data(), out.data(), arguments[1]); });
    if (out != std::vector<float>(in.rbegin(), in.rend())) throw std::runtime_error("wrong result");
  } catch (const std::runtime_error& error) {
    std::fputs(error.what(), stderr);
    return 1;
  }
}
