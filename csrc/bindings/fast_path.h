// The checks of wfsl_ext/_runtime/fast_path.py, which says why. In Python they take longer than a
// small kernel does.
#pragma once

#include <pybind11/pybind11.h>

#include "bindings/call.h"

namespace py = pybind11;

namespace wfsl {
namespace {

class FastPath {
 public:
  // `state` is a DispatchState.
  FastPath(py::object kernel, py::object allocate, const py::object& state)
      : kernel_(std::move(kernel)),
        allocate_(std::move(allocate)),
        thread_keys_(state.attr("thread_keys")),
        plain_threads_(state.attr("plain_threads")),
        tensor_keys_(state.attr("tensor_keys")),
        plain_tensors_(state.attr("plain_tensors")),
        has_function_mode_(state.attr("has_function_mode")),
        is_profiling_(state.attr("is_profiling")) {}

  // The kernel's outputs, or None.
  py::object operator()(const py::tuple& inputs) const {
    if (!is_tensor(inputs[0]) || !is_plain_thread()) return py::none();
    const py::object dtype = inputs[0].attr(dtype_);
    if (!dtype.is(float32_) && !dtype.is(float64_)) return py::none();
    for (const py::handle value : inputs) {
      if (!is_constant(value) && !is_plain_tensor(value, dtype)) return py::none();
    }
    const py::object outputs = apply(allocate_, inputs);
    return !outputs.is_none() && succeeds(inputs, outputs) ? outputs : py::none();
  }

 private:
  static py::object checked(PyObject* result) {
    if (!result) throw py::error_already_set();
    return py::reinterpret_steal<py::object>(result);
  }

  static py::object apply(py::handle function, const py::tuple& arguments) {
    return checked(PyObject_Call(function.ptr(), arguments.ptr(), nullptr));
  }

  static py::object call(py::handle function) {
    return checked(PyObject_CallNoArgs(function.ptr()));
  }

  static py::object call(py::handle function, py::handle argument) {
    return checked(PyObject_CallOneArg(function.ptr(), argument.ptr()));
  }

  static py::object name(const char* text) { return checked(PyUnicode_InternFromString(text)); }
  static bool is_true(const py::object& flag) { return flag.ptr() == Py_True; }

  static bool is_constant(py::handle value) {
    PyObject* given = value.ptr();
    return value.is_none() || PyBool_Check(given) || PyLong_CheckExact(given) ||
           PyFloat_CheckExact(given) || PyUnicode_CheckExact(given);
  }

  bool is_tensor(py::handle value) const {
    const py::handle type = py::type::handle_of(value);
    return type.is(tensor_) || type.is(parameter_);
  }

  bool is_among(const py::object& keys, const py::object& plain) const {
    const py::object bits = checked(PyObject_CallMethodNoArgs(keys.ptr(), raw_repr_.ptr()));
    return PySequence_Contains(plain.ptr(), bits.ptr()) == 1;
  }

  bool is_plain_thread() const {
    return is_among(call(thread_keys_), plain_threads_) && !is_true(call(has_function_mode_)) &&
           !is_true(call(is_profiling_)) && forward_ad_.attr(current_level_).cast<int>() < 0;
  }

  bool is_plain_tensor(py::handle value, const py::object& result_dtype) const {
    if (!is_tensor(value) ||
        (is_true(value.attr(requires_grad_)) && is_true(call(is_grad_enabled_)))) {
      return false;
    }
    const py::object dtype = value.attr(dtype_);
    return (dtype.is(result_dtype) || dtype.is(int64_)) &&
           is_among(call(tensor_keys_, value), plain_tensors_);
  }

  bool succeeds(const py::tuple& inputs, const py::tuple& outputs) const {
    py::tuple arguments(inputs.size() + outputs.size() + 2);
    size_t place = 0;
    for (const py::handle value : inputs) {
      arguments[place++] =
          is_constant(value) ? py::reinterpret_borrow<py::object>(value) : call(to_dlpack_, value);
    }
    for (const py::handle output : outputs) arguments[place++] = call(to_dlpack_, output);
    arguments[place++] = call(get_num_threads_);
    arguments[place] = 0;  // The stream.
    try {
      return apply(kernel_, arguments).cast<Findings>() == 0;
    } catch (const py::error_already_set& error) {
      if (!error.matches(argument_error_)) throw;
      return false;
    }
  }

  py::object kernel_, allocate_;
  py::object thread_keys_, plain_threads_, tensor_keys_, plain_tensors_;
  py::object has_function_mode_, is_profiling_;

  py::object argument_error_ = py::module_::import("wfsl_ext._native").attr("ArgumentError");
  py::object torch_ = py::module_::import("torch");
  py::object tensor_ = torch_.attr("Tensor"), parameter_ = torch_.attr("nn").attr("Parameter");
  py::object float32_ = torch_.attr("float32"), float64_ = torch_.attr("float64");
  py::object int64_ = torch_.attr("int64");
  py::object is_grad_enabled_ = torch_.attr("is_grad_enabled");
  py::object get_num_threads_ = torch_.attr("get_num_threads");
  py::object forward_ad_ = py::module_::import("torch.autograd.forward_ad");
  py::object to_dlpack_ = py::module_::import("torch.utils.dlpack").attr("to_dlpack");

  py::object dtype_ = name("dtype"), requires_grad_ = name("requires_grad");
  py::object raw_repr_ = name("raw_repr"), current_level_ = name("_current_level");
};

py::cpp_function fast_path(py::object kernel, py::object allocate, const py::object& state) {
  return py::cpp_function(FastPath(std::move(kernel), std::move(allocate), state));
}

}  // namespace
}  // namespace wfsl
