// The memory layout of an unversioned DLPack capsule, as far as it is read here.
#pragma once

#include <cstdint>

namespace wfsl::dlpack {

constexpr const char* kCapsuleName = "dltensor";
constexpr int32_t kCpu = 1, kCuda = 2, kPinnedCpu = 3;
constexpr uint8_t kInt = 0, kFloat = 2, kBFloat = 4;

struct Tensor {
  void* data;
  int32_t device_type, device_index;
  int32_t dims;
  uint8_t type_code, type_bits;
  uint16_t type_lanes;
  const int64_t* shape;
  const int64_t* strides;  // In elements. Null means contiguous.
  uint64_t byte_offset;
};

}  // namespace wfsl::dlpack
