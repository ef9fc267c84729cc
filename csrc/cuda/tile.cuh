// Sums a term over the coordinates of a tile of row pairs, through shared memory and registers.
//
// A thread keeps kThreadRows x C sums. A pair's sum has the same bits in any tile and any kernel.
#pragma once

#include <type_traits>

#include "core/distances.h"
#include "cuda/staging.cuh"
#include "cuda/team.cuh"

namespace wfsl::cuda {
namespace {

constexpr int kThreadRows = 4;
constexpr int kMostRowThreads = 32;

#define WFSL_TILE_KERNEL WFSL_KERNEL_OF(C == 1 ? 96 : 128)

// The tile is fitted to the problem, so that small episodes leave few threads idle.
struct TileShape {
  int row_threads, column_threads, thread_rows, thread_columns;

  WFSL_INLINE int rows() const { return row_threads * thread_rows; }
  WFSL_INLINE int columns() const { return column_threads * thread_columns; }
  WFSL_INLINE int workers() const { return row_threads * column_threads; }

  // There is also one thread for each row, to finish its result.
  WFSL_INLINE int threads() const { return int(round_up(greater(workers(), rows()), kWarp)); }

  WFSL_DEVICE bool is_worker() const { return thread_id() < workers(); }
  WFSL_DEVICE int row(int r) const { return thread_id() / column_threads + r * row_threads; }
  WFSL_DEVICE int column(int c) const { return thread_id() % column_threads + c * column_threads; }
  WFSL_DEVICE int fresh_first_row() const {
    return int(fresh_thread_id() / unsigned(column_threads));
  }
};

inline TileShape fit_tile(Index rows, Index columns, int thread_rows, int thread_columns,
                          int most_column_threads) {
  const auto evenly = [](Index count, Index most) {
    return ceil_div(count, ceil_div(count, most));
  };
  const Index across = evenly(ceil_div(columns, thread_columns), most_column_threads);
  const Index most_down = lesser<Index>(kMostThreads / across, kMostRowThreads);
  return {int(evenly(ceil_div(rows, thread_rows), most_down)), int(across), thread_rows,
          thread_columns};
}

// Few classes are limited by memory traffic, and many by arithmetic, which needs a register tile.
// Calls launch(shape, C) with C a compile-time constant.
template <class Launch>
void with_tile(Index rows, Index columns, int most_column_threads, Launch launch) {
  if (columns <= 8) {
    launch(fit_tile(rows, columns, kThreadRows, 1, 8), std::integral_constant<int, 1>{});
  } else {
    launch(fit_tile(rows, columns, kThreadRows, 4, most_column_threads),
           std::integral_constant<int, 4>{});
  }
}

template <class T>
WFSL_DEVICE T staged_square(const Pack<T>* row) {
  T square = 0;
  WFSL_UNROLL_TWICE
  for (int p = 0; p < kChunkPacks; ++p) {
    const Pack<T> x = row[p];
    WFSL_UNROLL
    for (int k = 0; k < kPack<T>; ++k) square += x.at[k] * x.at[k];
  }
  return square;
}

// Room for staged rows, which a rows x columns table of results takes over once they are used.
template <class T>
struct TileMemory {
  Pack<T>* staged;
  int table_pitch;  // Odd, so that a thread for each row reads it without bank conflicts.

  WFSL_INLINE TileMemory(Arena& arena, TileShape shape, int staged_rows)
      : table_pitch(shape.columns() | 1) {
    const Index table_packs = ceil_div(shape.rows() * table_pitch, kPack<T>);
    staged = arena.take<Pack<T>>(greater<Index>(kStages * staged_rows * kPitch, table_packs));
  }

  WFSL_DEVICE T& at(int r, int c) const {
    return reinterpret_cast<T*>(staged)[r * table_pitch + c];
  }

  WFSL_DEVICE T* own_row() const { return &at(thread_id(), 0); }
};

template <class T>
struct PairTile : TileMemory<T> {
  TileShape shape;
  T* squares;  // The squared norms of the rows, then of the columns.

  WFSL_INLINE PairTile(Arena& arena, TileShape tile_shape)
      : TileMemory<T>(arena, tile_shape, tile_shape.rows() + tile_shape.columns()),
        shape(tile_shape),
        squares(arena.take<T>(tile_shape.rows() + tile_shape.columns())) {}

  // Fills the table and the first `normed` of `squares`. It starts and ends with a barrier.
  template <class Term, int C, class Left, class Right>
  WFSL_DEVICE void measure(const Left& left, const Right& right, Index width,
                           int normed = 0) const {
    const int right_side = shape.rows() * kPitch;
    const bool works = shape.is_worker() && right.count() > 0;
    T totals[kThreadRows][C] = {};
    for_each_chunk<T>(
        width, this->staged, shape.rows() + shape.columns(),
        [&](Index d, Pack<T>* stage) { left.start(d, stage), right.start(d, stage + right_side); },
        [&](Pack<T>* stage) { left.finish(stage), right.finish(stage + right_side); },
        [&](Index d, const Pack<T>* stage) {
          for (int r = thread_id(); r < normed; r += thread_count()) {
            squares[r] = (d == 0 ? 0 : squares[r]) + staged_square<T>(stage + r * kPitch);
          }
          if (works) add_chunk<Term>(stage, stage + right_side, totals);
        });
    WFSL_UNROLL
    for (int i = 0; i < kThreadRows * C; ++i) {
      if (works) this->at(shape.row(i / C), shape.column(i % C)) = totals[i / C][i % C];
    }
    __syncthreads();
  }

  // The squared distances to all of `protos`, which must fit the tile.
  template <int C>
  WFSL_DEVICE void measure_squares(const Matrix& embeds, const Matrix& protos, T scale,
                                   bool with_norms) const {
    measure<SquaredDifference, C>(ScaledRows<T>{embeds, scale}, ScaledRows<T>{protos, scale},
                                  embeds.width, with_norms ? int(embeds.rows) : 0);
  }

 private:
  template <class Term, int C>
  WFSL_DEVICE void add_chunk(const Pack<T>* rows, const Pack<T>* columns,
                             T (&totals)[kThreadRows][C]) const {
    T runs[kThreadRows][C] = {};
    WFSL_UNROLL_TWICE
    for (int p = 0; p < kChunkPacks; ++p) {
      Pack<T> b[C];
      WFSL_UNROLL
      for (int c = 0; c < C; ++c) b[c] = columns[shape.column(c) * kPitch + p];
      WFSL_UNROLL
      for (int r = 0; r < kThreadRows; ++r) {
        const Pack<T> a = rows[shape.row(r) * kPitch + p];
        WFSL_UNROLL
        for (int i = 0; i < C * kPack<T>; ++i) {
          runs[r][i % C] = Term::add(runs[r][i % C], a.at[i / C], b[i % C].at[i / C]);
        }
      }
    }
    WFSL_UNROLL
    for (int i = 0; i < kThreadRows * C; ++i) totals[i / C][i % C] += runs[i / C][i % C];
  }
};

// The shared memory of a kernel that both reduces and tiles.
template <class T>
struct ReducerAndTile {
  BlockReducer reduce;
  PairTile<T> tile;

  WFSL_INLINE ReducerAndTile(Arena& arena, TileShape shape) : reduce(arena), tile(arena, shape) {}
};

// Up to `most` rows of a matrix, from `first` on.
WFSL_DEVICE Matrix tile_rows(const Matrix& matrix, Index first, int most) {
  return matrix.slice(first, lesser<Index>(most, matrix.rows - first));
}

// One block's queries: a tile of one episode's. Thread r finishes row r.
struct QueryTask {
  Index episode, first;
  Index slot;  // The first query's place among those of all episodes.
  Matrix embeds;

  static WFSL_INLINE Index count(const Queries& problem, int rows) {
    return problem.episodes * ceil_div(problem.queries(), rows);
  }

  static Index slot_of(const Queries& problem, int rows, Index task) {
    const Index tiles = ceil_div(problem.queries(), rows);
    return task / tiles * problem.queries() + task % tiles * rows;
  }

  WFSL_DEVICE QueryTask(const Queries& problem, int rows, Index task) {
    const Index tiles = ceil_div(problem.queries(), rows);
    episode = task / tiles;
    first = task % tiles * rows;
    slot = episode * problem.queries() + first;
    embeds = tile_rows(problem.embeds[episode], first, rows);
  }

  WFSL_DEVICE bool has_query() const { return thread_id() < embeds.rows; }
};

template <class T>
struct Nearest {
  Index index;
  T square;
};

// From one query's squared distances. The lowest index wins a tie.
template <int Size, class T>
WFSL_DEVICE Nearest<T> nearest_of(const T* squares, Index classes, int lanes = Size) {
  Nearest<T> own{0, T(INFINITY)};
  for (Index i = thread_id() % lanes; i < classes; i += lanes) {
    if (squares[i] < own.square) own = {i, squares[i]};
  }
  const T least = -warp_reduce<Max>(-own.square, lanes);
  return {-warp_reduce<Max>(own.square == least ? -own.index : -classes, lanes), least};
}

}  // namespace
}  // namespace wfsl::cuda
