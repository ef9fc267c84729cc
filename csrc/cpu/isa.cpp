#include "cpu/isa.h"

#include <atomic>
#include <stdexcept>

namespace wfsl::cpu {

// Defined by simd/kernels.cpp, once for each instruction set.
extern const KernelSet baseline_kernels, avx2_kernels, avx512_kernels;

namespace {

struct Isa {
  const char* name;
  const KernelSet* kernels;
};

std::vector<Isa> detect() {
  std::vector<Isa> found;
#if defined(WFSL_X86)
  __builtin_cpu_init();
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")) {
    found.push_back({"avx512", &avx512_kernels});
  }
  if (avx2) found.push_back({"avx2", &avx2_kernels});
#endif
#if defined(__SSE2__)
  found.push_back({"sse2", &baseline_kernels});
#elif defined(__ARM_NEON)
  found.push_back({"neon", &baseline_kernels});
#else
  found.push_back({"generic", &baseline_kernels});
#endif
  return found;
}

const std::vector<Isa> isas = detect();
std::atomic<const Isa*> active{&isas.front()};

}  // namespace

std::vector<std::string> available_isas() {
  std::vector<std::string> names;
  for (const Isa& isa : isas) names.emplace_back(isa.name);
  return names;
}

std::string active_isa() { return active.load()->name; }

void select_isa(const std::string& name) {
  std::string choices;
  for (const Isa& isa : isas) {
    if (name == isa.name) {
      active = &isa;
      return;
    }
    choices += (choices.empty() ? "" : ", ") + std::string(isa.name);
  }
  throw std::invalid_argument("isa must be one of " + choices + " on this machine, got '" + name +
                              "'");
}

const KernelSet& active_kernel_set() { return *active.load()->kernels; }

}  // namespace wfsl::cpu
