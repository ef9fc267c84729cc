// The backward passes of `radii` and the sound bounds. Each takes the gradients of its op's
// outputs, and then that op's inputs.
#pragma once

#include "bindings/ops.h"

namespace wfsl {
namespace {

Findings radii_backward(Array of_centers, Array of_w1, Array of_w2, Array of_winf, Array support,
                        Array order, Array starts, Array for_points, int threads,
                        uintptr_t stream) {
  const Call call("for_points", for_points, 2);
  const Index classes = Argument("of_centers", of_centers, 2).size(2), width = call.out().size(1);
  const Support points = call.support(support, order, starts, classes, width);
  return run(call, {threads, stream}, [&](auto zero) {
    using T = decltype(zero);
    return RadiiBackwardProblem<T>{call.episodes(),
                                   points,
                                   call.matrices("of_centers", of_centers, classes, width),
                                   call.vectors("of_w1", of_w1, classes, Values::kFloats),
                                   call.vectors("of_w2", of_w2, classes, Values::kFloats),
                                   call.vectors("of_winf", of_winf, classes, Values::kFloats),
                                   call.output<T>("for_points", for_points, {points.total, width})};
  });
}

Findings bound_backward(Array grad, Array embeds, Array protos, Array support, Array order,
                        Array starts, Array shots, Array targets, Array for_embeds,
                        Array for_points, int threads, uintptr_t stream) {
  const Call call("for_embeds", for_embeds, 2);
  const Index count = call.out().size(2);
  return run(call, {threads, stream}, [&](auto zero) {
    using T = decltype(zero);
    const auto bound =
        redraws_of<T>(call, count, embeds, protos, support, order, starts, shots, targets);
    return BoundBackwardProblem<T>{
        bound, call.vectors("grad", grad, count, Values::kFloats),
        call.output<T>("for_embeds", for_embeds, {count, bound.width()}),
        call.output<T>("for_points", for_points, {bound.support.total, bound.width()})};
  });
}

Findings ball_bound_backward(Array grad, Array embeds, Array protos, Array radii, Array shots,
                             Array targets, Array for_embeds, Array for_protos, Array for_radii,
                             int threads, uintptr_t stream) {
  const Call call("for_embeds", for_embeds, 2);
  const Index count = call.out().size(2);
  return run(call, {threads, stream}, [&](auto zero) {
    using T = decltype(zero);
    const auto bound = balls_of<T>(call, count, embeds, protos, radii, shots, targets);
    return BallBoundBackwardProblem<T>{
        bound, call.vectors("grad", grad, count, Values::kFloats),
        call.output<T>("for_embeds", for_embeds, {count, bound.width()}),
        call.output<T>("for_protos", for_protos, {bound.classes(), bound.width()}),
        call.output<T>("for_radii", for_radii, {bound.classes()})};
  });
}

}  // namespace
}  // namespace wfsl
