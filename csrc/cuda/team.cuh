// The threads that share one query or one class, and reduce over it together.
#pragma once

#include "cuda/pack.cuh"

namespace wfsl::cuda {
namespace {

// A query's threads: one for a few classes, or a warp for many. Each takes every Size-th class.
template <int Size>
struct Lanes {
  static_assert(Size == 1 || Size == kWarp);

  static WFSL_DEVICE int rank() { return thread_id() % Size; }

  template <class Operation, class T>
  static WFSL_DEVICE T reduce(T value) {
    return warp_reduce<Operation>(value, Size);
  }
};

#define WFSL_FOR_OWN_CLASSES(i, Size, classes) \
  for (Index i = Lanes<Size>::rank(); i < (classes); i += Size)

// Calls visit(item) on a whole warp, for each of `count` items.
template <class Visit>
WFSL_DEVICE void warp_for_each(Index count, Visit visit) {
  WFSL_FOR_EACH_TASK (task, ceil_div(count, warp_count())) {
    const Index item = task * warp_count() + warp_id();
    if (item < count) visit(item);
  }
}

// Calls visit(item) on one thread, for each of `count` items.
template <class Visit>
WFSL_DEVICE void thread_for_each(Index count, Visit visit) {
  WFSL_FOR_EACH_TASK (task, ceil_div(count, thread_count())) {
    const Index item = task * thread_count() + thread_id();
    if (item < count) visit(item);
  }
}

// A power of two, so that whole blocks fill a multiprocessor whatever its limit on warps.
template <class T>
int threads_for_width(Index width) {
  int threads = kWarp;
  while (threads < kMostThreads && threads * kPack<T> < width) threads *= 2;
  return threads;
}

// A wide class has a block to itself. Narrow ones share a block, and even a warp.
struct TeamShape {
  int size, threads;

  template <class T>
  static TeamShape for_width(Index width) {
    int size = threads_for_width<T>(width);
    if (size > kWarp) return {size, size};
    while (size > 1 && size / 2 * kPack<T> >= width) size /= 2;
    return {size, kMostThreads / 2};
  }

  WFSL_INLINE int teams() const { return threads / size; }
};

// A class's threads. Each owns some columns throughout.
class Team {
 public:
  WFSL_DEVICE Team(const BlockReducer& reduce, int size) : reduce_(reduce), size_(size) {}

  WFSL_DEVICE int size() const { return size_; }
  WFSL_DEVICE int rank() const { return size_ > kWarp ? thread_id() : thread_id() & (size_ - 1); }
  WFSL_DEVICE int index() const { return thread_id() / size_; }

  // Teams that share a warp must reduce equally often, so they all loop to this count.
  WFSL_DEVICE Index longest(Index count) const {
    return size_ < kWarp ? warp_reduce<Max>(count) : count;
  }

  template <class Operation, class T, int Count>
  WFSL_DEVICE void all(T (&values)[Count]) const {
    reduce_.all<Operation>(values, size_);
  }

  template <class Operation, class T>
  WFSL_DEVICE T one(T value) const {
    return reduce_.one<Operation>(value, size_);
  }

 private:
  const BlockReducer& reduce_;
  int size_;
};

#define WFSL_FOR_OWN_COLUMNS(d, team, width) \
  for (Index d = (team).rank() * kPack<T>; d < (width); d += (team).size() * kPack<T>)

}  // namespace
}  // namespace wfsl::cuda
