// Samples episodes from a pool and classifies their queries, reading the rows where they lie.
#pragma once

#include "core/episodes.h"
#include "cpu/simd/products.h"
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
    Index* deck = deck_;
    // Apart from the swaps, whose loads must wait until the addresses of their stores are known.
    for (Index step = 0; step < count; ++step) out[step] = swap_partner(key, step, size);
    for (Index step = 0; step < count; ++step) {
      const Index partner = out[step];
      out[step] = deck[partner];
      deck[partner] = deck[step];
    }
    // A position that was written to first gave away its own number.
    for (Index step = 0; step < count; ++step) deck[out[step]] = out[step];
  }

 private:
  Buffer<Index> deck_;
};

// Fetches scattered rows into cache, a few at each of some steps. Too many would push others out.
class RowFetcher {
 public:
  RowFetcher(const Matrix& rows, Index steps) : rows_(rows) {
    const Index element = size_of(rows.dtype);
    bytes_ = rows.width * element;
    const bool fits = rows.column_stride == element && rows.rows * bytes_ <= kOuterCacheBytes;
    at_once_ = fits ? ceil_div(rows.rows, steps) : 0;
  }

  WFSL_INLINE void step() {
    for (const Index stop = lesser(rows_.rows, next_ + at_once_); next_ < stop; ++next_) {
      const char* row = rows_.row(next_);
      for (Index byte = 0; byte < bytes_; byte += kCacheLine) prefetch(row, byte);
      prefetch(row, bytes_ - 1);
    }
  }

 private:
  Matrix rows_;
  Index bytes_, at_once_, next_ = 0;
};

// Finds the prototype that direct differences would, but with many ways tries a product first.
template <class T>
class NearestPrototypes {
  static constexpr Index kLeastWaysForProduct = 8;

 public:
  NearestPrototypes(Rows<T> protos, Index ways, Index width)
      : protos_(protos),
        ways_(ways),
        by_product_(ways >= kLeastWaysForProduct),
        direct_(ways, width),
        table_(by_product_ * ways, by_product_ * capacity(), width),
        estimates_(by_product_ * ways, capacity()) {}

  Index capacity() const { return direct_.capacity(); }

  // How often `find` lets rows be fetched, over this many queries.
  Index steps(Index queries) const {
    return by_product_ * ProductDistances<T>::tiles(ways_, queries) + ceil_div(queries, kLanes<T>);
  }

  // Call it whenever the prototypes have changed.
  void refresh() {
    if (!by_product_) return;
    table_.center_on(protos_, ways_);
    table_.set_rows(protos_, ways_);
  }

  void find(Rows<T> queries, Index count, RowFetcher& ahead, int32_t* out) {
    if (by_product_) {
      table_.set_columns(queries, count);
      table_.estimate(estimates_, capacity(), padded<T>(count), [&] { ahead.step(); });
    } else {
      direct_.measure(queries, count, protos_);
    }
    for (Index q = 0; q < count; q += kLanes<T>) {
      ahead.step();
      const Index lanes = lesser(count - q, Index{kLanes<T>});
      const auto winner = by_product_ ? from_estimates(queries, q, lanes) : direct_.nearest(q);
      for (Index lane = 0; lane < lanes; ++lane) out[q + lane] = int32_t(winner[lane]);
    }
  }

 private:
  Vector<Bits<T>> from_estimates(Rows<T> queries, Index q, Index lanes) {
    Ranking<T> ranking;
    Vector<T> total{};
    for (Index i = 0; i < ways_; ++i) {
      const Vector<T> estimate = load(estimates_ + i * capacity() + q);
      ranking.add(i, estimate);
      total += estimate;
    }
    // A prototype's squared norm is at most twice the query's plus twice their squared distance.
    const Vector<T> doubt = (table_.column_squares(q) + ranking.second) * (8 * table_.error()) +
                            Math<T>::kTiny / Math<T>::kEpsilon + 0 * total;
    if (!any_lane(~(ranking.second - ranking.least > doubt))) return ranking.winner;
    direct_.measure(queries + q, lanes, protos_);
    return direct_.nearest(0);
  }

  Rows<T> protos_;
  Index ways_;
  bool by_product_;
  DistanceColumns<T> direct_;
  ProductDistances<T> table_;
  Buffer<T> estimates_;
};

// Writes an episode's classes, and the rows of all its shots followed by those of all its queries.
template <class T>
void draw_episode(const EpisodesProblem<T>& problem, Index e, Sampler& sampler, Index* picks) {
  const Support& pool = problem.pool;
  const Index ways = problem.ways, shots = problem.shots, queries = problem.queries;
  const Index episode = problem.first_episode + e;
  const Buffer<Index> classes(ways), drawn(shots + queries);
  sampler.draw(shuffle_key(problem.seed, episode, 0), pool.classes, ways, classes);
  for (Index w = 0; w < ways; ++w) prefetch<3>(pool.order + pool.start(classes[w]));
  for (Index w = 0; w < ways; ++w) {
    const Index start = pool.start(classes[w]), size = pool.count(classes[w]);
    problem.classes[e * ways + w] = int32_t(classes[w]);
    sampler.draw(shuffle_key(problem.seed, episode, 1 + w), size, shots + queries, drawn);
    const Index* members = pool.order + start;
    for (Index p = 0; p < shots; ++p) picks[w * shots + p] = members[drawn[p]];
    for (Index q = 0; q < queries; ++q)
      picks[ways * shots + w * queries + q] = members[drawn[shots + q]];
  }
}

template <class T>
Findings episodes(const EpisodesProblem<T>& problem, Index begin, Index end) {
  const Support& pool = problem.pool;
  const Index ways = problem.ways, shots = problem.shots, queries = problem.queries;
  const Index rows = ways * (shots + queries);
  Index largest = pool.classes;
  for (Index i = 0; i < pool.classes; ++i) largest = greater(pool.count(i), largest);

  Sampler sampler(largest);
  Averager<T> averager(pool.width(), false);
  const Buffer<const T*> protos(ways);
  NearestPrototypes<T> nearest(protos, ways, pool.width());
  RowReader<T> reader(nearest.capacity(), pool.width());
  const Buffer<Index> picks(2, rows);  // Each episode is drawn, and fetched, during the one before.
  const Buffer<T> centers(ways, reader.width());
  memset(centers, 0, size_t(ways * reader.width()) * sizeof(T));
  for (Index w = 0; w < ways; ++w) protos[w] = centers + w * reader.width();
  const auto picked = [&](Index e, Index first, Index count) {
    Matrix matrix = pool.points.first;
    matrix.picks = picks + e % 2 * rows + first;
    matrix.rows = count;
    return matrix;
  };

  draw_episode(problem, begin, sampler, picks + begin % 2 * rows);
  for (Index e = begin; e < end; ++e) {
    if (e + 1 < end) draw_episode(problem, e + 1, sampler, picks + (e + 1) % 2 * rows);
    RowFetcher ahead(picked(e + 1, 0, e + 1 < end ? rows : 0),
                     ways + nearest.steps(ways * queries));
    for (Index w = 0; w < ways; ++w) {
      ahead.step();
      averager.template average<false>(picked(e, w * shots, shots), centers + w * reader.width());
    }

    int32_t* predictions = problem.predictions + e * ways * queries;
    nearest.refresh();
    for (Index start = 0; start < ways * queries; start += nearest.capacity()) {
      const Index count = lesser(nearest.capacity(), ways * queries - start);
      nearest.find(reader.read(picked(e, ways * shots + start, count)), count, ahead,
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
