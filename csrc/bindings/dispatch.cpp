#include "bindings/dispatch.h"

namespace py = pybind11;

namespace wfsl {
namespace {

bool emulating = false;

// Torch allocates it, so it is reused in stream order and can be captured in a graph.
class Workspace {
 public:
  explicit Workspace(int device) : device_(device) {}

  char* allocate(size_t bytes) {
    capsules_.push_back(
        py::module_::import("wfsl_ext._runtime.launch").attr("allocate_workspace")(bytes, device_));
    const Argument memory("workspace", capsules_.back(), 2);
    memory.require_contiguous();
    memory.require(memory.device() == device_ &&
                       size_t(memory.size(2) * memory.size(1) * size_of(memory.dtype())) >= bytes,
                   "is too small, or on another device");
    return memory.data();
  }

 private:
  int device_;
  std::vector<py::object> capsules_;
};

}  // namespace

bool takes_cuda_kernels(const Call& call) { return call.device() >= 0 || emulating; }

void run_cuda_kernels([[maybe_unused]] const cuda::AnyProblem& problem, int device,
                      [[maybe_unused]] uintptr_t stream) {
  Workspace workspace(device);
  const cuda::Allocate allocate = [&](size_t bytes) {
    const py::gil_scoped_acquire acquire;
    return workspace.allocate(bytes);
  };
  // A launch waits when the stream's queue is full.
  const py::gil_scoped_release release;
#ifdef WFSL_EMULATOR
  if (device < 0) return cuda::emulate(problem, allocate);
#endif
#ifdef WFSL_CUDA_VERSION
  cuda::run(problem, device, stream, allocate);
#else
  throw std::invalid_argument("out is on a CUDA device, and this build has no CUDA kernels");
#endif
}

void define_cuda(py::module_& module) {
#ifdef WFSL_CUDA_VERSION
  module.attr("CUDA") = true;
  module.attr("CUDA_VERSION") = WFSL_CUDA_VERSION;
  module.attr("CUDA_ARCHITECTURES") = WFSL_CUDA_ARCHITECTURES;
#else
  module.attr("CUDA") = false;
  module.attr("CUDA_VERSION") = py::none();
  module.attr("CUDA_ARCHITECTURES") = "";
#endif
#ifdef WFSL_EMULATOR
  module.def("emulate_cuda", [](bool enabled) { emulating = enabled; });
#endif
}

}  // namespace wfsl
