// Lists or samples a class's redraws, and sums a query's terms over their shots.
#pragma once

#include "cpu/simd/bound_classes.h"

namespace wfsl::cpu {
namespace {

constexpr int kUnrolledShots = 5;

// Calls body with `shots` as a compile-time constant, or with 0 if they are more.
template <class Body>
WFSL_INLINE void with_shots(Index shots, Body body) {
  if (shots > kUnrolledShots) return body(std::integral_constant<int, 0>{});
  with_constant<kUnrolledShots>(shots, body);
}

template <class T>
void fill_gram(const ClassTable<T>& table, Index i, const Matrix& points, Index start, T* gram) {
  const Buffer<T> spare(table.offsets ? 0 : points.rows, table.stride);
  const T* offsets = table.offsets ? table.offsets + start * table.stride : spare;
  if (!table.offsets) {
    RowReader<T> reader(1, points.width);
    write_offsets<T>(table, i, points, reader, spare);
  }
  for (Index p = 0; p < points.rows; ++p) {
    for (Index q = 0; q <= p; ++q) {
      const T *left = offsets + p * table.stride, *right = offsets + q * table.stride;
      gram[p * points.rows + q] = gram[q * points.rows + p] = T(sum_over<T>(
          padded<T>(points.width), [&](Index d) { return load(left + d) * load(right + d); }));
    }
  }
}

// Measures |c'|^2 of each redraw: from the class's Gram matrix if it has one, or by averaging.
template <class T>
class RedrawMeter {
 public:
  RedrawMeter(const StabilityProblem<T>& problem, const ClassTable<T>& table)
      : problem_(problem),
        table_(table),
        reader_(kShotRun, problem.width()),
        mean_(reader_.width()) {}

  void measure(Index i, const RedrawnClass<T>& of, Redraws<T>& redraws) {
    const T weight = of.rounding.per_shot * of.rounding.per_shot;
    if (of.gram) {
      with_shots(of.shots, [&](auto shots) { by_gram<decltype(shots)::value>(of, redraws); });
    } else {
      const Matrix points = problem_.support.members(table_.episode, i);
      for (Index r = 0; r < redraws.count; ++r) {
        redraws.squares[r] = by_averaging(i, points, redraws.picks + r * of.shots, of.shots);
      }
    }
    T least[4], most[4] = {};
    for (T& value : least) value = T(INFINITY);
    for (Index first = 0; first < redraws.count; first += 4) {
      WFSL_UNROLL
      for (int part = 0; part < 4; ++part) {
        const T square = redraws.squares[lesser(first + part, redraws.count - 1)] * weight;
        least[part] = lesser(square, least[part]), most[part] = greater(square, most[part]);
      }
    }
    for (Index r = 0; r < redraws.count; ++r) redraws.squares[r] *= weight;
    redraws.least_square = lesser(lesser(least[0], least[1]), lesser(least[2], least[3]));
    redraws.longest = Math<T>::sqrt(greater(greater(most[0], most[1]), greater(most[2], most[3])));
  }

 private:
  template <int K>
  static void by_gram(const RedrawnClass<T>& of, const Redraws<T>& redraws) {
    const Index shots = K ? K : of.shots, points = of.points;
    const uint32_t* picks = redraws.picks;
    for (Index r = 0; r < redraws.count; ++r, picks += shots) {
      T singles = 0, pairs = 0;
      for (Index p = 0; p < shots; ++p) {
        const T* row = of.gram + picks[p] * points;
        T run = 0;
        for (Index q = 0; q < p; ++q) run = q == 0 ? row[picks[q]] : run + row[picks[q]];
        singles = p == 0 ? row[picks[p]] : singles + row[picks[p]];
        pairs = p <= 1 ? run : pairs + run;
      }
      redraws.squares[r] = singles + 2 * pairs;
    }
  }

  T by_averaging(Index i, const Matrix& points, const uint32_t* picks, Index shots) {
    const T *high = table_.high + i * table_.stride, *low = table_.low + i * table_.stride;
    const T scale = table_.scale;
    Index places[kShotRun];
    Matrix run = points;
    run.picks = places;
    for (Index first = 0; first < shots; first += kShotRun) {
      run.rows = lesser(shots - first, kShotRun);
      for (Index p = 0; p < run.rows; ++p) {
        places[p] = points.picks ? points.picks[picks[first + p]] : picks[first + p];
      }
      const Rows<T> rows = reader_.read(run);
      for (Index d = 0; d < reader_.width(); d += kLanes<T>) {
        const Vector<T> mean = load(high + d), rest = load(low + d);
        Vector<T> sum{};
        for (Index p = 0; p < run.rows; ++p) sum += (load(rows[p] + d) * scale - mean) - rest;
        store<T>(mean_ + d, first == 0 ? sum : sum + load<T>(mean_ + d));
      }
    }
    return T(squared_norm<T>(mean_, reader_.width()));
  }

  const StabilityProblem<T>& problem_;
  const ClassTable<T>& table_;
  RowReader<T> reader_;
  Buffer<T> mean_;
};

inline void sample_picks(const ClassSampler& sampler, Index shots, Index first, Index count,
                         uint32_t* __restrict picks) {
  with_shots(shots, [&](auto constant) {
    const Index length = constant ? Index{constant} : shots;
    for (Index r = 0; r < count; ++r) {
      ClassSampler::Redraw redraw = sampler.redraw(first + r);
      for (Index p = 0; p < length; ++p) picks[r * length + p] = redraw.next();
    }
  });
}

// Calls visit(r, w, D) for each redraw, and each of W vectors of queries with their terms.
template <int K, int W, class T, class Visit>
WFSL_INLINE void for_each_distance(const Vector<T>* const* terms, const Redraws<T>& redraws,
                                   Index shots, Visit visit) {
  using V = Vector<T>;
  const V* tables[W];
  for (int w = 0; w < W; ++w) tables[w] = terms[w];
  const uint32_t* picks = redraws.picks;
  const T* squares = redraws.squares;
  const Index count = redraws.count, length = K ? K : shots;
  for (Index r = 0; r < count; ++r, picks += length) {
    V totals[W];
    WFSL_UNROLL
    for (int w = 0; w < W; ++w) totals[w] = splat(squares[r]);
    if constexpr (K > 0) {
      WFSL_UNROLL
      for (int i = 0; i < K * W; ++i) {
        totals[i % W] = pinned(totals[i % W] + tables[i % W][picks[i / W]]);
      }
    }
    for (Index first = 0; K == 0 && first < length; first += kShotRun) {
      V run[W] = {};
      for (Index p = first, stop = lesser(length, first + kShotRun); p < stop; ++p) {
        WFSL_UNROLL
        for (int w = 0; w < W; ++w) run[w] += tables[w][picks[p]];
      }
      WFSL_UNROLL
      for (int w = 0; w < W; ++w) totals[w] += run[w];
    }
    WFSL_UNROLL
    for (int w = 0; w < W; ++w) visit(r, w, totals[w]);
  }
}

// The same for one vector, as visit(r, D).
template <class T, class Visit>
WFSL_INLINE void for_each_distance(const Vector<T>* terms, const Redraws<T>& redraws, Index shots,
                                   Visit visit) {
  with_shots(shots, [&](auto constant) __attribute__((always_inline)) {
    for_each_distance<decltype(constant)::value, 1, T>(
        &terms, redraws, shots,
        [&](Index r, int, Vector<T> distance)
            __attribute__((always_inline)) { visit(r, distance); });
  });
}

}  // namespace
}  // namespace wfsl::cpu
