// Which instruction set's kernels run.
#pragma once

#include <string>
#include <vector>

#include "cpu/kernels.h"

namespace wfsl::cpu {

// Those that this build has and this processor runs, best first.
std::vector<std::string> available_isas();
std::string active_isa();
void select_isa(const std::string& name);

const KernelSet& active_kernel_set();

template <class T>
const Kernels<T>& active_kernels() {
  if constexpr (sizeof(T) == 4) {
    return active_kernel_set().float32;
  } else {
    return active_kernel_set().float64;
  }
}

}  // namespace wfsl::cpu
