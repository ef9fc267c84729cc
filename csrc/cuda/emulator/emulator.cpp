// Fibers start through ucontext, and then switch with setjmp, which makes no system call.
#undef _FORTIFY_SOURCE  // Its longjmp refuses to change stacks.

#include "cuda/emulator/emulator.h"

#include <ucontext.h>

#include <algorithm>
#include <memory>
#include <stdexcept>
#include <vector>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace wfsl::emulator {

thread_local Position position;

namespace {

constexpr unsigned kWarp = 32, kMostThreads = 1024;
constexpr size_t kMostSharedBytes = 64 << 10, kStackBytes = 128 << 10;

enum class Wait { kStart, kShuffle, kBarrier, kDone };

struct Copy {
  void* to;
  char bytes[16];
};

struct Fiber {
  std::vector<Copy> copies;  // Started, and not yet waited for.
  std::unique_ptr<char[]> stack{new char[kStackBytes]};
  void* resume_point[5];
  Wait wait;
  const char* file;
  int line, lane_mask;
  uint64_t sent, received;
};

struct Block {
  std::vector<Fiber> fibers;
  void* scheduler[5];
  const std::function<void()>* kernel;
  char* shared;
};

thread_local Block block;

Fiber& current() { return block.fibers[position.thread.x]; }

// AddressSanitizer would treat the jump as an unwind, and forget the guards on the stack.
#define WFSL_SWITCH __attribute__((noinline, no_sanitize("address")))

WFSL_SWITCH void jump(void** point) { __builtin_longjmp(point, 1); }

WFSL_SWITCH void suspend(Wait wait) {
  current().wait = wait;
  if (__builtin_setjmp(current().resume_point) == 0) jump(block.scheduler);
}

WFSL_SWITCH void run_thread() {
  (*block.kernel)();
  suspend(Wait::kDone);
}

WFSL_SWITCH void start(Fiber& fiber) {
#ifdef __SANITIZE_ADDRESS__
  // A launch that failed left its frames' guards behind.
  ASAN_UNPOISON_MEMORY_REGION(fiber.stack.get(), kStackBytes);
#endif
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {fiber.stack.get(), 0, kStackBytes};
  context.uc_link = nullptr;
  makecontext(&context, run_thread, 0);
  setcontext(&context);
}

WFSL_SWITCH void resume(unsigned thread) {
  position.thread.x = thread;
  if (__builtin_setjmp(block.scheduler) != 0) return;
  if (current().wait == Wait::kStart) start(current());
  jump(current().resume_point);
}

// Runs one warp to its next barrier, or to the end.
void run_warp(unsigned first, bool backward) {
  Fiber* lanes = &block.fibers[first];
  for (;;) {
    for (unsigned i = 0; i < kWarp; ++i) {
      const unsigned lane = backward ? kWarp - 1 - i : i;
      if (lanes[lane].wait != Wait::kDone) resume(first + lane);
    }
    const auto shuffling = std::count_if(
        lanes, lanes + kWarp, [](const Fiber& lane) { return lane.wait == Wait::kShuffle; });
    if (shuffling == 0) return;
    if (shuffling != kWarp) throw std::runtime_error("only part of a warp reached a shuffle");
    for (unsigned lane = 0; lane < kWarp; ++lane) {
      lanes[lane].received = lanes[lane ^ unsigned(lanes[lane].lane_mask)].sent;
    }
  }
}

void run_block(unsigned threads) {
  const auto first = block.fibers.begin(), last = first + threads;
  std::for_each(first, last, [](Fiber& fiber) { fiber.wait = Wait::kStart, fiber.copies.clear(); });
  // The order turns at each barrier, so that no thread can count on going first.
  for (bool backward = position.block.x % 2; first->wait != Wait::kDone; backward = !backward) {
    for (unsigned warp = 0; warp < threads; warp += kWarp) {
      run_warp(backward ? threads - kWarp - warp : warp, backward);
    }
    const bool together = std::all_of(first, last, [&](const Fiber& fiber) {
      return fiber.wait == first->wait &&
             (fiber.wait == Wait::kDone ||
              (fiber.file == first->file && fiber.line == first->line));
    });
    if (!together) throw std::runtime_error("only part of a block reached a barrier");
  }
}

}  // namespace

void launch(unsigned blocks, unsigned threads, size_t shared_bytes,
            const std::function<void()>& kernel) {
  if (blocks == 0 || threads == 0 || threads % kWarp != 0 || threads > kMostThreads ||
      shared_bytes > kMostSharedBytes) {
    throw std::runtime_error("the launch needs whole warps and at most 64 KiB of shared memory");
  }
  if (block.fibers.size() < threads) block.fibers.resize(threads);
  block.kernel = &kernel;
  for (unsigned index = 0; index < blocks; ++index) {
    std::vector<char> shared(shared_bytes, char(0xff));
    block.shared = shared.data();
    position = {{0}, {index}, {threads}, {blocks}};
    run_block(threads);
  }
}

char* shared_memory() { return block.shared; }

void barrier(const char* file, int line) {
  current().file = file;
  current().line = line;
  suspend(Wait::kBarrier);
}

void start_copy(void* to, const void* from) {
  struct alignas(16) Bytes {  // UBSan checks the alignment that the real copy needs.
    char at[16];
  };
  Copy& copy = current().copies.emplace_back();
  copy.to = to;
  std::memcpy(copy.bytes, static_cast<const Bytes*>(from)->at, sizeof copy.bytes);
  std::memset(static_cast<Bytes*>(to)->at, 0xff, sizeof copy.bytes);
}

void wait_for_copies() {
  for (const Copy& copy : current().copies) std::memcpy(copy.to, copy.bytes, sizeof copy.bytes);
  current().copies.clear();
}

uint64_t exchange_bits(uint64_t bits, int lane_mask) {
  current().sent = bits;
  current().lane_mask = lane_mask;
  suspend(Wait::kShuffle);
  return current().received;
}

}  // namespace wfsl::emulator
