// Compiled once for each instruction set, with WFSL_KERNEL_SET naming the table that it defines.
#include "cpu/simd/ball_bound.h"
#include "cpu/simd/bound.h"
#include "cpu/simd/distances.h"
#include "cpu/simd/distances_backward.h"
#include "cpu/simd/episodes.h"
#include "cpu/simd/log_probabilities.h"
#include "cpu/simd/paper_bound.h"
#include "cpu/simd/prototypes.h"
#include "cpu/simd/radii.h"
#include "cpu/simd/stability_exact.h"
#include "cpu/simd/stability_sampled.h"

namespace wfsl::cpu {
namespace {

template <class T>
constexpr Kernels<T> kKernels = {
    prototypes<T>,        radii<T>,          distances<T>,       distances_backward<T>,
    log_probabilities<T>, ball_bound<T>,     paper_bound<T>,     episodes<T>,
    center_classes<T>,    survey_episode<T>, measure_classes<T>, bound_queries<T>,
    prepare_redraws<T>,   guess_classes<T>,  project_queries<T>, tally_exact<T>,
    tally_sampled<T>};

}  // namespace

extern const KernelSet WFSL_KERNEL_SET = {kKernels<float>, kKernels<double>};

}  // namespace wfsl::cpu
