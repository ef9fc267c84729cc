// Runs CUDA kernel source on the host, with each thread of a block as a fiber.
//
// A warp runs as far ahead of the others as barriers let it, and shared memory starts as NaN, so a
// missing barrier gives a wrong result. Under AddressSanitizer an overrun of global or shared
// memory stops the run. It says nothing of streams or speed.
#pragma once

#include <cstdint>
#include <cstring>
#include <functional>

namespace wfsl::emulator {

struct Position {
  struct {
    unsigned x;
  } thread, block, threads, blocks;
};

extern thread_local Position position;

// Throws std::runtime_error for a launch that a GPU would refuse, or a barrier or shuffle that only
// some threads reach.
void launch(unsigned blocks, unsigned threads, size_t shared_bytes,
            const std::function<void()>& kernel);

char* shared_memory();
void barrier(const char* file, int line);

// A copy of 16 bytes to shared memory, which holds NaN there until this thread waits for it.
void start_copy(void* to, const void* from);
void wait_for_copies();

uint64_t exchange_bits(uint64_t bits, int lane_mask);

template <class T>
T shuffle_xor(T value, int lane_mask) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  bits = exchange_bits(bits, lane_mask);
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

}  // namespace wfsl::emulator
