// Checks the arrays of one call against each other, and turns them into views.
//
// Whatever passes is safe for a kernel to read and write. The capsules are borrowed, not consumed.
#pragma once

#include <pybind11/pybind11.h>

#include <initializer_list>
#include <stdexcept>
#include <type_traits>

#include "bindings/dlpack.h"
#include "core/problems.h"

namespace wfsl {

// An op's refusal of its arguments. The fast path catches this, and nothing else.
struct ArgumentError : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

// One named array.
class Argument {
 public:
  Argument(const char* name, pybind11::handle capsule, int least_dims);

  DType dtype() const { return dtype_; }
  char* data() const { return static_cast<char*>(tensor_->data) + tensor_->byte_offset; }
  int dims() const { return tensor_->dims; }
  int device() const;  // The CUDA device's index, or -1 for the CPU.
  bool empty() const;
  size_t bytes() const;  // If it is contiguous.

  // Dimensions count from the end: 1 is the last.
  Index size(int dim) const { return tensor_->shape[dims() - dim]; }
  Index stride(int dim) const;

  void require(bool condition, const char* complaint) const;
  void require_size(int dim, Index expected) const;
  void require_contiguous() const;

 private:
  const char* name_;
  const dlpack::Tensor* tensor_;
  DType dtype_;
};

enum class Values { kFloats, kIndices };

class Call {
 public:
  // The leading dimensions of the first output are the episodes. Inputs broadcast to them.
  Call(const char* name, pybind11::handle out, int trailing_dims);

  const Argument& out() const { return out_; }
  Index episodes() const { return episodes_; }
  int device() const { return out_.device(); }

  Batch matrices(const char* name, pybind11::handle array, Index rows, Index width) const;
  Batch vectors(const char* name, pybind11::handle array, Index length, Values values) const;
  Batch optional_indices(const char* name, pybind11::handle array, Index length) const;
  Batch shots(pybind11::handle array, Index classes) const;  // On the CPU, one integer will do.
  Queries queries(pybind11::handle embeds, pybind11::handle protos, Index count,
                  Index least_classes = 1) const;
  Support support(pybind11::handle points, pybind11::handle order, pybind11::handle starts,
                  Index classes, Index width) const;

  template <class T>
  T* output(const char* name, pybind11::handle array, std::initializer_list<Index> trailing) const {
    const DType dtype = std::is_integral_v<T> ? DType::kInt32 : kDTypeOf<T>;
    return reinterpret_cast<T*>(output_data(name, array, dtype, trailing));
  }

 private:
  Argument input(const char* name, pybind11::handle array, int least_dims, Values values) const;
  Batch broadcast(const Argument& array, int trailing_dims, const Matrix& first) const;
  const Index* index_list(const char* name, pybind11::handle array, Index length) const;
  char* output_data(const char* name, pybind11::handle array, DType dtype,
                    std::initializer_list<Index> trailing) const;

  Argument out_;
  int trailing_dims_, episode_dims_;
  Index episodes_;  // 0 when there is nothing to write.
  mutable Index common_shots_ = 0;
};

}  // namespace wfsl
