// Shares the points of a large class among many threads, in pieces.
//
// Only the device knows the size of a labelled class. So the points of an episode, in class order,
// are marked every kPiecePoints, and a large class is cut into as many pieces as it holds marks.
#pragma once

#include "cuda/means.cuh"
#include "cuda/team.cuh"

namespace wfsl::cuda {
namespace {

constexpr Index kPiecePoints = 256;

WFSL_INLINE bool is_large(Index points) { return points > kPiecePoints; }

inline bool may_have_large_class(const Support& support) {
  return is_large(support.order ? support.total - (support.classes - 1) : support.count(0));
}

WFSL_INLINE Index marks_before(Index position) { return ceil_div(position, kPiecePoints); }

// What one mark stands for. `slot` counts the marks of all episodes.
struct Piece {
  Index class_slot;         // Its class's place among those of all episodes.
  Index first_slot, count;  // The class's pieces.
  Matrix members;           // All the class's points.

  WFSL_DEVICE Piece(const Support& support, Index slot) {
    const Index marks = marks_before(support.total), episode = slot / marks;
    Index low = 0;
    for (Index high = support.classes; high - low > 1;) {
      const Index middle = (low + high) / 2;
      (support.start(middle) <= slot % marks * kPiecePoints ? low : high) = middle;
    }
    class_slot = episode * support.classes + low;
    first_slot = episode * marks + marks_before(support.start(low));
    count = episode * marks + marks_before(support.start(low + 1)) - first_slot;
    members = support.members(episode, low);
  }

  WFSL_DEVICE bool exists() const { return is_large(members.rows); }

  // The first point of the class's piece number `step`.
  WFSL_DEVICE Index start(Index step) const { return members.rows * step / count; }
  WFSL_DEVICE Index size(Index step) const { return start(step + 1) - start(step); }
};

template <class T>
struct PieceMeans {
  Index slots;
  T* terms;   // [slots, D] What each piece adds to its class's mean.
  T* shifts;  // [slots, D] At a class's first piece, its rough mean less its first point.

  PieceMeans(Arena& arena, const PrototypesProblem<T>& problem)
      : slots(problem.episodes * marks_before(problem.support.total)),
        terms(arena.take<T>(slots * problem.support.width())),
        shifts(arena.take<T>(slots * problem.support.width())) {}

  // The first round averages about the class's first point, and the second about that mean.
  WFSL_DEVICE Pack<T> anchor(const Piece& piece, Index d, bool is_second) const {
    const Pack<T> point = load_pack<T>(piece.members, 0, d);
    if (!is_second) return point;
    const Matrix rough = dense_rows(shifts, slots, piece.members.width);
    return MeanPack<T>{point, load_pack<T>(rough, piece.first_slot, d)}.rounded();
  }

  // Calls visit(slot, piece, d), with a thread for each pack of each piece.
  template <class Visit>
  WFSL_DEVICE void for_each_pack(const Support& support, Visit visit) const {
    const Index packs = ceil_div(support.width(), kPack<T>);
    thread_for_each(slots * packs, [&](Index item) {
      const Piece piece(support, item / packs);
      if (piece.exists()) visit(item / packs, piece, item % packs * kPack<T>);
    });
  }
};

template <class T>
WFSL_KERNEL average_pieces_kernel(WFSL_ARGUMENT PrototypesProblem<T> problem, PieceMeans<T> means,
                                  bool is_second) {
  means.for_each_pack(problem.support, [&](Index slot, const Piece& piece, Index d) {
    const Index step = slot - piece.first_slot;
    const Matrix points = piece.members.slice(piece.start(step), piece.size(step));
    T extent = 0;
    const Pack<T> shift =
        average_about<T>(means.anchor(piece, d, is_second), 0, points, d, extent).shift;
    store_pack(means.terms + slot * points.width, d, points.width,
               scaled(shift, T(double(points.rows * piece.count) / double(piece.members.rows))));
  });
}

// The terms are weighted so that their plain mean is the class's shift.
template <class T>
WFSL_KERNEL join_pieces_kernel(WFSL_ARGUMENT PrototypesProblem<T> problem, PieceMeans<T> means,
                               bool is_second) {
  const Index width = problem.support.width();
  means.for_each_pack(problem.support, [&](Index slot, const Piece& piece, Index d) {
    if (slot != piece.first_slot) return;
    const Matrix terms = dense_rows(means.terms + slot * width, piece.count, width);
    T extent = 0;
    const Pack<T> shift = average_about<T>({}, 0, terms, d, extent).shift;
    if (!is_second) return store_pack(means.shifts + slot * width, d, width, shift);
    const MeanPack<T> mean{means.anchor(piece, d, true), shift};
    store_pack(problem.centers + piece.class_slot * width, d, width, mean.rounded());
  });
}

// Writes the centers of the large classes.
template <class T, class Launcher>
PieceMeans<T> average_large_classes(Launcher& launcher, const PrototypesProblem<T>& problem) {
  const auto means = in_workspace<PieceMeans<T>>(launcher, problem);
  const int threads = 2 * kWarp;  // Each thread has much to do, so they spread over more blocks.
  const Index blocks = ceil_div(means.slots * ceil_div(problem.support.width(), kPack<T>), threads);
  for (const bool is_second : {false, true}) {
    launcher.run(average_pieces_kernel<T>, blocks, threads, 0, problem, means, is_second);
    launcher.run(join_pieces_kernel<T>, blocks, threads, 0, problem, means, is_second);
  }
  return means;
}

}  // namespace
}  // namespace wfsl::cuda
