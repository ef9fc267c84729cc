// Eq. 2: the log-softmax of negative squared distances.
#pragma once

#include "cpu/simd/pairwise.h"

namespace wfsl::cpu {
namespace {

// Writes `count` rows of `out` from the vector of queries at `q`.
template <class T>
void log_softmax(const DistanceColumns<T>& squares, Index classes, Index q, Index count, T* out) {
  using V = Vector<T>;
  V least = load(squares.of_class(0) + q), total{};
  for (Index i = 1; i < classes; ++i) least = lesser(load(squares.of_class(i) + q), least);
  for (Index i = 0; i < classes; ++i) total += Math<V>::exp(least - load(squares.of_class(i) + q));
  for (Index lane = 0; lane < count; ++lane) {
    const T nearest = least[lane], log_total = Math<T>::log(total[lane]);
    for (Index i = 0; i < classes; ++i) {
      out[lane * classes + i] = (nearest - squares.of_class(i)[q + lane]) - log_total;
    }
  }
}

template <class T>
Findings log_probabilities(const LogProbabilitiesProblem<T>& problem, Index begin, Index end) {
  const Index classes = problem.classes();
  DistanceColumns<T> squares(classes, problem.width());
  RowReader<T> embeds(squares.capacity(), problem.width()), protos(classes, problem.width());

  for_each_episode(begin, end, problem.queries(), [&](Index episode, Index first, Index last) {
    const Rows<T> columns = protos.read(problem.protos[episode]);
    for (Index start = first; start < last; start += squares.capacity()) {
      const Index count = lesser(squares.capacity(), last - start);
      squares.measure(embeds.read(problem.embeds[episode].slice(start, count)), count, columns);
      for (Index q = 0; q < count; q += kLanes<T>) {
        T* out = problem.out + (episode * problem.queries() + start + q) * classes;
        log_softmax(squares, classes, q, lesser(count - q, Index{kLanes<T>}), out);
      }
    }
  });
  return 0;
}

}  // namespace
}  // namespace wfsl::cpu
