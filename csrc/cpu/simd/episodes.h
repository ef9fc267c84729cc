// Samples episodes from a pool and classifies their queries, reading the rows where they lie.
#pragma once

#include "core/episodes.h"
#include "cpu/simd/pairwise.h"
#include "cpu/simd/prototypes.h"

namespace wfsl::cpu {
namespace {

// The first steps of a Fisher-Yates shuffle. Undoing them keeps a draw's cost free of `size`.
class Sampler {
 public:
  explicit Sampler(Index largest_size) : deck_(largest_size) {
    for (Index i = 0; i < largest_size; ++i) deck_[i] = i;
  }

  void draw(uint64_t key, Index size, Index count, Index* out) {
    for (Index step = 0; step < count; ++step) {
      const Index partner = swap_partner(key, step, size);
      out[step] = deck_[partner];
      deck_[partner] = deck_[step];
    }
    // A position that was written to first gave away its own number.
    for (Index step = 0; step < count; ++step) deck_[out[step]] = out[step];
  }

 private:
  Buffer<Index> deck_;
};

template <class T>
Findings episodes(const EpisodesProblem<T>& problem, Index begin, Index end) {
  const Support& pool = problem.pool;
  const Index ways = problem.ways, shots = problem.shots, queries = problem.queries;
  Index largest = pool.classes;
  for (Index i = 0; i < pool.classes; ++i) largest = greater(pool.count(i), largest);

  Sampler sampler(largest);
  Averager<T> averager(pool.width());
  DistanceColumns<T> squares(ways, pool.width());
  RowReader<T> reader(squares.capacity(), pool.width());
  const Buffer<Index> classes(ways), drawn(shots + queries), query_picks(ways, queries);
  const Buffer<T> centers(ways, reader.width());
  const Buffer<const T*> protos(ways);
  memset(centers, 0, size_t(ways * reader.width()) * sizeof(T));
  for (Index w = 0; w < ways; ++w) protos[w] = centers + w * reader.width();
  const auto picked = [&](const Index* picks, Index count) {
    Matrix rows = pool.points.first;
    rows.picks = picks;
    rows.rows = count;
    return rows;
  };

  for (Index e = begin; e < end; ++e) {
    const Index episode = problem.first_episode + e;
    sampler.draw(shuffle_key(problem.seed, episode, 0), pool.classes, ways, classes);
    for (Index w = 0; w < ways; ++w) {
      const Matrix members = pool.members(0, classes[w]);
      sampler.draw(shuffle_key(problem.seed, episode, 1 + w), members.rows, shots + queries, drawn);
      for (Index p = 0; p < shots; ++p) drawn[p] = members.picks[drawn[p]];
      for (Index q = 0; q < queries; ++q) {
        query_picks[w * queries + q] = members.picks[drawn[shots + q]];
      }
      averager.template average<false>(picked(drawn, shots), centers + w * reader.width());
    }

    int32_t* predictions = problem.predictions + e * ways * queries;
    for (Index start = 0; start < ways * queries; start += squares.capacity()) {
      const Index count = lesser(squares.capacity(), ways * queries - start);
      squares.measure(reader.read(picked(query_picks + start, count)), count, protos);
      for (Index q = 0; q < count; q += kLanes<T>) {
        const auto winner = squares.nearest(q);
        for (Index lane = 0; lane < lesser(count - q, Index{kLanes<T>}); ++lane) {
          predictions[start + q + lane] = int32_t(winner[lane]);
        }
      }
    }
    for (Index w = 0; w < ways; ++w) {
      int32_t hits = 0;
      for (Index q = 0; q < queries; ++q) hits += predictions[w * queries + q] == w;
      problem.hits[e * ways + w] = hits;
      problem.classes[e * ways + w] = int32_t(classes[w]);
    }
  }
  return 0;
}

}  // namespace
}  // namespace wfsl::cpu
