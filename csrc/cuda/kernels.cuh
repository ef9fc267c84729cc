// Every op's launch(launcher, problem). A launcher is a CUDA stream or the emulator, and has:
//
//   run(kernel, tasks, threads, shared bytes, arguments...)
//   workspace(bytes), for memory that lasts until the op's kernels have run
#pragma once

#include "cuda/ball_bound.cuh"
#include "cuda/bound.cuh"
#include "cuda/distances.cuh"
#include "cuda/distances_backward.cuh"
#include "cuda/episodes.cuh"
#include "cuda/log_probabilities.cuh"
#include "cuda/paper_bound.cuh"
#include "cuda/prototypes.cuh"
#include "cuda/radii.cuh"
#include "cuda/stability.cuh"
