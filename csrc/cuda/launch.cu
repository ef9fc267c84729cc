#include <cuda_runtime.h>

#include <stdexcept>
#include <string>

#include "cuda/kernels.cuh"
#include "cuda/launch.h"

namespace wfsl::cuda {
namespace {

// A kernel must ask for more than the first, and Turing has no more than the second.
constexpr size_t kSharedBytesUnasked = 48 << 10, kMostSharedBytes = 64 << 10;

void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  static_cast<void>(cudaGetLastError());  // Or the next launch would report it again.
  throw std::runtime_error(std::string("CUDA could not ") + action + ": " +
                           cudaGetErrorString(status));
}

class DeviceGuard {
 public:
  explicit DeviceGuard(int device) : device_(device) {
    check(cudaGetDevice(&previous_), "find the current device");
    if (previous_ != device_) check(cudaSetDevice(device_), "select the device");
  }

  ~DeviceGuard() noexcept(false) {
    if (previous_ == device_) return;
    const cudaError_t status = cudaSetDevice(previous_);
    if (std::uncaught_exceptions() == 0) check(status, "restore the device");
  }

 private:
  int device_, previous_ = 0;
};

struct StreamLauncher {
  cudaStream_t stream;
  const Allocate& workspace;

  template <class... Parameters, class... Arguments>
  void run(void (*kernel)(Parameters...), Index tasks, int threads, size_t shared_bytes,
           const Arguments&... arguments) const {
    if (tasks == 0) return;
    const Index grid_rows = ceil_div(tasks, INT32_MAX);
    const dim3 blocks(unsigned(ceil_div(tasks, grid_rows)), unsigned(grid_rows));
    if (shared_bytes > kSharedBytesUnasked) {
      check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                 int(kMostSharedBytes)),
            "give a kernel its shared memory");
    }
    kernel<<<blocks, unsigned(threads), shared_bytes, stream>>>(arguments...);
    check(cudaGetLastError(), "launch a kernel");
  }
};

}  // namespace

void run(const AnyProblem& problem, int device, uintptr_t stream, const Allocate& allocate) {
  const DeviceGuard guard(device);
  StreamLauncher launcher{reinterpret_cast<cudaStream_t>(stream), allocate};
  std::visit([&](const auto& one) { launch(launcher, one); }, problem);
}

}  // namespace wfsl::cuda
