// Every op's launch(launcher, problem). A launcher is a CUDA stream or the emulator, and has:
//
//   run(kernel, tasks, threads, shared bytes, arguments...)
//   workspace(bytes), for memory that lasts until the op's kernels have run
#pragma once

#include "generated/cuda_ops.cuh"
