// Defines wfsl_ext._native.
#include "bindings/fast_path.h"
#include "bindings/gradients.h"
#include "bindings/ops.h"
#include "core/ops.h"

PYBIND11_MODULE(_native, module) {
  using namespace wfsl;
#define WFSL_DEFINE_OP(name, Problem) module.def(#name, name);
  WFSL_FOR_EACH_OP(WFSL_DEFINE_OP)
#define WFSL_NAME_OF(name, Problem) #name,
  module.attr("OPS") = std::vector<std::string>{WFSL_FOR_EACH_OP(WFSL_NAME_OF)};

  py::register_exception<ArgumentError>(module, "ArgumentError", PyExc_ValueError);
  module.attr("NO_SPREAD") = kNoSpread;
  module.attr("NEGATIVE_RADIUS") = kNegativeRadius;
  module.attr("BAD_TARGET") = kBadTarget;
  module.attr("BAD_SHOTS") = kBadShots;

  module.def("fast_path", fast_path);
  module.def("available_isas", cpu::available_isas);
  module.def("active_isa", cpu::active_isa);
  module.def("select_isa", cpu::select_isa, py::arg("isa"));
  module.attr("COMPILER") = WFSL_COMPILER;
  module.attr("OPENMP") = cpu::kMostThreads > 1;
  define_cuda(module);
}
