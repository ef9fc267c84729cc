// What the threads of one block do together: carve up shared memory, and reduce.
//
// nvcc and the emulator both compile the .cuh files into one module, so they have internal linkage.
#pragma once

#include "core/problems.h"

#ifdef __CUDACC__
#define WFSL_DEVICE __device__ __forceinline__
#define WFSL_UNROLL_TWICE _Pragma("unroll 2")  // Where unrolling in full would cost registers.
#else
#include "cuda/emulator/builtins.h"
#define WFSL_DEVICE inline
#define WFSL_UNROLL_TWICE
#endif

namespace wfsl::cuda {
namespace {

constexpr int kWarp = 32, kMostThreads = 256, kMostWarps = kMostThreads / kWarp;

// A thread's registers decide how many warps a multiprocessor holds: 16 at 128 each, and 20 at 96.
// The launch bounds are the one way to limit them that every nvcc has. float64 gets all it wants.
#define WFSL_KERNEL_OF(registers) \
  __global__ void __launch_bounds__(sizeof(T) == 8 ? kMostThreads : 512 / (registers) * 128, 1)
#define WFSL_KERNEL WFSL_KERNEL_OF(96)

// An argument stays in constant memory, even where it is indexed at run time.
#define WFSL_ARGUMENT const __grid_constant__

// A GPU gives each task a block, since a loop would hold whatever it hoists in registers. A block
// of the emulator is slow to start, and takes many.
#ifdef __CUDACC__
#define WFSL_FOR_EACH_TASK(task, tasks)                                                      \
  for (Index task = Index{blockIdx.y} * gridDim.x + blockIdx.x, once = task < (tasks); once; \
       once = 0)
#else
#define WFSL_FOR_EACH_TASK(task, tasks) \
  for (Index task = blockIdx.x; task < (tasks); task += gridDim.x)
#endif

WFSL_DEVICE int thread_id() { return int(threadIdx.x); }
WFSL_DEVICE int thread_count() { return int(blockDim.x); }
WFSL_DEVICE int lane_id() { return thread_id() % kWarp; }
WFSL_DEVICE int warp_id() { return thread_id() / kWarp; }
WFSL_DEVICE int warp_count() { return thread_count() / kWarp; }

// For code outside the innermost loop. nvcc cannot hoist what follows from it, so those addresses
// do not hold registers that the arithmetic needs.
WFSL_DEVICE unsigned fresh_thread_id() {
#ifdef __CUDACC__
  unsigned thread;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(thread));
  return thread;
#else
  return threadIdx.x;
#endif
}

// Hands out aligned pieces of one allocation. With no base it only measures, so the host sizes
// shared memory and workspaces with the very code that lays them out.
struct Arena {
  char* base;
  size_t used;

  template <class T>
  WFSL_INLINE T* take(Index count) {
    const size_t start = (used + 15) / 16 * 16;
    used = start + size_t(count) * sizeof(T);

#ifndef __CUDA_ARCH__  // On the device the test would hide from nvcc that the memory is shared.
    if (!base) return nullptr;
#endif
    return reinterpret_cast<T*>(base + start);
  }
};

template <class Layout, class... Arguments>
size_t bytes_of(const Arguments&... arguments) {
  Arena arena{nullptr, 0};
  [[maybe_unused]] const Layout layout(arena, arguments...);
  return arena.used;
}

template <class Layout, class Launcher, class... Arguments>
Layout in_workspace(Launcher& launcher, const Arguments&... arguments) {
  Arena arena{launcher.workspace(bytes_of<Layout>(arguments...)), 0};
  return Layout(arena, arguments...);
}

template <class T, class Launcher>
T* allocate(Launcher& launcher, Index count) {
  return reinterpret_cast<T*>(launcher.workspace(size_t(count) * sizeof(T)));
}

#ifdef __CUDACC__
constexpr size_t kBatchBytes = size_t{128} << 20;
#else
constexpr size_t kBatchBytes = size_t{128} << 10;  // So that small tests take several batches.
#endif

// How many of `count` items, of `bytes` of workspace each, to take at a time.
inline Index batch_of(Index count, size_t bytes) {
  return lesser(count, greater(Index(kBatchBytes / bytes), Index{1}));
}

WFSL_DEVICE Arena shared_arena() {
#ifdef __CUDACC__
  extern __shared__ __align__(16) char shared_bytes[];

  return {shared_bytes, 0};
#else
  return {emulator::shared_memory(), 0};
#endif
}

struct Sum {
  template <class T>
  static WFSL_DEVICE T of(T a, T b) {
    return a + b;
  }
};

struct Times {
  template <class T>
  static WFSL_DEVICE T of(T a, T b) {
    return a * b;
  }
};

// Keeps a NaN from either side.
struct Max {
  template <class T>
  static WFSL_DEVICE T of(T a, T b) {
    return a > b || a != a ? a : b;
  }
};

// Over each group of `lanes`, a power of two, or over the whole warp. Every lane of a group gets
// the same bits, in an order that does not change between runs.
template <class Operation, class T>
WFSL_DEVICE T warp_reduce(T value, int lanes = kWarp) {
  WFSL_UNROLL
  for (int mask = kWarp / 2; mask > 0; mask /= 2) {
    if (mask < lanes) value = Operation::of(value, __shfl_xor_sync(0xffffffffu, value, mask));
  }
  return value;
}

// Reduces up to kMostValues values at once over the block, and gives every thread the results.
// With `threads` of a warp or fewer, each group of so many reduces by itself.
class BlockReducer {
 public:
  static constexpr int kMostValues = 16;

  WFSL_INLINE explicit BlockReducer(Arena& arena)
      : partials_(arena.take<double>(kMostValues * kMostWarps)) {}

  template <class Operation, class T, int Count>
  WFSL_DEVICE void all(T (&values)[Count], int threads = kMostThreads) const {
    static_assert(Count <= kMostValues);
    WFSL_UNROLL
    for (int mask = kWarp / 2; mask > 0; mask /= 2) {
      if (mask >= threads) continue;
      WFSL_UNROLL
      for (T& value : values) {
        value = Operation::of(value, __shfl_xor_sync(0xffffffffu, value, mask));
      }
    }
    if (threads <= kWarp || warp_count() == 1) return;
    T* partials = reinterpret_cast<T*>(partials_);
    WFSL_UNROLL
    for (int i = 0; i < Count; ++i) {
      if (lane_id() == 0) partials[warp_id() * Count + i] = values[i];
    }
    __syncthreads();
    WFSL_UNROLL
    for (int i = 0; i < Count; ++i) values[i] = partials[i];
    WFSL_KEEP_ROLLED
    for (int warp = 1; warp < warp_count(); ++warp) {
      WFSL_UNROLL
      for (int i = 0; i < Count; ++i) {
        values[i] = Operation::of(values[i], partials[warp * Count + i]);
      }
    }
    __syncthreads();
  }

  template <class Operation, class T>
  WFSL_DEVICE T one(T value, int threads = kMostThreads) const {
    T values[1] = {value};
    all<Operation>(values, threads);
    return values[0];
  }

 private:
  double* partials_;
};

}  // namespace
}  // namespace wfsl::cuda
