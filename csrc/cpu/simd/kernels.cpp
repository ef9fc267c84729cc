// Compiled once for each instruction set, with WFSL_KERNEL_SET naming the table that it defines.
#include "generated/cpu_ops.h"

namespace wfsl::cpu {
namespace {

#define WFSL_KERNEL_OF(name, Problem) {name<T>},
template <class T>
constexpr Kernels<T> kKernels = {WFSL_FOR_EACH_OP(WFSL_KERNEL_OF)};

}  // namespace

extern const KernelSet WFSL_KERNEL_SET = {kKernels<float>, kKernels<double>};

}  // namespace wfsl::cpu
