// The sound bound from one radius a class.
#pragma once

#include "core/ball_bound.h"
#include "cpu/simd/balls.h"
#include "cpu/simd/own_classes.h"
#include "cpu/simd/pairwise.h"

namespace wfsl::cpu {
namespace {

template <class T>
Survival<T> outlast_balls(const DistanceColumns<T>& squares, Index q, const OwnClasses<T>& own,
                          const Ball<T>* balls, Index classes, Vector<T> norms,
                          const BallRounding<T>& rounding) {
  using V = Vector<T>;
  V own_square{}, own_variance{}, own_blur{};
  for (int lane = 0; lane < kLanes<T>; ++lane) {
    own_square[lane] = squares.of_class(Index(own.index[lane]))[q + lane];
    own_variance[lane] = balls[own.index[lane]].variance;
    own_blur[lane] = balls[own.index[lane]].blur;
  }
  const V reach = Math<V>::sqrt(own_square + own_variance) + own_blur;
  Survival<T> survival;
  for (Index i = 0; i < classes; ++i) {
    const V distance = Math<V>::sqrt(load(squares.of_class(i) + q));
    survival.survive(own.unless_own(
        i, ball_rival_chance(distance, balls[i], reach, own_variance, norms, rounding)));
  }
  return survival;
}

template <class T>
Findings ball_bound(const BallBoundProblem<T>& problem, Index begin, Index end) {
  const Index classes = problem.classes();
  const auto rounding = ball_rounding(problem);
  DistanceColumns<T> squares(classes, problem.width());
  RowReader<T> embeds(squares.capacity(), problem.width());
  Balls<T> balls(classes, problem.width());
  const Buffer<Ball<T>> scaled(classes);
  Findings findings = 0;

  for_each_episode(begin, end, problem.queries(), [&](Index episode, Index first, Index last) {
    findings |= balls.read(problem, episode);
    for (Index i = 0; i < classes; ++i) {
      scaled[i] = rounding.ball(balls.radii[i], balls.shots[i], balls.scale);
    }
    const Matrix targets = problem.targets[episode];
    for (Index start = first; start < last; start += squares.capacity()) {
      const Index count = lesser(squares.capacity(), last - start);
      const Rows<T> rows = embeds.read(problem.embeds[episode].slice(start, count), balls.scale);
      squares.measure(rows, count, balls.protos);
      for (Index q = 0; q < count; q += kLanes<T>) {
        const Index lanes = lesser(count - q, Index{kLanes<T>});
        const Vector<T> norms =
            Math<Vector<T>>::sqrt(squared_norms(rows + q, lanes, embeds.width()));
        const auto own = targets.data
                             ? OwnClasses<T>::from_targets(targets, start + q, lanes, classes)
                             : OwnClasses<T>{squares.nearest(q)};
        findings |=
            own.write_bounds(outlast_balls<T>(squares, q, own, scaled, classes, norms, rounding),
                             balls.verdict, norms, problem.embeds[episode].slice(start + q, lanes),
                             problem.out + episode * problem.queries() + start + q);
      }
    }
  });
  return findings;
}

}  // namespace
}  // namespace wfsl::cpu
