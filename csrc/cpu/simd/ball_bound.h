// The sound bound from one radius a class.
#pragma once

#include "core/ball_bound.h"
#include "cpu/simd/balls.h"
#include "cpu/simd/own_classes.h"
#include "cpu/simd/pairwise.h"

namespace wfsl::cpu {
namespace {

// Up to a vector of queries, measured against every class.
template <class T>
struct BallQueries {
  using V = Vector<T>;

  Index first, count;
  OwnClasses<T> own;
  V norms, reach, own_variance;
  Table<const T> squares;  // A row for each class.
  const Ball<T>* balls;
  BallRounding<T> rounding;

  WFSL_INLINE V distance(Index i) const { return Math<V>::sqrt(load(&squares.at(i, 0))); }

  WFSL_INLINE BallTerms<V> terms(Index i, V distance) const {
    return ball_terms(distance, balls[i], reach, own_variance, norms, rounding);
  }
};

// Reads one episode after another, and measures their queries.
template <class T>
class BallEpisode {
  using V = Vector<T>;

 public:
  explicit BallEpisode(const BallBoundProblem<T>& problem)
      : problem_(problem),
        rounding_(ball_rounding(problem)),
        squares_(problem.classes(), problem.width()),
        embeds_(squares_.capacity(), problem.width()),
        balls_(problem.classes(), problem.width()),
        scaled_(problem.classes()) {}

  const Balls<T>& balls() const { return balls_; }
  const Ball<T>& ball(Index i) const { return scaled_[i]; }

  Findings read(Index episode) {
    episode_ = episode;
    const Findings findings = balls_.read(problem_, episode);
    for (Index i = 0; i < problem_.classes(); ++i) {
      scaled_[i] = rounding_.ball(balls_.radii[i], balls_.shots[i], balls_.scale);
    }
    return findings;
  }

  template <class Visit>
  WFSL_INLINE void for_each_vector(Index first, Index last, Visit visit) {
    for (Index start = first; start < last; start += squares_.capacity()) {
      const Index count = lesser(squares_.capacity(), last - start);
      const Rows<T> rows =
          embeds_.read(problem_.embeds[episode_].slice(start, count), balls_.scale);
      squares_.measure(rows, count, balls_.protos);
      for (Index q = 0; q < count; q += kLanes<T>) {
        visit(vector_at(rows, start, q, lesser(count - q, Index{kLanes<T>})));
      }
    }
  }

 private:
  BallQueries<T> vector_at(Rows<T> rows, Index start, Index q, Index lanes) const {
    const Matrix targets = problem_.targets[episode_];
    const auto own =
        targets.data ? OwnClasses<T>::from_targets(targets, start + q, lanes, problem_.classes())
                     : OwnClasses<T>{squares_.nearest(q)};
    V own_square{}, own_variance{}, own_blur{};
    for (int lane = 0; lane < kLanes<T>; ++lane) {
      own_square[lane] = squares_.of_class(Index(own.index[lane]))[q + lane];
      own_variance[lane] = scaled_[own.index[lane]].variance;
      own_blur[lane] = scaled_[own.index[lane]].blur;
    }
    return {start + q,
            lanes,
            own,
            Math<V>::sqrt(squared_norms(rows + q, lanes, embeds_.width())),
            Math<V>::sqrt(own_square + own_variance) + own_blur,
            own_variance,
            {squares_.of_class(0) + q, squares_.capacity(), 1},
            scaled_,
            rounding_};
  }

  const BallBoundProblem<T>& problem_;
  BallRounding<T> rounding_;
  DistanceColumns<T> squares_;
  RowReader<T> embeds_;
  Balls<T> balls_;
  Buffer<Ball<T>> scaled_;
  Index episode_ = 0;
};

template <class T>
Findings ball_bound(const BallBoundProblem<T>& problem, Index begin, Index end) {
  BallEpisode<T> reader(problem);
  Findings findings = 0;
  for_each_episode(begin, end, problem.queries(), [&](Index episode, Index first, Index last) {
    findings |= reader.read(episode);
    reader.for_each_vector(first, last, [&](const BallQueries<T>& queries) {
      Survival<T> survival;
      for (Index i = 0; i < problem.classes(); ++i) {
        survival.survive(queries.own.unless_own(i, queries.terms(i, queries.distance(i)).chance()));
      }
      findings |=
          queries.own.write_bounds(survival, reader.balls().verdict, queries.norms,
                                   problem.embeds[episode].slice(queries.first, queries.count),
                                   problem.out + episode * problem.queries() + queries.first);
    });
  });
  return findings;
}

}  // namespace
}  // namespace wfsl::cpu
