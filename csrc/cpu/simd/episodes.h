// Samples episodes from a pool and classifies their queries, reading the rows where they lie.
#pragma once

#include "cpu/simd/episode_draws.h"
#include "cpu/simd/nearest.h"
#include "cpu/simd/prototypes.h"

namespace wfsl::cpu {
namespace {

// How far the fetching of rows runs ahead of their use.
constexpr Index kLeadBytes = 8 << 10;
constexpr Index kLongRowBytes = 1 << 10;

template <class T>
Findings episodes(const EpisodesProblem<T>& problem, Index begin, Index end) {
  const Support& pool = problem.pool;
  const Index ways = problem.ways, shots = problem.shots, queries = problem.queries;
  const Index rows = ways * (shots + queries), element_size = size_of(pool.points.first.dtype);

  EpisodeDraws draws(pool, ways, shots, queries, problem.seed);
  Averager<T> averager(pool.width(), false);
  const Buffer<const T*> protos(ways);
  NearestPrototypes<T> nearest(protos, ways, pool.width());
  RowReader<T> reader(nearest.capacity(), pool.width());
  const Buffer<T> centers(ways, reader.width());
  memset(centers, 0, size_t(ways * reader.width()) * sizeof(T));
  for (Index w = 0; w < ways; ++w) protos[w] = centers + w * reader.width();

  // This episode's rows and the next one's, in the order of use.
  const Buffer<Index> picks(2, rows);
  const Index row_bytes = pool.width() * element_size;
  const Index lead = lesser(ways * queries, kLeadBytes / row_bytes + 4);
  // Long shots are left to the processor, which fetches them while they are averaged.
  const Index skipped = row_bytes >= kLongRowBytes ? ways * shots : 0, fetches = rows - skipped;
  const Index tiles = nearest.tiles(ways * queries);
  const Index advance = lesser(ceil_div(fetches, tiles), ComingRows::kCount);
  const Index room = greater(fetches, tiles * advance + ComingRows::kCount);
  const Buffer<const char*> addresses(room);
  for (Index r = 0; r < room; ++r) addresses[r] = pool.points.first.data;
  const auto picked = [&](Index first, Index count) {
    Matrix matrix = pool.points.first;
    matrix.picks = picks + first;
    matrix.rows = count;
    return matrix;
  };
  const auto draw_next = [&](Index e) {
    draws.draw(problem.first_episode + e, problem.classes + e * ways, picks + rows);
  };

  draw_next(begin);
  for (Index e = begin; e < end; ++e) {
    memcpy(picks, picks + rows, size_t(rows) * sizeof(Index));
    if (e + 1 < end) draw_next(e + 1);
    for (Index w = 0; w < ways; ++w) {
      averager.template average<false>(picked(w * shots, shots), centers + w * reader.width());
    }
    nearest.refresh();

    const Matrix both = picked(0, 2 * rows);
    for (Index r = 0, place = ways * shots + lead; r < fetches; ++r, ++place) {
      addresses[r] = both.row(place < rows ? place : place + skipped);
    }
    ComingRows ahead{addresses, advance, element_size};
    int32_t* predictions = problem.predictions + e * ways * queries;
    for (Index start = 0; start < ways * queries; start += nearest.capacity()) {
      const Index count = lesser(nearest.capacity(), ways * queries - start);
      nearest.find(reader.read(picked(ways * shots + start, count)), count, ahead,
                   predictions + start);
    }
    for (Index w = 0; w < ways; ++w) {
      int32_t hits = 0;
      for (Index q = 0; q < queries; ++q) hits += predictions[w * queries + q] == w;
      problem.hits[e * ways + w] = hits;
    }
  }
  return 0;
}

}  // namespace
}  // namespace wfsl::cpu
