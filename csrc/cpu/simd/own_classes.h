// The class that each query of a vector is bounded for.
#pragma once

#include "cpu/simd/vector_math.h"

namespace wfsl::cpu {
namespace {

template <class T>
struct OwnClasses {
  Vector<Bits<T>> index{};
  unsigned out_of_range = 0;  // A bit for each lane. Its index is left at 0.

  static OwnClasses from_targets(const Matrix& targets, Index first, Index count, Index classes) {
    OwnClasses own;
    for (Index lane = 0; lane < count; ++lane) {
      const Index target = targets.integer(first + lane);
      if (target >= 0 && target < classes) {
        own.index[lane] = Bits<T>(target);
      } else {
        own.out_of_range |= 1u << lane;
      }
    }
    return own;
  }

  WFSL_INLINE auto is(Index i) const { return index == splat(Bits<T>(i)); }

  // A class is no rival to itself.
  WFSL_INLINE Vector<T> unless_own(Index i, Vector<T> chance) const {
    return is(i) ? Vector<T>{} : chance;
  }

  Findings write_bounds(const Survival<T>& survival, Verdict verdict, Vector<T> query_size,
                        const Matrix& queries, T* out) const {
    for (Index lane = 0; lane < queries.rows; ++lane) {
      const bool valid =
          is_finite_query(queries, lane, T(query_size[lane])) && !(out_of_range >> lane & 1);
      out[lane] = final_bound<T>(survival.lanes[lane], verdict, valid);
    }
    return out_of_range ? kBadTarget : 0;
  }
};

}  // namespace
}  // namespace wfsl::cpu
