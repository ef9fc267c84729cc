// Projects queries that were transposed into panels, one in each lane, so that nothing is summed
// across lanes.
#pragma once

#include "cpu/simd/projections.h"

namespace wfsl::cpu {
namespace {

// Each number of vectors up to this is compiled apart, so float64 does with fewer.
template <class T>
constexpr int kPanelVectors = kRegisters == 32 && sizeof(T) == 4 ? 4 : 2;

// Writes a vector of scaled queries to `out`, coordinate by coordinate, and returns their squared
// norms. Spare lanes repeat the last query.
template <class T>
Vector<T> pack_queries(Rows<T> rows, Index count, Index width, T scale, Vector<T>* out) {
  const T* lanes[kLanes<T>];
  for (Index lane = 0; lane < kLanes<T>; ++lane) lanes[lane] = rows[lesser(lane, count - 1)];
  Vector<T> squares[2] = {};
  for (Index d = 0; d < width; d += kLanes<T>) {
    Vector<T> block[kLanes<T>];
    WFSL_UNROLL
    for (int i = 0; i < kLanes<T>; ++i) block[i] = load(lanes[i] + d) * scale;
    transpose<T>(block);
    WFSL_UNROLL
    for (int i = 0; i < kLanes<T>; ++i) {
      out[(d + i) * kPanelVectors<T>] = block[i];
      squares[i % 2] += block[i] * block[i];
    }
  }
  return squares[0] + squares[1];
}

template <int W, int P, bool First, bool Low, class T>
__attribute__((noinline)) void project_panel(const Vector<T>* panel, const OffsetChunk<T>& chunk,
                                             Upcoming& ahead, ClassSums<T>* out,
                                             KeptProjections<T> kept) {
  using V = Vector<T>;
  const T *high = chunk.high, *low = chunk.low, *offsets = chunk.offsets;
  const Index stride = chunk.stride, width = round_up(chunk.width, 2);
  V dots[W][P];
  CompensatedSum<V> squares[W];
  const auto add_run = [&](Index d, auto is_first) __attribute__((always_inline)) {
    V products[W][P] = {}, run[W] = {};
    if constexpr (First) ahead.step();
    const Index stop = lesser(width, d + kSumRun);
    do {
      WFSL_UNROLL
      for (int step = 0; step < 2; ++step, ++d) {
        V a[W];
        WFSL_UNROLL
        for (int w = 0; w < W; ++w) {
          a[w] = panel[d * kPanelVectors<T> + w] - high[d];
          if constexpr (Low) a[w] -= low[d];
          if constexpr (First) add_product(run[w], a[w], a[w]);
        }
        WFSL_UNROLL
        for (int p = 0; p < P; ++p) {
          const V offset = splat(offsets[p * stride + d]);
          WFSL_UNROLL
          for (int w = 0; w < W; ++w) add_product(products[w][p], a[w], offset);
        }
      }
    } while (d < stop);
    WFSL_UNROLL
    for (int w = 0; w < W; ++w) {
      if constexpr (is_first)
        squares[w].total = run[w];
      else
        squares[w].add(run[w]);
      WFSL_UNROLL
      for (int p = 0; p < P; ++p)
        dots[w][p] = is_first ? products[w][p] : dots[w][p] + products[w][p];
    }
    asm("" : "+m"(dots));  // The registers are for the next run.
  };
  add_run(0, std::true_type{});
  for (Index d = kSumRun; d < width; d += kSumRun) add_run(d, std::false_type{});
  WFSL_UNROLL
  for (int w = 0; w < W; ++w) {
    if constexpr (First) out[w].square = squares[w].total;
    out[w].projections = sum_projections(dots[w], chunk, kept.from(w, 0).rows);
  }
}

// Every project_panel, by its template arguments.
template <class T>
struct Projectors {
  static constexpr int kCount = kPanelVectors<T> * kChunkPoints * 4;
  decltype(&project_panel<1, 1, false, false, T>) all[kCount];

  auto of(Index vectors, const OffsetChunk<T>& chunk) const {
    return all[((vectors - 1) * kChunkPoints + chunk.points - 1) * 4 + chunk.is_first * 2 +
               chunk.needs_low];
  }
};

template <class T, int... I>
constexpr Projectors<T> list_projectors(std::integer_sequence<int, I...>) {
  return {{project_panel<I / 4 / kChunkPoints + 1, I / 4 % kChunkPoints + 1, I / 2 % 2 != 0,
                         I % 2 != 0, T>...}};
}

template <class T>
constexpr Projectors<T> kProjectors =
    list_projectors<T>(std::make_integer_sequence<int, Projectors<T>::kCount>{});

}  // namespace
}  // namespace wfsl::cpu
