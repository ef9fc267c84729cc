// Sums a term over the coordinates of a tile of row pairs, through shared memory and registers.
//
// Both sides pass through shared memory 128 bytes of each row at a time, in coalesced loads. A
// thread keeps kThreadRows x C sums. A pair's sum has the same bits in any tile and any kernel.
#pragma once

#include <type_traits>

#include "core/distances.h"
#include "cuda/pack.cuh"

namespace wfsl::cuda {
namespace {

constexpr int kThreadRows = 4;
constexpr int kChunkPacks = 8;
constexpr int kPitch = kChunkPacks + 1;  // Puts neighbouring rows in different banks.
constexpr int kMostTileRows = 128;

template <class T>
constexpr int kChunk = kChunkPacks * kPack<T>;

// The tile is fitted to the problem, so that small episodes leave few threads idle.
struct TileShape {
  int row_threads, column_threads, thread_columns;

  WFSL_INLINE int rows() const { return row_threads * kThreadRows; }
  WFSL_INLINE int columns() const { return column_threads * thread_columns; }
  WFSL_INLINE int workers() const { return row_threads * column_threads; }

  // There is also one thread for each row, to finish its result.
  WFSL_INLINE int threads() const { return int(round_up(greater(workers(), rows()), kWarp)); }

  WFSL_DEVICE bool is_worker() const { return thread_id() < workers(); }
  WFSL_DEVICE int row(int r) const { return thread_id() / column_threads + r * row_threads; }
  WFSL_DEVICE int column(int c) const { return thread_id() % column_threads + c * column_threads; }
};

WFSL_INLINE TileShape fit_tile(Index rows, Index columns, int thread_columns,
                               int most_column_threads) {
  const auto evenly = [](Index count, Index most) {
    return ceil_div(count, ceil_div(count, most));
  };
  const Index across = evenly(ceil_div(columns, thread_columns), most_column_threads);
  const Index most_down = lesser<Index>(kMostThreads / across, kMostTileRows / kThreadRows);
  return {int(evenly(ceil_div(rows, kThreadRows), most_down)), int(across), thread_columns};
}

// Few classes are limited by memory traffic, and many by arithmetic, which needs a register tile.
// Calls launch(shape, C) with C a compile-time constant.
template <class Launch>
void with_tile(Index rows, Index columns, int most_column_threads, Launch launch) {
  if (columns <= 8) {
    launch(fit_tile(rows, columns, 1, 8), std::integral_constant<int, 1>{});
  } else {
    launch(fit_tile(rows, columns, 4, most_column_threads), std::integral_constant<int, 4>{});
  }
}

// Some rows of a matrix, as one side of a tile.
template <class T>
struct ScaledRows {
  static constexpr int kLoadsInFlight = 4;

  Matrix matrix;
  T scale;

  WFSL_DEVICE int count() const { return int(matrix.rows); }
  WFSL_DEVICE Pack<T> fetch(int r, Index d) const { return load_pack<T>(matrix, r, d); }
  WFSL_DEVICE Pack<T> finish(const Pack<T>& pack) const { return scaled(pack, scale); }
};

// Copies one chunk of a side to `capacity` rows of shared memory, with zeros past its end.
template <class T, class Side>
WFSL_DEVICE void stage(const Side& side, int capacity, Index d, Pack<T>* staged) {
  constexpr int kInFlight = Side::kLoadsInFlight;
  const int pack = thread_id() % kChunkPacks, step = thread_count() / kChunkPacks;
  for (int first = thread_id() / kChunkPacks; first < capacity; first += kInFlight * step) {
    Pack<T> fetched[kInFlight];
    WFSL_UNROLL
    for (int i = 0; i < kInFlight; ++i) {
      const int r = first + i * step;
      fetched[i] = r < side.count() ? side.fetch(r, d + pack * kPack<T>) : Pack<T>{};
    }
    WFSL_UNROLL
    for (int i = 0; i < kInFlight; ++i) {
      const int r = first + i * step;
      if (r < capacity) staged[r * kPitch + pack] = side.finish(fetched[i]);
    }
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
    staged = arena.take<Pack<T>>(greater<Index>(staged_rows * kPitch, table_packs));
  }

  WFSL_DEVICE T& at(int r, int c) const {
    return reinterpret_cast<T*>(staged)[r * table_pitch + c];
  }
};

template <class T>
struct PairTile : TileMemory<T> {
  TileShape shape;
  T* squares;  // The squared norms of the rows, then of the columns.

  WFSL_INLINE PairTile(Arena& arena, TileShape tile_shape, int rows_per_column = 1)
      : TileMemory<T>(arena, tile_shape,
                      tile_shape.rows() + rows_per_column * tile_shape.columns()),
        shape(tile_shape),
        squares(arena.take<T>(tile_shape.rows() + tile_shape.columns())) {}

  // Fills the table and the first `normed` of `squares`. It starts and ends with a barrier.
  template <class Term, int C, class Left, class Right>
  WFSL_DEVICE void measure(const Left& left, const Right& right, Index width,
                           int normed = 0) const {
    Pack<T>*rows = this->staged, *columns = rows + shape.rows() * kPitch;
    const bool works = shape.is_worker() && right.count() > 0;
    T totals[kThreadRows][C] = {};
    for (Index d = 0; d < width; d += kChunk<T>) {
      __syncthreads();
      stage<T>(left, shape.rows(), d, rows);
      stage<T>(right, shape.columns(), d, columns);
      __syncthreads();
      for (int r = thread_id(); r < normed; r += thread_count()) {
        squares[r] = (d == 0 ? 0 : squares[r]) + staged_square<T>(rows + r * kPitch);
      }
      if (works) add_chunk<Term>(rows, columns, totals);
    }
    __syncthreads();
    WFSL_UNROLL
    for (int i = 0; i < kThreadRows * C; ++i) {
      if (works) this->at(shape.row(i / C), shape.column(i % C)) = totals[i / C][i % C];
    }
    __syncthreads();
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

  WFSL_DEVICE QueryTask(const Queries& problem, int rows, Index task) {
    const Index tiles = ceil_div(problem.queries(), rows);
    episode = task / tiles;
    first = task % tiles * rows;
    slot = episode * problem.queries() + first;
    embeds = tile_rows(problem.embeds[episode], first, rows);
  }

  WFSL_DEVICE bool has_query() const { return thread_id() < embeds.rows; }
};

// The running nearest class of one query. The lowest index wins a tie.
template <class T>
struct Nearest {
  Index index = 0;
  T square = T(INFINITY);

  WFSL_DEVICE void consider(const TileMemory<T>& table, Index first, int count) {
    for (int c = 0; c < count; ++c) {
      const T candidate = table.at(thread_id(), c);
      if (candidate < square) index = first + c;
      square = lesser(candidate, square);
    }
  }
};

// Passes a block's queries by every tile of classes, with their squared distances in the table.
template <class T, int C>
class ClassSweep {
 public:
  WFSL_DEVICE ClassSweep(const PairTile<T>& tile, const Matrix& embeds, const Matrix& protos,
                         T scale, bool with_norms)
      : tile_(tile), embeds_{embeds, scale}, protos_(protos), with_norms_(with_norms) {}

  // Calls visit(round, first class, count) on every thread. Classes that fit one tile are measured
  // once for all the rounds.
  template <class Visit>
  WFSL_DEVICE void run(int rounds, Visit visit) const {
    const int columns = tile_.shape.columns();
    for (int round = 0; round < rounds; ++round) {
      for (Index first = 0; first < protos_.rows; first += columns) {
        const ScaledRows<T> some{tile_rows(protos_, first, columns), embeds_.scale};
        const int normed = with_norms_ && round == 0 && first == 0 ? embeds_.count() : 0;
        if (round == 0 || protos_.rows > columns) {
          tile_.template measure<SquaredDifference, C>(embeds_, some, protos_.width, normed);
        }
        visit(round, first, some.count());
      }
    }
  }

 private:
  const PairTile<T>& tile_;
  ScaledRows<T> embeds_;
  Matrix protos_;
  bool with_norms_;
};

}  // namespace
}  // namespace wfsl::cuda
