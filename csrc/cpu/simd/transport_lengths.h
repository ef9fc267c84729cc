// The Manhattan or squared Euclidean length of every pair of a source and a sink, in float64.
#pragma once

#include "cpu/simd/distances.h"

namespace wfsl::cpu {
namespace {

// Points are converted a band of coordinates at a time, which stays in the inner cache.
constexpr Index kBand = 64;

// |a - b| is a + b - 2 min(a, b), just as (a - b)^2 is a a + b b - 2 a b.
struct Minimum {
  template <class V>
  static WFSL_INLINE V add(V sum, V a, V b) {
    return sum + lesser(a, b);
  }
};

// Reads bands of one set. If asked, it also sums each point's term with itself.
class BandReader {
 public:
  BandReader(Index capacity, Index points)
      : reader_(capacity, kBand), copies_(capacity, kBand), rows_(capacity), totals_(points) {
    for (Index r = 0; r < capacity; ++r) rows_[r] = copies_ + r * kBand;
  }

  WFSL_INLINE Rows<double> read(const Matrix& band, double scale) {
    if (band.dtype != DType::kFloat32 || band.column_stride != sizeof(float) ||
        band.width != kBand || scale != 1) {
      return reader_.read(band, scale);
    }
    for (Index r = 0; r < band.rows; ++r) {
      const float* values = reinterpret_cast<const float*>(band.row(r));
      double* __restrict copy = copies_ + r * kBand;
      for (Index d = 0; d < kBand; ++d) copy[d] = values[d];
    }
    return rows_;
  }

  WFSL_INLINE void clear_totals(Index points) {
    for (Index r = 0; r < points; ++r) totals_[r] = Totals{V{}, V{}};
  }

  WFSL_INLINE void add_totals(Metric metric, Rows<double> rows, Index first, Index count,
                              Index width) {
    for (Index r = 0; r < count; ++r) {
      Totals sums = totals_[first + r];
      if (metric == Metric::kManhattan) {
        for (Index d = 0; d < width; d += kLanes<double>) {
          const V values = load(rows[r] + d);
          sums = {sums.own + values, sums.size + Math<V>::abs(values)};
        }
      } else {
        for (Index d = 0; d < width; d += kLanes<double>) {
          sums.own += load(rows[r] + d) * load(rows[r] + d);
        }
        sums.size = sums.own;
      }
      totals_[first + r] = sums;
    }
  }

  double own_total(Index point) const { return lane_sum<double>(totals_[point].own); }

  // The same without signs, which bounds what rounding can do to a sum with this point.
  double size(Index point) const { return lane_sum<double>(totals_[point].size); }

 private:
  using V = Vector<double>;

  struct Totals {
    V own, size;
  };

  RowReader<double> reader_;
  Buffer<double> copies_;
  Buffer<const double*> rows_;
  Buffer<Totals> totals_;
};

class TransportLengths {
 public:
  explicit TransportLengths(const Transport& problem)
      : problem_(problem),
        is_wide_(problem.width() > kBand),
        expands_(is_wide_ && problem.classes() >= kLeastExpandedSinks &&
                 problem.embeds.first.dtype != DType::kFloat64 &&
                 problem.protos.first.dtype != DType::kFloat64),
        rows_(problem.queries()),
        stride_(padded<double>(problem.classes())),
        block_(lesser(rows_, is_wide_ ? kWideRows : kMostRows)),
        part_(block_ + 3, stride_),
        sources_(block_, expands_ * rows_),
        sinks_(problem.classes(), expands_ * problem.classes()) {
    clear(part_, block_);
  }

  // `out` has a row for each source, padded with zeros to whole vectors.
  void measure(Index episode, double scale, double* out) {
    const Matrix sources = problem_.embeds[episode], sinks = problem_.protos[episode];
    if (expands_ && scale == 1 && by_expansion(sources, sinks, episode, out)) return;
    sum_bands(sources, sinks, expands_ ? kNoEpisode : episode, scale, false, out);
  }

 private:
  static constexpr Index kWideRows = 4, kLeastExpandedSinks = 10, kNoEpisode = -1;

  // A length that is less than this share of its points' sizes has lost too many digits.
  static constexpr double kLeastShare = 0x1p-12;

  static Matrix band_of(Matrix points, Index first) {
    points.data += first * points.column_stride;
    points.width = lesser(kBand, points.width - first);
    return points;
  }

  WFSL_INLINE void clear(double* table, Index rows) const {
    for (Index i = 0; i < rows * stride_; i += kLanes<double>) store(table + i, Vector<double>{});
  }

  // The processor does not foresee reads by bands, so the next episode is fetched meanwhile.
  Prefetcher prefetcher(const Batch& points, Index episode) const {
    const Matrix next = points[lesser(episode + 1, problem_.episodes - 1)];
    const bool pays = episode != kNoEpisode && next.data != points[episode].data &&
                      next.rows * next.row_stride <= 2 * kOuterCacheBytes;
    return {next, 0, pays ? next.rows : 0, ceil_div(next.width, kBand) * ceil_div(rows_, block_)};
  }

  // Sums over differences or, if `expanded`, over minima or products.
  __attribute__((noinline)) void sum_bands(const Matrix& sources, const Matrix& sinks,
                                           Index episode, double scale, bool expanded,
                                           double* out) {
    const Metric metric = problem_.metric;
    const auto sum =
        metric == Metric::kManhattan
            ? (expanded ? pairwise<Minimum, double> : pairwise<FusedAbsoluteDifference, double>)
            : (expanded ? pairwise<Product, double> : pairwise<SquaredDifference, double>);
    const Prefetcher idle(Matrix{}, 0, 0, 1);
    Prefetcher next_sources = is_wide_ ? prefetcher(problem_.embeds, episode) : idle;
    Prefetcher next_sinks = is_wide_ ? prefetcher(problem_.protos, episode) : idle;
    clear(out, sources.rows);
    for (Index d = 0; d < sources.width; d += kBand) {
      const Matrix band = band_of(sources, d);
      const Index width = padded<double>(band.width);
      const Rows<double> columns = sinks_.read(band_of(sinks, d), scale);
      if (expanded) sinks_.add_totals(metric, columns, 0, sinks.rows, width);
      for (Index first = 0; first < band.rows; first += block_) {
        const Index count = lesser(block_, band.rows - first);
        const Rows<double> rows = sources_.read(band.slice(first, count), scale);
        if (expanded) sources_.add_totals(metric, rows, first, count, width);
        next_sources.step();
        next_sinks.step();
        double* sums = out + first * stride_;
        sum(rows, count, columns, sinks.rows, width, {d == 0 ? sums : part_, stride_, 1});
        for (Index i = 0; d > 0 && i < count * stride_; i += kLanes<double>) {
          store(sums + i, load(sums + i) + load(part_ + i));
        }
      }
    }
  }

  // Saves an operation for each coordinate, and spends digits that a float32 result cannot show.
  // Pairs that cancel are measured again. If there are many, it gives up and returns false.
  bool by_expansion(const Matrix& sources, const Matrix& sinks, Index episode, double* out) {
    sources_.clear_totals(sources.rows);
    sinks_.clear_totals(sinks.rows);
    sum_bands(sources, sinks, episode, 1, true, out);
    double *own = part_ + block_ * stride_, *sizes = own + stride_, *direct = sizes + stride_;
    for (Index c = 0; c < sinks.rows; ++c) own[c] = sinks_.own_total(c), sizes[c] = sinks_.size(c);
    Index allowance = sources.rows * sinks.rows / 8;
    for (Index r = 0; r < sources.rows; ++r, out += stride_) {
      const double total = sources_.own_total(r), size = sources_.size(r);
      for (Index c = 0; c < sinks.rows; ++c) {
        out[c] = total + own[c] - 2 * out[c];
        if (out[c] >= kLeastShare * (size + sizes[c])) continue;
        if (--allowance < 0) return false;
        sum_bands(sources.slice(r, 1), sinks.slice(c, 1), kNoEpisode, 1, false, direct);
        out[c] = *direct;
      }
    }
    return true;
  }

  const Transport& problem_;
  const bool is_wide_, expands_;
  const Index rows_, stride_, block_;
  Buffer<double> part_;  // One band's sums for a block of sources, and then three spare rows.
  BandReader sources_, sinks_;
};

}  // namespace
}  // namespace wfsl::cpu
