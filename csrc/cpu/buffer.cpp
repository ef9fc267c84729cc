#include "cpu/buffer.h"

#include <sys/mman.h>

#include <cstdlib>
#include <new>

namespace wfsl::cpu {
namespace {

constexpr size_t kMostBytesKept = 8 << 20;
constexpr int kMostBlocksKept = 32;

// A stack: a repeated call asks for the same sizes in the same order.
struct SpareBlocks {
  Block blocks[kMostBlocksKept];
  int count = 0;
  size_t bytes = 0;

  ~SpareBlocks() {
    while (count > 0) std::free(blocks[--count].data);
  }
};

thread_local SpareBlocks spare_blocks;

}  // namespace

Block acquire_block(Index rows, Index columns, size_t element_size) {
  if (rows == 0 || columns == 0) return {nullptr, 0};
  if (double(rows) * double(columns) * double(element_size) > 0x1p48) throw std::bad_alloc();
  const size_t bytes = size_t(round_up(rows * columns * Index(element_size), kCacheLine));

  SpareBlocks& spare = spare_blocks;
  if (spare.count > 0) {
    const Block block = spare.blocks[--spare.count];
    spare.bytes -= block.bytes;
    if (block.bytes >= bytes) return block;
    std::free(block.data);
  }
  void* data = std::aligned_alloc(kCacheLine, bytes);
  if (!data) throw std::bad_alloc();
  return {data, bytes};
}

void ask_for_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] size_t bytes) noexcept {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t kHugePage = 2 << 20;
  if (bytes < 2 * kHugePage) return;
  const uintptr_t start = (uintptr_t(data) + kHugePage - 1) / kHugePage * kHugePage;
  const uintptr_t end = (uintptr_t(data) + bytes) / kHugePage * kHugePage;
  madvise(reinterpret_cast<void*>(start), end - start, MADV_HUGEPAGE);  // A refusal does no harm.
#endif
}

void release_block(Block block) noexcept {
  if (!block.data) return;
  SpareBlocks& spare = spare_blocks;
  if (spare.count == kMostBlocksKept || spare.bytes + block.bytes > kMostBytesKept) {
    std::free(block.data);
    return;
  }
  spare.blocks[spare.count++] = block;
  spare.bytes += block.bytes;
}

}  // namespace wfsl::cpu
