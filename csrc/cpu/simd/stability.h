// The stages of `stability`.
#pragma once

#include "cpu/simd/stability_exact.h"
#include "cpu/simd/stability_sampled.h"

namespace wfsl::cpu {
namespace {

template <class T>
constexpr auto stability = [] {
  Kernel<StabilityProblem<T>> stages{};
  stages.prepare_redraws = prepare_redraws<T>;
  stages.guess_classes = guess_classes<T>;
  stages.project_queries = project_queries<T>;
  stages.tally_exact = tally_exact<T>;
  stages.tally_sampled = tally_sampled<T>;
  return stages;
}();

}  // namespace
}  // namespace wfsl::cpu
