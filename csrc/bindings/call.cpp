#include "bindings/call.h"

#include <algorithm>

#include "cpu/buffer.h"

namespace py = pybind11;

namespace wfsl {
namespace {

constexpr Index kLargestSize = INT32_MAX;

DType dtype_of(const char* name, const dlpack::Tensor& tensor) {
  const auto is = [&](uint8_t code, int bits) {
    return tensor.type_code == code && tensor.type_bits == bits && tensor.type_lanes == 1;
  };
  if (is(dlpack::kFloat, 32)) return DType::kFloat32;
  if (is(dlpack::kFloat, 64)) return DType::kFloat64;
  if (is(dlpack::kFloat, 16)) return DType::kFloat16;
  if (is(dlpack::kBFloat, 16)) return DType::kBFloat16;
  if (is(dlpack::kInt, 32)) return DType::kInt32;
  if (is(dlpack::kInt, 64)) return DType::kInt64;
  throw ArgumentError(std::string(name) + " has an element type that no kernel reads");
}

Matrix last_two_dims(const Argument& array) {
  return {array.data(),    array.dtype(),   array.size(2), array.size(1),
          array.stride(2), array.stride(1), nullptr};
}

}  // namespace

Argument::Argument(const char* name, py::handle capsule, int least_dims) : name_(name) {
  if (!PyCapsule_IsValid(capsule.ptr(), dlpack::kCapsuleName)) {
    throw ArgumentError(std::string(name) + " must be an unused DLPack capsule");
  }
  tensor_ = static_cast<dlpack::Tensor*>(PyCapsule_GetPointer(capsule.ptr(), dlpack::kCapsuleName));
  dtype_ = dtype_of(name, *tensor_);
  const int32_t kind = tensor_->device_type;
  require(kind == dlpack::kCpu || kind == dlpack::kPinnedCpu || kind == dlpack::kCuda,
          "must be on the CPU or a CUDA device");
  require(dims() >= least_dims, "has too few dimensions");
  for (int dim = 1; dim <= dims(); ++dim) {
    require(size(dim) >= 0 && size(dim) <= kLargestSize, "has a dimension of 2^31 or more");
  }
  require(empty() || tensor_->data, "has no memory");
  require(reinterpret_cast<uintptr_t>(data()) % uintptr_t(size_of(dtype_)) == 0,
          "is not aligned to its element size");
}

int Argument::device() const {
  return tensor_->device_type == dlpack::kCuda ? tensor_->device_index : -1;
}

bool Argument::empty() const { return std::count(tensor_->shape, tensor_->shape + dims(), 0) > 0; }

size_t Argument::bytes() const {
  size_t count = size_t(size_of(dtype_));
  for (int dim = 1; dim <= dims(); ++dim) count *= size_t(size(dim));
  return count;
}

Index Argument::stride(int dim) const {
  if (size(dim) == 1 || empty()) return dim == 1 ? size_of(dtype_) : 0;
  if (tensor_->strides) return tensor_->strides[dims() - dim] * size_of(dtype_);
  Index bytes = size_of(dtype_);
  for (int inner = 1; inner < dim; ++inner) bytes *= size(inner);
  return bytes;
}

void Argument::require(bool condition, const char* complaint) const {
  if (!condition) throw ArgumentError(std::string(name_) + " " + complaint);
}

void Argument::require_size(int dim, Index expected) const {
  if (size(dim) == expected) return;
  throw ArgumentError(std::string(name_) + " has size " + std::to_string(size(dim)) +
                      " in dimension -" + std::to_string(dim) + ", expected " +
                      std::to_string(expected));
}

void Argument::require_contiguous() const {
  if (empty()) return;
  Index bytes = size_of(dtype_);
  for (int dim = 1; dim <= dims(); bytes *= size(dim++)) {
    require(size(dim) == 1 || stride(dim) == bytes, "must be contiguous");
  }
}

Call::Call(const char* name, py::handle out, int trailing_dims)
    : out_(name, out, trailing_dims),
      trailing_dims_(trailing_dims),
      episode_dims_(out_.dims() - trailing_dims) {
  out_.require_contiguous();
  episodes_ = out_.empty() ? 0 : 1;
  for (int d = 1; d <= episode_dims_; ++d) episodes_ *= out_.size(trailing_dims + d);
}

Argument Call::input(const char* name, py::handle array, int least_dims, Values values) const {
  const Argument argument(name, array, least_dims);
  argument.require(argument.device() == device(), "is not on the output's device");
  if (values == Values::kIndices) {
    argument.require(argument.dtype() == DType::kInt64, "must hold int64");
  } else {
    argument.require(argument.dtype() != DType::kInt32 && argument.dtype() != DType::kInt64,
                     "must hold floating-point numbers");
  }
  return argument;
}

Batch Call::broadcast(const Argument& array, int trailing_dims, const Matrix& first) const {
  const int leading = array.dims() - trailing_dims;
  array.require(leading <= episode_dims_, "has more leading dimensions than the output");
  Batch batch{first, 0, {}, {}};
  for (int d = 1; d <= episode_dims_; ++d) {
    const Index size = out_.size(trailing_dims_ + d);
    const bool varies = d <= leading && array.size(trailing_dims + d) != 1;
    if (varies) array.require_size(trailing_dims + d, size);
    if (size == 1 || episodes_ == 0) continue;
    const Index stride = varies ? array.stride(trailing_dims + d) : 0;
    const int inner = batch.dims - 1;
    if (inner >= 0 && stride == batch.sizes[inner] * batch.strides[inner]) {
      batch.sizes[inner] *= size;
      continue;
    }
    array.require(batch.dims < kMaxEpisodeDims,
                  "has too many separately strided leading dimensions; make it contiguous");
    batch.sizes[batch.dims] = size;
    batch.strides[batch.dims++] = stride;
  }
  return batch;
}

Batch Call::matrices(const char* name, py::handle array, Index rows, Index width) const {
  const Argument argument = input(name, array, 2, Values::kFloats);
  argument.require_size(2, rows);
  argument.require_size(1, width);
  return broadcast(argument, 2, last_two_dims(argument));
}

Batch Call::vectors(const char* name, py::handle array, Index length, Values values) const {
  const Argument argument = input(name, array, 1, values);
  argument.require_size(1, length);
  return broadcast(argument, 1,
                   {argument.data(), argument.dtype(), length, 1, argument.stride(1), 0, nullptr});
}

Batch Call::optional_indices(const char* name, py::handle array, Index length) const {
  return array.is_none() ? Batch{} : vectors(name, array, length, Values::kIndices);
}

Batch Call::shots(py::handle array, Index classes) const {
  if (!PyLong_CheckExact(array.ptr()) || device() >= 0)
    return optional_indices("shots", array, classes);
  int overflow = 0;
  common_shots_ = PyLong_AsLongLongAndOverflow(array.ptr(), &overflow);
  if (overflow || common_shots_ < 1 || common_shots_ > kLargestSize)
    throw ArgumentError("shots must be from 1 to 2^31 - 1");
  return {{reinterpret_cast<const char*>(&common_shots_), DType::kInt64, classes, 1, 0, 0, nullptr},
          0,
          {},
          {}};
}

Queries Call::queries(py::handle embeds, py::handle protos, Index count,
                      Index least_classes) const {
  const Argument sizes("protos", protos, 2);
  sizes.require(sizes.size(2) >= least_classes, "has no classes");
  sizes.require(sizes.size(1) >= 1, "has width 0");
  return {episodes_, matrices("embeds", embeds, count, sizes.size(1)),
          matrices("protos", protos, sizes.size(2), sizes.size(1))};
}

const Index* Call::index_list(const char* name, py::handle array, Index length) const {
  const Argument argument = input(name, array, 1, Values::kIndices);
  argument.require(argument.dims() == 1, "must have one dimension");
  argument.require_size(1, length);
  argument.require_contiguous();
  return reinterpret_cast<const Index*>(argument.data());
}

Support Call::support(py::handle points, py::handle order, py::handle starts, Index classes,
                      Index width) const {
  const bool labelled = !order.is_none() || !starts.is_none();
  const int trailing = labelled ? 2 : 3;
  const Argument argument = input("support", points, trailing, Values::kFloats);
  const Index rows = argument.size(2);
  argument.require_size(1, width);
  argument.require(classes >= 1 && rows >= 1 && width >= 1, "has no classes, points or width");
  const Batch batch = broadcast(argument, trailing, last_two_dims(argument));
  if (!labelled) {
    argument.require_size(3, classes);
    return {batch, classes, argument.stride(3), classes * rows, nullptr, nullptr};
  }

  const Index total = Argument("order", order, 1).size(1);
  const Support support{batch,
                        classes,
                        0,
                        total,
                        index_list("order", order, total),
                        index_list("starts", starts, classes + 1)};
  if (device() >= 0) return support;  // Looking would synchronise.
  const Index *first = support.starts, *last = first + classes;
  if (*first != 0 || *last != total ||
      std::adjacent_find(first, last + 1, std::greater_equal<>()) != last + 1) {
    throw ArgumentError("starts must rise strictly from 0 to the length of order");
  }
  const auto [lowest, highest] = std::minmax_element(support.order, support.order + total);
  if (*lowest < 0 || *highest >= rows) throw ArgumentError("order names a row that is not there");
  return support;
}

char* Call::output_data(const char* name, py::handle array, DType dtype,
                        std::initializer_list<Index> trailing) const {
  int dim = int(trailing.size());
  const Argument argument(name, array, 0);
  argument.require(argument.device() == device(), "is not on the first output's device");
  argument.require(argument.dtype() == dtype, "has the wrong element type for an output");
  argument.require(argument.dims() == episode_dims_ + dim, "has the wrong number of dimensions");
  argument.require_contiguous();
  for (int d = 1; d <= episode_dims_; ++d) {
    argument.require_size(dim + d, out_.size(trailing_dims_ + d));
  }
  for (const Index size : trailing) argument.require_size(dim--, size);
  if (device() < 0) cpu::ask_for_huge_pages(argument.data(), argument.bytes());
  return argument.data();
}

}  // namespace wfsl
