// The redraws of a class: which of its m points each of the k shots falls on.
//
// A class's sampled redraws depend on the seed and on its position alone, so all queries, episodes,
// threads and devices see the same ones. python/wfsl_ext/reference/redraws.py has the same
// definition.
#pragma once

#include "core/episodes.h"

namespace wfsl {

constexpr Index kMostRedrawnShots = 1 << 16;

// C(m + k - 1, k), or some number above `most` where that is.
WFSL_INLINE Index count_redraws(Index points, Index shots, Index most) {
  const Index fewer = lesser(points - 1, shots), more = greater(points - 1, shots);
  Index count = 1;
  for (Index i = 1; i <= fewer && count <= most; ++i) count = count * (more + i) / i;
  return count;
}

// The points of distinct redraw number `rank`, in rising order.
class ListedRedraw {
 public:
  WFSL_INLINE ListedRedraw(Index points, Index shots, Index count, Index rank)
      : points_(uint32_t(points)),
        shots_(uint32_t(shots)),
        count_(uint32_t(count)),
        rank_(uint32_t(rank)) {}

  WFSL_INLINE uint32_t next() {
    if (shots_ == 1) return point_ + rank_;
    for (;; ++point_) {
      const uint32_t with_point = count_ * shots_ / (points_ - point_ + shots_ - 1);
      if (rank_ < with_point) {
        count_ = with_point, --shots_;
        return point_;
      }
      rank_ -= with_point, count_ -= with_point;
    }
  }

 private:
  uint32_t points_, shots_, count_, rank_, point_ = 0;
};

// The multinomial chance of a listed redraw, with two roundings for each shot.
WFSL_INLINE double chance_of(ListedRedraw redraw, Index points, Index shots) {
  double chance = 0x1p1000;  // The first thousand shots of a likely redraw can be very unlikely.
  uint32_t last = 0, repeats = 0;
  for (Index shot = 1; shot <= shots; ++shot) {
    const uint32_t point = redraw.next();
    repeats = point == last ? repeats + 1 : 1;
    last = point;
    chance *= double(shot) / (double(points) * repeats);
  }
  return chance * 0x1p-1000;
}

// The points of a sampled redraw are the leading digits, in base m, of random 64-bit fractions.
class ClassSampler {
 public:
  WFSL_INLINE ClassSampler(uint64_t seed, Index position, Index points)
      : key_(random_bits(random_bits(seed, 1), uint64_t(position))), points_(uint64_t(points)) {
    // Half of the bits stay unused, which keeps the digits even to one part in 2^32.
    for (uint64_t span = points_; digits_ < 32 && span * points_ <= 1ull << 32; span *= points_) {
      ++digits_;
    }
  }

  class Redraw {
   public:
    WFSL_INLINE Redraw(const ClassSampler& of, Index draw)
        : key_(of.key_), points_(of.points_), counter_(uint64_t(draw) << 32), digits_(of.digits_) {}

    WFSL_INLINE uint32_t next() {
      if (left_ == 0) fraction_ = random_bits(key_, counter_++), left_ = digits_;
      --left_;
#ifdef __CUDA_ARCH__
      const uint64_t digit = __umul64hi(fraction_, points_);
      fraction_ *= points_;
      return uint32_t(digit);
#else
      const __uint128_t product = __uint128_t{fraction_} * points_;
      fraction_ = uint64_t(product);
      return uint32_t(product >> 64);
#endif
    }

   private:
    uint64_t key_, points_, counter_, fraction_ = 0;
    int digits_, left_ = 0;
  };

  WFSL_INLINE Redraw redraw(Index draw) const { return {*this, draw}; }

 private:
  uint64_t key_, points_;
  int digits_ = 1;
};

}  // namespace wfsl
