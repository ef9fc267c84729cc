// The part of CUDA that the kernels use, for a host compiler.
#pragma once

#include "cuda/emulator/emulator.h"

#define __global__
#define __device__
#define __grid_constant__
#define __launch_bounds__(...)

#define threadIdx (::wfsl::emulator::position.thread)
#define blockIdx (::wfsl::emulator::position.block)
#define blockDim (::wfsl::emulator::position.threads)
#define gridDim (::wfsl::emulator::position.blocks)

#define __syncthreads() ::wfsl::emulator::barrier(__FILE__, __LINE__)
#define __syncwarp() static_cast<void>(::wfsl::emulator::exchange_bits(0, 0))
#define __shfl_xor_sync(lanes, value, mask) ::wfsl::emulator::shuffle_xor(value, mask)

// Only one thread runs at a time.
inline void atomicAdd(int* sum, int term) { *sum += term; }
