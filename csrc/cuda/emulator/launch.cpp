#include "cuda/launch.h"

#include <stdexcept>

#include "cuda/kernels.cuh"

namespace wfsl::cuda {
namespace {

struct EmulatedLauncher {
  const Allocate& allocate;

  // Memory that a kernel reads before writing it is NaN, or an index of -1.
  char* workspace(size_t bytes) const {
    return static_cast<char*>(memset(allocate(bytes), 0xff, bytes));
  }

  // Two blocks take all the tasks between them.
  template <class Kernel, class... Arguments>
  void run(Kernel kernel, Index tasks, int threads, size_t shared_bytes,
           const Arguments&... arguments) const {
    if (tasks == 0) return;
    if (threads > kMostThreads) throw std::runtime_error("more threads than the launch bounds");
    emulator::launch(unsigned(lesser<Index>(tasks, 2)), unsigned(threads), shared_bytes,
                     [&] { kernel(arguments...); });
  }
};

}  // namespace

void emulate(const AnyProblem& problem, const Allocate& allocate) {
  EmulatedLauncher launcher{allocate};
  std::visit([&](const auto& one) { launch(launcher, one); }, problem);
}

}  // namespace wfsl::cuda
