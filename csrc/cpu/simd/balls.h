// Reads an episode's prototypes, radii and shots, for the ops that take one radius a class.
#pragma once

#include "cpu/simd/rows.h"

namespace wfsl::cpu {
namespace {

template <class T>
class Balls {
 public:
  Balls(Index classes, Index width) : radii(classes), shots(classes), reader_(classes, width) {}

  template <class Problem>
  Findings read(const Problem& problem, Index episode) {
    const Matrix centers = problem.protos[episode];
    const Matrix given_radii = problem.radii[episode], given_shots = problem.shots[episode];
    protos = reader_.read(centers);
    const T magnitude = largest_magnitude(protos, centers.rows, reader_.width());
    bool has_nan = magnitude != magnitude;
    Findings findings = 0;
    largest_radius = 0;
    for (Index i = 0; i < centers.rows; ++i) {
      radii[i] = given_radii.value<T>(i);
      shots[i] = given_shots.data ? given_shots.integer(i) : 1;
      largest_radius = greater(T(radii[i]), largest_radius);
      has_nan |= radii[i] != radii[i];
      if (radii[i] == 0) findings |= kNoSpread;
      if (radii[i] < 0) findings |= kNegativeRadius;
      if (shots[i] < 1) findings |= kBadShots;
    }
    verdict = has_nan || findings & ~kNoSpread ? Verdict::kInvalid
              : findings                       ? Verdict::kVacuous
                                               : Verdict::kSound;
    scale = scale_if_extreme(greater(magnitude, largest_radius));
    if (scale != 1) protos = reader_.read(centers, scale);
    return findings;
  }

  Rows<T> protos = nullptr;  // Multiplied by `scale`, unlike the radii.
  Buffer<T> radii;
  Buffer<Index> shots;
  T scale = 1, largest_radius = 0;
  Verdict verdict = Verdict::kSound;

 private:
  RowReader<T> reader_;
};

}  // namespace
}  // namespace wfsl::cpu
