// Class means, with a thread for each pack of each.
#pragma once

#include "cuda/large_classes.cuh"

namespace wfsl::cuda {
namespace {

template <class T>
WFSL_KERNEL prototypes_kernel(WFSL_ARGUMENT PrototypesProblem<T> problem) {
  const Support& support = problem.support;
  const Index packs = ceil_div(support.width(), kPack<T>);
  thread_for_each(problem.episodes * support.classes * packs, [&](Index item) {
    const Index slot = item / packs, d = item % packs * kPack<T>;
    const Matrix points = support.members(slot / support.classes, slot % support.classes);
    if (is_large(points.rows)) return;
    store_pack(problem.centers + slot * points.width, d, points.width, class_mean<T>(points, d));
  });
}

template <class Launcher, class T>
void launch(Launcher& launcher, const PrototypesProblem<T>& problem) {
  const Support& support = problem.support;
  const Index items = problem.episodes * support.classes * ceil_div(support.width(), kPack<T>);
  launcher.run(prototypes_kernel<T>, ceil_div(items, kMostThreads), kMostThreads, 0, problem);
  if (may_have_large_class(support)) average_large_classes<T>(launcher, problem);
}

}  // namespace
}  // namespace wfsl::cuda
