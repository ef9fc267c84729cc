// Brings rows into shared memory 128 bytes at a time, while the chunk before is being used.
//
// From Ampere on, dense rows are copied without passing through registers, and nothing waits for
// them until the next chunk is needed. Other rows are loaded a few at a time, and then stored.
#pragma once

#include "cuda/pack.cuh"

namespace wfsl::cuda {
namespace {

constexpr int kChunkPacks = 8;
constexpr int kPitch = kChunkPacks + 1;  // Puts neighbouring rows in different banks.
constexpr int kStages = 2;

template <class T>
constexpr int kChunk = kChunkPacks * kPack<T>;

#if !defined(__CUDACC__)
constexpr bool kHasAsyncCopies = true;
using emulator::start_copy, emulator::wait_for_copies;
#elif __CUDA_ARCH__ >= 800
constexpr bool kHasAsyncCopies = true;

WFSL_DEVICE void start_copy(void* to, const void* from) {
  const unsigned address = unsigned(__cvta_generic_to_shared(to));
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address),
               "l"(__cvta_generic_to_global(from))
               : "memory");
}

// Only this thread's own copies. A barrier then shows them to the others.
WFSL_DEVICE void wait_for_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }
#else
constexpr bool kHasAsyncCopies = false;
WFSL_DEVICE void start_copy(void*, const void*) {}
WFSL_DEVICE void wait_for_copies() {}
#endif

// Eight neighbouring threads take one row of a chunk, so their loads coalesce.
WFSL_DEVICE int staging_pack() { return int(fresh_thread_id() % kChunkPacks); }
WFSL_DEVICE int staging_row() { return int(fresh_thread_id() / kChunkPacks); }
WFSL_DEVICE int staging_step() { return thread_count() / kChunkPacks; }

// Starts to copy the pack at column `d` of rows first, first + step, ... to places `pitch` apart.
// Rows past the matrix's end are left as they are, and columns past its width become 0.
template <int Count, class T>
WFSL_DEVICE void start_packs(const Matrix& matrix, Index first, int step, Index d, Pack<T>* to,
                             int pitch) {
  const PackSources<T, Count> sources(matrix, first, step, d);
  if (kHasAsyncCopies && sources.are_dense()) {
    WFSL_UNROLL
    for (int i = 0; i < Count; ++i) {
      if (first + i * step < matrix.rows) start_copy(to + i * pitch, sources.at[i]);
    }
    return;
  }
  Pack<T> packs[Count];
  sources.load(packs);
  WFSL_UNROLL
  for (int i = 0; i < Count; ++i) {
    if (first + i * step < matrix.rows) to[i * pitch] = packs[i];
  }
}

// Whether every whole pack is aligned, and lies a fixed step from the one above.
template <class T>
WFSL_DEVICE bool is_dense(const Matrix& matrix) {
  return !matrix.picks && matrix.dtype == kDTypeOf<T> && matrix.column_stride == sizeof(T) &&
         matrix.row_stride % 16 == 0 && is_aligned(matrix.data, 16);
}

// Some rows of a matrix, as one side of a tile.
template <class T>
struct ScaledRows {
  static constexpr int kInFlight = 4;

  Matrix matrix;
  T scale;

  WFSL_DEVICE int count() const { return int(matrix.rows); }

  WFSL_DEVICE void start(Index d, Pack<T>* staged) const {
    const int step = staging_step();
    const Index column = d + staging_pack() * kPack<T>;
    Pack<T>* to = staged + staging_row() * kPitch + staging_pack();
    if (kHasAsyncCopies && is_dense<T>(matrix) && column + kPack<T> <= matrix.width) {
      const char* from = matrix.data + staging_row() * matrix.row_stride + column * sizeof(T);
      WFSL_KEEP_ROLLED
      for (int r = staging_row(); r < count(); r += step) {
        start_copy(to, from);
        to += step * kPitch, from += step * matrix.row_stride;
      }
      return;
    }
    WFSL_KEEP_ROLLED
    for (int r = staging_row(); r < count(); r += kInFlight * step) {
      start_packs<kInFlight, T>(matrix, r, step, column, to, step * kPitch);
      to += kInFlight * step * kPitch;
    }
  }

  WFSL_DEVICE void finish(Pack<T>* staged) const {
    WFSL_KEEP_ROLLED
    for (int r = staging_row(); scale != 1 && r < count(); r += staging_step()) {
      Pack<T>& pack = staged[r * kPitch + staging_pack()];
      pack = scaled(pack, scale);
    }
  }
};

// A side whose packs are worked out, by `source.fetch(row, column)`.
template <class T, class Source>
struct ComputedRows {
  Source source;
  int rows;

  WFSL_DEVICE int count() const { return rows; }
  WFSL_DEVICE void finish(Pack<T>*) const {}

  WFSL_DEVICE void start(Index d, Pack<T>* staged) const {
    for (int r = staging_row(); r < rows; r += staging_step()) {
      staged[r * kPitch + staging_pack()] = source.fetch(r, d + staging_pack() * kPack<T>);
    }
  }
};

// Takes every chunk of the width through start(d, stage), finish(stage) and use(d, stage). A thread
// may finish only the packs that it started. It begins and ends with a barrier.
template <class T, class Start, class Finish, class Use>
WFSL_DEVICE void for_each_chunk(Index width, Pack<T>* staged, int stage_rows, Start start,
                                Finish finish, Use use) {
  const int stage_packs = stage_rows * kPitch;
  int next = 0;  // Where the next chunk goes. The other stage holds the present one.
  for (Index d = -kChunk<T>; d < width; d += kChunk<T>, next = stage_packs - next) {
    Pack<T>* present = staged + (stage_packs - next);
    if (d >= 0) {
      wait_for_copies();
      finish(present);
    }
    __syncthreads();
    if (d + kChunk<T> < width) start(d + kChunk<T>, staged + next);
    if (d >= 0) use(d, present);
  }
  __syncthreads();
}

}  // namespace
}  // namespace wfsl::cuda
