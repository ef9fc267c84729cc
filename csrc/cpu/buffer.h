// Working memory that a thread keeps between calls, so that small calls do not fault pages in.
#pragma once

#include "core/scalar.h"

namespace wfsl::cpu {

constexpr Index kCacheLine = 64;

struct Block {
  void* data;
  size_t bytes;
};

// Aligned to a cache line. Throws std::bad_alloc.
Block acquire_block(Index rows, Index columns, size_t element_size);
void release_block(Block block) noexcept;

// For memory that is about to be filled. Faulting in small pages takes longer than most kernels.
void ask_for_huge_pages(void* data, size_t bytes) noexcept;

// Uninitialised room for rows x columns elements.
template <class T>
class Buffer {
 public:
  WFSL_INLINE explicit Buffer(Index rows, Index columns = 1)
      : block_(acquire_block(rows, columns, sizeof(T))) {}
  WFSL_INLINE ~Buffer() { release_block(block_); }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  WFSL_INLINE operator T*() const { return static_cast<T*>(block_.data); }

  WFSL_INLINE void allocate_if_empty(Index rows, Index columns) {
    if (!block_.data) block_ = acquire_block(rows, columns, sizeof(T));
  }

 private:
  Block block_;
};

}  // namespace wfsl::cpu
