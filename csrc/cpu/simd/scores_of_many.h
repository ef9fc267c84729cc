// Scores scattered queries against many prototypes. Each is read too seldom to be worth packing.
//
// With c the prototypes' mean and o = p - c, the score of p is
// |q - p|^2 - |q - c|^2 = <o, o + 2 c> - 2 <o, q>.
#pragma once

#include "cpu/simd/scores_of_few.h"

namespace wfsl::cpu {
namespace {

// A vector is a few blocks of 16 bytes, and a load can repeat one block in all of them.
template <class T>
constexpr int kBlockLanes = 16 / sizeof(T);
constexpr int kBlocks = kVectorBytes / 16;

template <class T>
WFSL_INLINE Vector<T> load_repeated(const T* from) {
#if defined(__AVX2__) && WFSL_VECTOR_BYTES > 16
  // GCC would load the block, and then shuffle it.
  const auto& block = *reinterpret_cast<const T(*)[kBlockLanes<T>]>(from);
  Vector<T> value;
  if constexpr (kBlocks == 4) {
    asm("vbroadcastf32x4 {%1, %0|%0, %1}" : "=v"(value) : "m"(block));
  } else {
    asm("vbroadcastf128 {%1, %0|%0, %1}" : "=x"(value) : "m"(block));
  }
  return value;
#else
  return from_lanes<T>([&](int lane) { return from[lane % kBlockLanes<T>]; });
#endif
}

// Each block of the result holds that block's sum in a, in b, and if it has room in c and in d.
template <class T, class V = Vector<T>>
WFSL_INLINE V block_sums(V a, V b, V c, V d) {
  const auto fold = [](V x, V y) {
    return interleave<T, 1, false>(x, y) + interleave<T, 1, true>(x, y);
  };
  return kBlockLanes<T> == 2 ? fold(a, b) : fold(fold(a, b), fold(c, d));
}

template <class T>
class ScoresOfMany {
  using V = Vector<T>;
  // A tile is kQueries x kGroups. A group is a vector with one prototype in each block.
  static constexpr int kGroups = kRegisters == 32 ? 5 : kBlocks > 1 ? 3 : 2;
  static constexpr int kBlock = kBlockLanes<T>;

 public:
  static constexpr int kQueries = 4;

  ScoresOfMany(Index ways, Index width, Index capacity)
      : ways_(ways),
        groups_(ceil_div(ways, kBlocks)),
        width_(padded<T>(width)),
        center_(width_),
        panels_(groups_, width_ / kBlock),
        biases_(groups_),
        scores_(round_up(capacity, kQueries) / kBlock, stride()) {
    // Spare lanes are ranked too.
    for (Index i = 0; i < round_up(capacity, kQueries) / kBlock * stride(); ++i) scores_[i] = V{};
  }

  Index passes() const { return ceil_div(groups_, kGroups); }

  // Returns the largest <|o|, |o| + |c|>, or NaN.
  __attribute__((noinline)) T set_prototypes(Rows<T> protos) {
    const Index width = width_;
    T* center = center_;
    for (Index d = 0; d < width; d += kLanes<T>) {
      V sum{};
      for (Index i = 0; i < ways_; ++i) sum += load(protos[i] + d);
      store(center + d, sum * (1 / T(ways_)));
    }
    V reach{};
    for (Index g = 0; g < groups_; ++g) {
      const Index first = g / kGroups * kGroups, stride = lesser(groups_ - first, Index{kGroups});
      V* out = panels_ + first * (width / kBlock) + (g - first);
      V bias{}, size{};
      for (Index d = 0; d < width; d += kLanes<T>) {
        V blocks[kBlocks];
        WFSL_UNROLL
        for (int b = 0; b < kBlocks; ++b) {
          blocks[b] = load(protos[lesser(g * kBlocks + b, ways_ - 1)] + d);
        }
        transpose_blocks(blocks);
        WFSL_UNROLL
        for (int b = 0; b < kBlocks; ++b, out += stride) {
          const V c = load_repeated(center + d + b * kBlock), offset = blocks[b] - c;
          *out = -2 * offset;
          bias += offset * (offset + 2 * c);
          size += Math<V>::abs(offset) * (Math<V>::abs(offset) + Math<V>::abs(c));
        }
      }
      biases_[g] = block_sums<T>(bias, bias, bias, bias);
      reach = greater(block_sums<T>(size, size, size, size), reach) + 0 * size;
    }
    return lane_max<T>(reach) + lane_sum<T>(0 * reach);
  }

  void score(Rows<T> queries, Index count, ComingRows& coming) {
    for (Index g = 0; g < groups_; g += kGroups) {
      with_constant<kGroups>(groups_ - g, [&](auto groups) {
        score_groups<decltype(groups)::value>(queries, count, g, coming);
      });
    }
  }

  // Of the queries from `q` on, one in each lane.
  WFSL_INLINE Ranking<T> ranking(Index q) const {
    Ranking<T> ranking;
    for (Index g = 0; g < groups_; ++g) {
      V by_way[kBlocks];
      read_group(q, g, by_way);
      WFSL_UNROLL
      for (int b = 0; b < kBlocks; ++b) {
        if (g * kBlocks + b < ways_) ranking.add(g * kBlocks + b, by_way[b]);
      }
    }
    return ranking;
  }

  WFSL_INLINE V squares_from_center(Index q) const {
    V parts[kBlocks];
    read_group(q, groups_, parts);
    for (int b = 1; b < kBlocks; ++b) parts[0] += parts[b];
    return parts[0];
  }

 private:
  Index stride() const { return groups_ + 1; }

  WFSL_INLINE void read_group(Index q, Index g, V (&by_way)[kBlocks]) const {
    WFSL_UNROLL
    for (int b = 0; b < kBlocks; ++b) by_way[b] = scores_[(q / kBlock + b) * stride() + g];
    transpose_blocks(by_way);
  }

  template <int Run = 1>
  static WFSL_INLINE void transpose_blocks(V (&rows)[kBlocks]) {
    if constexpr (Run < kBlocks) {
      WFSL_UNROLL
      for (int r = 0; r < kBlocks; ++r) {
        if (r & Run) continue;
        const V a = rows[r], b = rows[r + Run];
        rows[r] = interleave<T, Run * kBlock, false>(a, b);
        rows[r + Run] = interleave<T, Run * kBlock, true>(a, b);
      }
      transpose_blocks<2 * Run>(rows);
    }
  }

  // Fills the scores of the groups from `g` on.
  template <int Groups>
  __attribute__((noinline)) void score_groups(Rows<T> queries, Index count, Index g,
                                              ComingRows& coming) {
    const Index width = width_, step = kLanes<T> * coming.element_size;
    for (Index q = 0; q < count; q += kQueries, coming.rows += coming.advance) {
      const T* rows[kQueries];
      V sums[kQueries][Groups];
      WFSL_UNROLL
      for (int r = 0; r < kQueries; ++r) {
        rows[r] = queries[lesser(q + r, count - 1)];
        WFSL_UNROLL
        for (int i = 0; i < Groups; ++i) sums[r][i] = V{};
      }

      const V* panel = panels_ + g * (width / kBlock);
      Index d = 0, byte = 0;
      do {
        coming.fetch(byte);
        WFSL_UNROLL
        for (int b = 0; b < kBlocks; ++b, d += kBlock, panel += Groups) {
          V protos[Groups];
          WFSL_UNROLL
          for (int i = 0; i < Groups; ++i) protos[i] = pinned(panel[i]);
          WFSL_UNROLL
          for (int r = 0; r < kQueries; ++r) {
            const V query = load_repeated(rows[r] + d);
            WFSL_UNROLL
            for (int i = 0; i < Groups; ++i) add_product(sums[r][i], query, protos[i]);
          }
        }
        byte += step;
      } while (d < width);
      // A row that starts within a cache line ends in one more.
      coming.fetch(byte - 1);

      WFSL_UNROLL
      for (int r = 0; r < kQueries; r += kBlock) {
        V* out = scores_ + (q + r) / kBlock * stride() + g;
        const V* biases = biases_ + g;
        WFSL_UNROLL
        for (int i = 0; i < Groups; ++i) {
          out[i] = biases[i] + block_sums<T>(sums[r][i], sums[r + 1][i], sums[r + kBlock - 2][i],
                                             sums[r + kBlock - 1][i]);
        }
      }
      if (g == 0) measure_queries(rows, q);
    }
  }

  WFSL_INLINE void measure_queries(const T* const (&rows)[kQueries], Index q) {
    V squares[kQueries] = {};
    for (Index d = 0; d < width_; d += kLanes<T>) {
      WFSL_UNROLL
      for (int r = 0; r < kQueries; ++r) {
        const V offset = load(rows[r] + d) - load(center_ + d);
        squares[r] += offset * offset;
      }
    }
    WFSL_UNROLL
    for (int r = 0; r < kQueries; r += kBlock) {
      scores_[(q + r) / kBlock * stride() + groups_] = block_sums<T>(
          squares[r], squares[r + 1], squares[r + kBlock - 2], squares[r + kBlock - 1]);
    }
  }

  Index ways_, groups_, width_;
  Buffer<T> center_;
  Buffer<V> panels_, biases_;
  Buffer<V> scores_;  // For each block of queries, a vector for each group and one for |q - c|^2.
};

}  // namespace
}  // namespace wfsl::cpu
