// The derivatives of a class's three radii.
#pragma once

#include "core/distances.h"

namespace wfsl {

// A point with the offset c gains sign * sign(c) + offset * c, and a farthest point farthest * c
// too. The class's mean of those terms is then taken off. The offsets may have any scale.
template <class T>
struct RadiiSlopes {
  T sign, offset, farthest;

  WFSL_INLINE RadiiSlopes(T of_w1, T of_w2, T of_winf, Index points, T sum_of_squares,
                          T largest_square, Index ties)
      : sign(of_w1 / T(points)),
        offset(of_w2 * inverse_norm(Math<T>::sqrt(sum_of_squares * T(points)))),
        farthest(of_winf * inverse_norm(Math<T>::sqrt(largest_square) * T(ties))) {}
};

}  // namespace wfsl
