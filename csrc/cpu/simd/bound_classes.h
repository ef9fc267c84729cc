// The first stages of the sound bound: what it needs of each class, whatever the query.
#pragma once

#include "cpu/simd/pairwise.h"
#include "cpu/simd/prototypes.h"

namespace wfsl::cpu {
namespace {

// Settles the episode's scale, so that fourth powers stay in range, and checks its values.
template <class T>
Findings survey_episode(const BoundProblem<T>& problem, ClassTable<T>& table) {
  using V = Vector<T>;
  const Matrix protos = problem.protos[table.episode], shots = problem.shots[table.episode];
  RowReader<T> reader(1, problem.width());
  Findings findings = 0;
  V extent{}, mismatch{}, poison{};
  for (Index i = 0; i < problem.classes(); ++i) {
    const T* proto = reader.read(protos.slice(i, 1))[0];
    for (Index d = 0; d < reader.width(); d += kLanes<T>) {
      const V mean = load(table.high + i * table.stride + d), difference = load(proto + d) - mean;
      extent = greater(Math<V>::abs(mean - load(table.high + d)), extent);
      mismatch = greater(Math<V>::abs(difference), mismatch);
      poison += 0 * difference;
    }
    extent = greater(splat(table.extents[i]), extent);
    if (table.extents[i] < kLeastSpread<T>) findings |= kNoSpread;
    if (shots.data && shots.integer(i) < 1) findings |= kBadShots;
  }
  // Usual data is left as it is, so that its rows can be read in place.
  const T size = lane_max<T>(extent);
  table.scale = size > T(0x1p-8) && size < T(0x1p8) ? 1 : unit_scale(size);
  table.proto_error = lane_max<T>(mismatch) * table.scale * Math<T>::sqrt(T(problem.width()));
  const bool invalid = lane_sum<T>(poison) != 0 || findings & kBadShots;
  table.verdict = invalid ? Verdict::kInvalid : findings ? Verdict::kVacuous : Verdict::kSound;
  return invalid ? findings & ~kNoSpread : findings;
}

// Writes the scaled offsets of some of class i's points to rows of `out`.
template <class T>
void write_offsets(const ClassTable<T>& table, Index i, const Matrix& points, RowReader<T>& reader,
                   T* out) {
  const T *high = table.high + i * table.stride, *low = table.low + i * table.stride;
  const Index width = reader.width();
  const T scale = table.scale;
  for (Index p = 0; p < points.rows; ++p, out += table.stride) {
    const T* point = reader.read(points.slice(p, 1))[0];
    for (Index d = 0; d < width; d += kLanes<T>) {
      store(out + d, (load(point + d) * scale - load(high + d)) - load(low + d));
    }
  }
}

// Calls visit(r, c, product, weight) on the symmetric matrix of products of rows. One triangle
// stands for both, through the weight.
template <class T, class Visit>
void for_each_product(const T* data, Index stride, Index count, Index width, Visit visit) {
  constexpr Index kBlock = 4 * kTileColumns;
  const T *left[kBlock], *right[kBlock];
  T products[kBlock * kBlock];
  for (Index r = 0; r < count; r += kBlock) {
    const Index rows = lesser(kBlock, count - r);
    for (Index i = 0; i < rows; ++i) left[i] = data + (r + i) * stride;
    for (Index c = 0; c <= r; c += kBlock) {
      const Index columns = lesser(kBlock, count - c);
      for (Index i = 0; i < columns; ++i) right[i] = data + (c + i) * stride;
      pairwise<Product, T>(left, rows, right, columns, width, {products, kBlock, 1});
      for (Index i = 0; i < rows; ++i) {
        for (Index j = 0; j < columns; ++j) {
          visit(r + i, c + j, double{products[i * kBlock + j]}, c == r ? 1.0 : 2.0);
        }
      }
    }
  }
}

// The sum of <c, c'>^2 over all pairs of a class's offsets. It is the squared Frobenius norm of
// their Gram matrix, and equally of their D x D scatter matrix, so the smaller one is used.
template <class T>
class PairSquares {
 public:
  static constexpr Index kScatterBlock = 256;

  PairSquares(Index points, Index width)
      : width_(width),
        by_scatter_(points > greater(width, kScatterBlock)),
        block_(by_scatter_ ? kScatterBlock : points),
        columns_(by_scatter_ * width, kScatterBlock),
        scatter_(by_scatter_ * width, width) {
    if (by_scatter_) memset(scatter_, 0, size_t(width * width) * sizeof(double));
  }

  // How many offsets `add` takes at a time.
  Index block() const { return block_; }

  void add(const T* offsets, Index stride, Index count) {
    total_ = 0;
    if (!by_scatter_) {
      for_each_product(offsets, stride, count, padded<T>(width_),
                       [&](Index, Index, double x, double weight) { total_ += weight * x * x; });
      return;
    }
    for (Index d = 0; d < width_; ++d) {
      for (Index p = 0; p < padded<T>(count); ++p) {
        columns_[d * kScatterBlock + p] = p < count ? offsets[p * stride + d] : 0;
      }
    }
    for_each_product<T>(columns_, kScatterBlock, width_, padded<T>(count),
                        [&](Index r, Index c, double x, double weight) {
                          const double entry = scatter_[r * width_ + c] += x;
                          total_ += weight * entry * entry;
                        });
  }

  double total() const { return total_; }

 private:
  Index width_;
  bool by_scatter_;
  Index block_;
  Buffer<T> columns_;
  Buffer<double> scatter_;
  double total_ = 0;
};

constexpr int kFewPoints = 5;

// Fills the table for a class of P points in one pass. Its mean is Averager's, bit for bit.
// `proto` is only fetched.
template <int P, class T>
void sum_few_offsets(const ClassTable<T>& table, Index i, Rows<T> rows, Index width, T scale,
                     const char* proto, T* offsets, T* squares) {
  using V = Vector<T>;
  constexpr int kPairs = P * (P + 1) / 2;
  const Index stride = table.stride;
  T *high = table.high + i * stride, *low = table.low + i * stride;
  const T* points[P];
  for (int p = 0; p < P; ++p) points[p] = rows[p];
  CompensatedSum<double> diagonal[P];
  double gram[kPairs] = {}, low_square = 0;
  V extent{};
  for (Index d = 0; d < width;) {
    V sums[kPairs + 1] = {};
    for (const Index stop = lesser(width, d + kSumRun / 2 * kLanes<T>); d < stop; d += kLanes<T>) {
      prefetch(proto, d * Index{sizeof(T)});
      const V origin = load(points[0] + d);
      const V shift = sum_differences<T>(points + 1, P - 1, d, origin, extent) / T(P);
      const V rounded = origin + shift;
      const V mean = rounded * scale, rest = ((origin - rounded) + shift) * scale;
      V c[P];
      WFSL_UNROLL
      for (int p = 0; p < P; ++p) c[p] = (load(points[p] + d) * scale - mean) - rest;
      store(high + d, mean);
      store(low + d, rest);
      sums[kPairs] += rest * rest;
      WFSL_UNROLL
      for (int p = 0; p < P; ++p) {
        store(offsets + p * stride + d, c[p]);
        WFSL_UNROLL
        for (int q = 0; q <= p; ++q) sums[q == p ? p : P + p * (p - 1) / 2 + q] += c[p] * c[q];
      }
    }
    T run[kPairs + 1 + kLanes<T>];
    store_lane_sums<T, kPairs + 1>(sums, run);
    for (int p = 0; p < P; ++p) diagonal[p].add(run[p]);
    for (int pair = P; pair < kPairs; ++pair) gram[pair] += run[pair];
    low_square += run[kPairs];
  }
  OffsetSums sums{0, 0, low_square};
  for (int pair = P; pair < kPairs; ++pair) sums.pair_squares += 2 * gram[pair] * gram[pair];
  for (int p = 0; p < P; ++p) {
    squares[p] = T(diagonal[p].total);
    sums.squares += squares[p];
    sums.pair_squares += diagonal[p].total * diagonal[p].total;
  }
  table.sums[i] = sums;
  table.extents[i] = lane_max<T>(extent);
}

// Scales the mean of any class, and sums its offsets. `offsets` is null if they are not kept. One
// shot has no pairs.
template <class T>
OffsetSums sum_offsets(const ClassTable<T>& table, Index i, const Matrix& points, bool with_pairs,
                       RowReader<T>& reader, T* offsets, T* squares) {
  T *high = table.high + i * table.stride, *low = table.low + i * table.stride;
  const T scale = table.scale;
  const double low_square = sum_over<T>(reader.width(), [&](Index d) {
    const Vector<T> rest = load(low + d) * scale;
    store(high + d, load(high + d) * scale);
    store(low + d, rest);
    return rest * rest;
  });

  PairSquares<T> pairs(points.rows, points.width);
  const Buffer<T> spare(offsets ? 0 : pairs.block(), table.stride);
  CompensatedSum<double> total;
  for (Index first = 0; first < points.rows; first += pairs.block()) {
    const Index count = lesser(pairs.block(), points.rows - first);
    T* block = offsets ? offsets + first * table.stride : spare;
    write_offsets(table, i, points.slice(first, count), reader, block);
    for (Index p = 0; p < count; ++p) {
      squares[first + p] = T(squared_norm(block + p * table.stride, reader.width()));
      total.add(squares[first + p]);
    }
    if (with_pairs) pairs.add(block, table.stride, count);
  }
  return {total.total, pairs.total(), low_square};
}

// Fills the table for the classes of one episode.
template <class T>
class ClassMeter {
 public:
  ClassMeter(const BoundProblem<T>& problem, const ClassTable<T>& table)
      : support_(problem.support),
        table_(table),
        points_(support_.points[table.episode]),
        protos_(problem.protos[table.episode]),
        reader_(kFewPoints, problem.width()),
        spare_(table.offsets ? 0 : kFewPoints, table.stride) {}

  bool is_few(Index i) const { return support_.count(i) <= kFewPoints; }
  Matrix points(Index i) const { return support_.members(points_, i); }

  void sum_few(Index i, T scale) {
    with_constant<kFewPoints>(support_.count(i), [&](auto size) {
      sum_few_offsets<decltype(size)::value, T>(table_, i, reader_.read(points(i)), reader_.width(),
                                                scale, protos_.row(i),
                                                table_.offsets ? offsets(i) : spare_, squares(i));
    });
  }

  void sum_many(Index i, Index shots) {
    table_.sums[i] = sum_offsets(table_, i, points(i), shots > 1, reader_,
                                 table_.offsets ? offsets(i) : nullptr, squares(i));
  }

  // Turns the class's squares into their excess.
  void finish(Index i, Index shots) const {
    const OffsetSums& sums = table_.sums[i];
    const Index points = support_.count(i);
    T* of_point = squares(i);
    const double size = double(points), mean = sums.squares / size, per_shot = 1 / double(shots);
    const double first_square = of_point[0];
    CompensatedSum<double> variation;
    for (Index p = 0; p < points; ++p) {
      const double excess = of_point[p] - mean;
      variation.add(excess * excess);
      of_point[p] = T(excess * per_shot);
    }
    table_.spreads[i] = class_spread<T>({points, support_.width(), mean, variation.total / size,
                                         first_square, sums.pair_squares / (size * size)},
                                        shots);
    // Under this, leaving `low` out moves |a|^2 by at most 2 |a| |low| <= epsilon (|a|^2 + drift).
    table_.needs_low[i] =
        !(sums.low_square <= Math<T>::kEpsilon * Math<T>::kEpsilon * mean * per_shot);
  }

 private:
  T* offsets(Index i) const { return table_.offsets + support_.start(i) * table_.stride; }
  T* squares(Index i) const { return table_.excess + support_.start(i); }

  const Support& support_;
  const ClassTable<T>& table_;
  Matrix points_, protos_;
  RowReader<T> reader_;
  Buffer<T> spare_;
};

// A small class is summed at once, and is read again only if the scale turns out not to be 1.
template <class T>
Findings center_classes(const BoundProblem<T>& problem, const ClassTable<T>& table, Index begin,
                        Index end) {
  ClassMeter<T> meter(problem, table);
  Averager<T> averager(problem.width());
  for (Index i = begin; i < end; ++i) {
    if (meter.is_few(i)) {
      meter.sum_few(i, 1);
    } else {
      table.extents[i] = averager.template average<true>(
          meter.points(i), table.high + i * table.stride, table.low + i * table.stride);
    }
  }
  return 0;
}

template <class T>
Findings measure_classes(const BoundProblem<T>& problem, const ClassTable<T>& table, Index begin,
                         Index end) {
  ClassMeter<T> meter(problem, table);
  const Matrix given = problem.shots[table.episode];
  for (Index i = begin; i < end; ++i) {
    const Index shots = given.data ? given.integer(i) : problem.support.count(i);
    if (!meter.is_few(i)) {
      meter.sum_many(i, shots);
    } else if (table.scale != 1) {
      meter.sum_few(i, table.scale);
    }
    meter.finish(i, shots);
  }
  return 0;
}

}  // namespace
}  // namespace wfsl::cpu
