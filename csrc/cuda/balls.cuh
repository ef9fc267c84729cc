// Reads an episode's prototypes, radii and shots, for the ops that take one radius a class.
#pragma once

#include "core/cantelli.h"
#include "cuda/squared_table.cuh"

namespace wfsl::cuda {
namespace {

// The largest of each, over some of an episode's classes.
template <class T>
struct BallSurvey {
  enum { kMagnitude, kRadius, kVerdict, kCount };

  T largest[kCount];
  double norm;  // Of a prototype, if it was asked for.

  WFSL_DEVICE T radius() const { return largest[kRadius]; }
  WFSL_DEVICE T scale() const { return scale_if_extreme(greater(largest[kMagnitude], radius())); }

  WFSL_DEVICE Verdict verdict() const {
    return is_finite(largest[kMagnitude]) ? Verdict(int(largest[kVerdict])) : Verdict::kInvalid;
  }
};

// What the two ops' problems have in common.
struct BallArrays {
  Queries queries;
  Batch radii, shots;
};

template <class T>
struct Balls {
  static constexpr int kRowsInFlight = 4;

  Matrix protos, radii, given_shots;

  WFSL_DEVICE Balls(const Queries& problem, const Batch& all_radii, const Batch& all_shots,
                    Index episode)
      : protos(problem.protos[episode]),
        radii(all_radii[episode]),
        given_shots(all_shots[episode]) {}

  WFSL_DEVICE T radius(Index i) const { return radii.value<T>(i); }
  WFSL_DEVICE Index shots(Index i) const { return given_shots.data ? given_shots.integer(i) : 1; }

  // The whole block reads up to `most` classes together.
  WFSL_DEVICE BallSurvey<T> survey(Index first, int most, bool with_norm,
                                   const BlockReducer& reduce) const {
    using Survey = BallSurvey<T>;
    const Matrix some = tile_rows(protos, first, most);
    const Index packs = ceil_div(some.width, kPack<T>);
    Survey found{};
    for (Index item = thread_id(); item < ceil_div(some.rows, kRowsInFlight) * packs;
         item += thread_count()) {
      Pack<T> values[kRowsInFlight];
      load_packs<T>(some, item / packs * kRowsInFlight, item % packs * kPack<T>, values);
      WFSL_UNROLL
      for (const Pack<T>& pack : values) {
        found.largest[Survey::kMagnitude] =
            largest_magnitude(pack, found.largest[Survey::kMagnitude]);
      }
    }
    if (thread_id() < some.rows) {
      const T own = radius(first + thread_id());
      const Verdict verdict = !(own >= 0) || shots(first + thread_id()) < 1 ? Verdict::kInvalid
                              : own == 0                                    ? Verdict::kVacuous
                                                                            : Verdict::kSound;
      found.largest[Survey::kRadius] = greater(own, T(0));
      found.largest[Survey::kVerdict] = T(int(verdict));
    }
    reduce.all<Max>(found.largest);
    if (!with_norm) return found;
    for (Index r = warp_id(); r < some.rows; r += warp_count()) {
      found.norm = greater(warp_norm<T>(some, r), found.norm);
    }
    found.norm = reduce.one<Max>(found.norm);
    return found;
  }
};

// With many classes, blocks survey a few each, and a second kernel joins their findings.
template <class T>
struct SurveyWorkspace {
  static constexpr int kClassesOfBlock = 3, kThreads = kClassesOfBlock * kWarp;

  Index parts;              // Of each episode.
  BallSurvey<T>* of_parts;  // [episodes, parts]
  BallSurvey<T>* episodes;  // [episodes]
  T* scales;                // [episodes]

  SurveyWorkspace(Arena& arena, const Queries& problem)
      : parts(ceil_div(problem.classes(), kClassesOfBlock)),
        of_parts(arena.take<BallSurvey<T>>(problem.episodes * parts)),
        episodes(arena.take<BallSurvey<T>>(problem.episodes)),
        scales(arena.take<T>(problem.episodes)) {}
};

template <class T>
WFSL_KERNEL survey_balls_kernel(WFSL_ARGUMENT BallArrays arrays, SurveyWorkspace<T> surveys,
                                bool with_norm) {
  constexpr int kClasses = SurveyWorkspace<T>::kClassesOfBlock;
  Arena arena = shared_arena();
  const BlockReducer reduce(arena);
  WFSL_FOR_EACH_TASK (task, arrays.queries.episodes * surveys.parts) {
    const Balls<T> balls(arrays.queries, arrays.radii, arrays.shots, task / surveys.parts);
    const auto found = balls.survey(task % surveys.parts * kClasses, kClasses, with_norm, reduce);
    if (thread_id() == 0) surveys.of_parts[task] = found;
  }
}

template <class T>
WFSL_KERNEL join_surveys_kernel(SurveyWorkspace<T> surveys, Index episodes) {
  warp_for_each(episodes, [&](Index episode) {
    BallSurvey<T> all{};
    WFSL_FOR_OWN_CLASSES (part, kWarp, surveys.parts) {
      const BallSurvey<T> found = surveys.of_parts[episode * surveys.parts + part];
      WFSL_UNROLL
      for (int k = 0; k < all.kCount; ++k)
        all.largest[k] = Max::of(found.largest[k], all.largest[k]);
      all.norm = Max::of(found.norm, all.norm);
    }
    WFSL_UNROLL
    for (T& value : all.largest) value = warp_reduce<Max>(value);
    all.norm = warp_reduce<Max>(all.norm);
    if (lane_id() == 0) surveys.episodes[episode] = all, surveys.scales[episode] = all.scale();
  });
}

template <class T, class Launcher, class Problem>
SurveyWorkspace<T> survey_balls(Launcher& launcher, const Problem& problem, bool with_norm) {
  const auto surveys = in_workspace<SurveyWorkspace<T>>(launcher, problem);
  launcher.run(survey_balls_kernel<T>, problem.episodes * surveys.parts, surveys.kThreads,
               bytes_of<BlockReducer>(), BallArrays{problem, problem.radii, problem.shots}, surveys,
               with_norm);
  launcher.run(join_surveys_kernel<T>, ceil_div(problem.episodes, kMostWarps), kMostThreads, 0,
               surveys, problem.episodes);
  return surveys;
}

}  // namespace
}  // namespace wfsl::cuda
