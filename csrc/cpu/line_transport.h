// Wasserstein distances on a line. The cost is convex, so moving the points in order is optimal.
//
// It needs no vectors, so one copy serves every instruction set.
#pragma once

#include <algorithm>
#include <numeric>

#include "core/wasserstein.h"
#include "cpu/buffer.h"

namespace wfsl::cpu {

// One set of points, in order.
class SortedLine {
 public:
  struct Point {
    double place;
    int row;
  };

  explicit SortedLine(Index count)
      : count_(count), points_(count), spare_(count < kManyPoints ? 0 : count) {}

  // False unless every point is finite.
  bool read(const Matrix& rows) {
    Point* points = points_;
    for (Index r = 0; r < count_; ++r) {
      points[r] = {rows.value<double>(r), int(r)};
      if (!is_finite(points[r].place)) return false;
    }
    if (count_ < kManyPoints) {
      std::sort(points, points + count_, [](Point a, Point b) { return a.place < b.place; });
    } else {
      sort_by_digits();
    }
    return true;
  }

  const Point& operator[](Index rank) const { return points_[rank]; }
  double magnitude() const { return std::max(-points_[0].place, points_[count_ - 1].place); }

 private:
  // From this many, a radix sort is the faster.
  static constexpr Index kManyPoints = 1000;
  static constexpr int kDigitBits = 11, kDigits = 6;
  static_assert(kDigits * kDigitBits >= 64 && kDigits % 2 == 0, "the last pass fills points_");

  // Of a whole number that orders as the place does.
  static size_t digit(double place, int position) {
    const uint64_t bits = bit_cast<uint64_t>(place), sign = uint64_t{1} << 63;
    return (bits & sign ? ~bits : bits | sign) >> position * kDigitBits & ((1 << kDigitBits) - 1);
  }

  void sort_by_digits() {
    Point *from = points_, *to = spare_;
    for (int position = 0; position < kDigits; ++position, std::swap(from, to)) {
      int starts[1 << kDigitBits] = {};
      for (Index i = 0; i < count_; ++i) ++starts[digit(from[i].place, position)];
      std::exclusive_scan(std::begin(starts), std::end(starts), starts, 0);
      for (Index i = 0; i < count_; ++i) to[starts[digit(from[i].place, position)]++] = from[i];
    }
  }

  Index count_;
  Buffer<Point> points_, spare_;
};

// Solves one episode after another in the same memory.
class LineTransport {
 public:
  explicit LineTransport(const Transport& problem)
      : problem_(problem),
        masses_(problem),
        sources_(problem.queries()),
        sinks_(problem.classes()) {}

  // NaN, with an empty plan, unless every point is finite.
  double distance(Index episode) {
    const Index pairs = problem_.queries() * problem_.classes();
    int32_t* plan = problem_.plan ? problem_.plan + episode * pairs : nullptr;
    if (plan) std::fill_n(plan, pairs, 0);
    if (!sources_.read(problem_.embeds[episode]) || !sinks_.read(problem_.protos[episode])) {
      return NAN;
    }

    // At the top of the range, a difference could overflow.
    const double scale = std::max(sources_.magnitude(), sinks_.magnitude()) < 0x1p1022 ? 1 : 0.5;
    const auto length = [&](Point from, Point to) {
      return ::fabs(from.place * scale - to.place * scale);
    };
    double longest = 0;
    for_each_move([&](Point from, Point to, int units) {
      longest = greater(length(from, to), longest);
      if (plan) plan[problem_.place_of(from.row, to.row)] = units;
    });
    if (longest == 0) return 0;

    const double order = problem_.order, unit = length_unit(longest, order);
    CompensatedSum<double> sum;
    for_each_move([&](Point from, Point to, int units) {
      sum.add(units * to_power(length(from, to) / unit, order));
    });
    return unit * to_root(sum.total / masses_.total, order) / scale;
  }

 private:
  using Point = SortedLine::Point;

  template <class Visit>
  void for_each_move(Visit visit) const {
    int left = masses_.supply, room = masses_.capacity;
    for (Index source = 0, sink = 0; source < problem_.queries();) {
      const int units = std::min(left, room);
      visit(sources_[source], sinks_[sink], units);
      if ((left -= units) == 0) ++source, left = masses_.supply;
      if ((room -= units) == 0) ++sink, room = masses_.capacity;
    }
  }

  const Transport& problem_;
  const Masses masses_;
  SortedLine sources_, sinks_;
};

template <class T>
Findings line_distances(const WassersteinProblem<T>& problem, Index begin, Index end) {
  LineTransport transport(problem);
  Findings findings = 0;
  for (Index episode = begin; episode < end; ++episode) {
    const double distance = transport.distance(episode);
    problem.out[episode] = T(distance);
    if (distance != distance) findings = kNotFinite;
  }
  return findings;
}

}  // namespace wfsl::cpu
