// The sound bound from one radius a class, with a block for each tile of queries.
#pragma once

#include "core/ball_bound.h"
#include "cuda/balls.cuh"

namespace wfsl::cuda {
namespace {

template <int C, class T>
WFSL_SIZED_KERNEL(sizeof(T) == 8 || C > 1)
ball_bound_kernel(WFSL_ARGUMENT BallBoundProblem<T> problem, TileShape shape) {
  Arena arena = shared_arena();
  const ReducerAndTile<T> memory(arena, shape);
  const PairTile<T>& tile = memory.tile;
  const auto rounding = ball_rounding(problem);
  const bool has_targets = problem.targets.given();

  WFSL_FOR_EACH_TASK (task, QueryTask::count(problem, shape.rows())) {
    const QueryTask queries(problem, shape.rows(), task);
    const Balls<T> balls(problem, queries.episode, memory.reduce);
    const auto ball = [&](Index i) {
      return rounding.ball(balls.radii.template value<T>(i), balls.shots(i), balls.scale);
    };
    Nearest<T> own;
    if (has_targets && queries.has_query()) {
      own.index = problem.targets[queries.episode].integer(queries.first + thread_id());
    }
    const bool in_range = own.index >= 0 && own.index < problem.classes();
    double product = 1;

    const ClassSweep<T, C> sweep(tile, queries.embeds, balls.protos, balls.scale, true);
    sweep.run(2, [&](int round, Index first, int count) {
      if (!queries.has_query() || !in_range) return;
      if (round == 0) {
        if (!has_targets) {
          own.consider(tile, first, count);
        } else if (own.index >= first && own.index < first + count) {
          own.square = tile.at(thread_id(), int(own.index - first));
        }
        return;
      }
      const Ball<T> own_ball = ball(own.index);
      const T norm = Math<T>::sqrt(tile.squares[thread_id()]);
      const T reach = Math<T>::sqrt(own.square + own_ball.variance) + own_ball.blur;
      for (int c = 0; c < count; ++c) {
        const T chance = ball_rival_chance(Math<T>::sqrt(tile.at(thread_id(), c)), ball(first + c),
                                           reach, own_ball.variance, norm, rounding);
        if (first + c != own.index) product *= 1 - double{chance};
      }
    });
    if (queries.has_query()) {
      const bool valid =
          in_range && is_finite_query(queries.embeds, thread_id(), tile.squares[thread_id()]);
      problem.out[queries.slot + thread_id()] = final_bound<T>(product, balls.verdict, valid);
    }
  }
}

template <class Launcher, class T>
void launch(Launcher& launcher, const BallBoundProblem<T>& problem) {
  with_tile(problem.queries(), problem.classes(), kWarp, [&](TileShape shape, auto columns) {
    launcher.run(ball_bound_kernel<decltype(columns)::value, T>,
                 QueryTask::count(problem, shape.rows()), shape.threads(),
                 bytes_of<ReducerAndTile<T>>(shape), problem, shape);
  });
}

}  // namespace
}  // namespace wfsl::cuda
