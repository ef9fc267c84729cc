// The second kernel of the sound bound, with a block for each tile of queries.
//
// A rival's factor needs the moments of the query's own class first. When the classes fit one tile,
// a single pass gives everything, and each query is read once. Otherwise the own classes are found,
// and take a few passes of their own, before the rivals'.
#pragma once

#include "cuda/bound_tile.cuh"

namespace wfsl::cuda {
namespace {

template <class T>
struct OwnClass {
  Moments<T> moments;
  T quadratic, tie;
  int index;
};

template <class T>
struct BoundMemory {
  BlockReducer reduce;
  PairTile<T> tile;  // Its columns are the class slots.
  int* classes;      // [columns]
  OwnClass<T>* own;  // [rows]

  WFSL_INLINE BoundMemory(Arena& arena, TileShape shape)
      : reduce(arena),
        tile(arena, shape, kSlotRows),
        classes(arena.take<int>(shape.columns())),
        own(arena.take<OwnClass<T>>(shape.rows())) {}
};

template <class T>
WFSL_DEVICE Verdict survey_episode(const ClassRecord<T>* records, Index classes,
                                   const BlockReducer& reduce, T& scale) {
  T found[2] = {};
  for (Index i = thread_id(); i < classes; i += thread_count()) {
    found[0] = greater(records[i].extent, found[0]);
    found[1] = greater(T(int(records[i].verdict)), found[1]);
  }
  reduce.all<Max>(found);
  scale = unit_scale(found[0]);
  return Verdict(int(found[1]));
}

template <class T>
class BoundTask {
 public:
  WFSL_DEVICE BoundTask(const BoundProblem<T>& problem, const ClassWorkspace<T>& workspace,
                        const BoundMemory<T>& memory, const QueryTask& queries, T scale)
      : problem_(problem),
        memory_(memory),
        tile_(memory.tile),
        queries_(queries),
        projector_(problem, workspace, queries, tile_.shape, tile_.staged, memory.classes, scale),
        scale_(scale) {}

  WFSL_DEVICE void run(Verdict verdict, const KeptSums<T>& kept) {
    const int slots = tile_.shape.columns();
    const Index last = problem_.classes() - 1;
    const bool one_tile = last < slots;
    const bool in_range = choose_own_classes(one_tile);
    const Index own_passes = one_tile ? 0 : ceil_div(queries_.embeds.rows, slots);
    T query_square = 0;
    for (Index pass = 0; pass <= own_passes + last / slots; ++pass) {
      const bool of_rivals = pass >= own_passes;
      const Index first = (of_rivals ? pass - own_passes : pass) * slots;
      __syncthreads();
      if (thread_id() < slots) {  // Spare slots repeat the last class.
        const Index place = first + thread_id();
        memory_.classes[thread_id()] =
            of_rivals ? int(lesser(place, last))
                      : memory_.own[lesser(place, queries_.embeds.rows - 1)].index;
      }
      PairSums<T> sums[kThreadRows];
      const bool keeps = kept.projections && of_rivals && first + own_slot() <= last;
      projector_.project(sums, query_square, keeps ? &kept : nullptr);
      for_each_pair([&](int r, int row) {
        const Index query = queries_.slot + row - kept.first_slot;
        if (keeps) kept.squares[query * (last + 1) + first + own_slot()] = sums[r].square.total;
      });
      if (one_tile && !problem_.targets.given()) choose_nearest(sums);
      if (one_tile || !of_rivals) keep_own_moments(sums, first, one_tile, query_square);
      if (of_rivals) outlast_rivals(sums, first, int(lesser<Index>(slots, last + 1 - first)));
    }
    if (queries_.has_query()) {
      const bool valid = in_range && is_finite_query(queries_.embeds, thread_id(), query_square);
      problem_.out[queries_.slot + thread_id()] = final_bound<T>(product_, verdict, valid);
      if (!kept.projections) return;
      const Index query = queries_.slot + thread_id() - kept.first_slot;
      kept.query_squares[query] = query_square;
      kept.own_classes[query] = memory_.own[thread_id()].index;
    }
  }

 private:
  // Calls visit(r, row) for each of this thread's rows that holds a query.
  template <class Visit>
  WFSL_DEVICE void for_each_pair(Visit visit) const {
    WFSL_UNROLL
    for (int r = 0; r < kThreadRows; ++r) {
      const int row = tile_.shape.row(r);
      if (tile_.shape.is_worker() && row < queries_.embeds.rows) visit(r, row);
    }
  }

  WFSL_DEVICE int own_slot() const { return tile_.shape.column(0); }

  // Returns whether this thread's target is a class.
  WFSL_DEVICE bool choose_own_classes(bool one_tile) const {
    Nearest<T> own;
    if (problem_.targets.given()) {
      const Matrix targets = problem_.targets[queries_.episode];
      if (queries_.has_query()) own.index = targets.integer(queries_.first + thread_id());
    } else if (!one_tile) {
      const ClassSweep<T, 1> sweep(tile_, queries_.embeds, problem_.protos[queries_.episode],
                                   scale_, false);
      sweep.run(1, [&](int, Index first, int count) {
        if (queries_.has_query()) own.consider(tile_, first, count);
      });
    }
    const bool in_range = own.index >= 0 && own.index < problem_.classes();
    __syncthreads();
    if (queries_.has_query()) memory_.own[thread_id()].index = in_range ? int(own.index) : 0;
    return in_range;
  }

  WFSL_DEVICE void choose_nearest(const PairSums<T> (&sums)[kThreadRows]) const {
    for_each_pair([&](int r, int row) { tile_.at(row, own_slot()) = sums[r].to_proto; });
    __syncthreads();
    if (queries_.has_query()) {
      Nearest<T> own;
      own.consider(tile_, 0, int(problem_.classes()));
      memory_.own[thread_id()].index = int(own.index);
    }
    __syncthreads();
  }

  // In a pass over own classes, slot s holds that of query first + s.
  WFSL_DEVICE void keep_own_moments(const PairSums<T> (&sums)[kThreadRows], Index first,
                                    bool one_tile, T query_square) const {
    for_each_pair([&](int r, int row) {
      OwnClass<T>& own = memory_.own[row];
      if (own_slot() != (one_tile ? own.index : row - first)) return;
      const ClassSpread<T> spread = projector_.spread(own.index);
      own.moments = moments(sums[r].square.total, sums[r].projections.total(), spread);
      own.quadratic = spread.quadratic;
    });
    if (queries_.has_query()) memory_.own[thread_id()].tie = tie_level(query_square);
    __syncthreads();
  }

  WFSL_DEVICE void outlast_rivals(const PairSums<T> (&sums)[kThreadRows], Index first, int count) {
    const ClassSpread<T> spread = projector_.spread(memory_.classes[own_slot()]);
    for_each_pair([&](int r, int row) {
      const OwnClass<T>& own = memory_.own[row];
      const Moments<T> rival = moments(sums[r].square.total, sums[r].projections.total(), spread);
      const T chance = rival_bound(rival, own.moments, own.quadratic, own.tie).chance();
      tile_.at(row, own_slot()) = first + own_slot() == own.index ? 0 : chance;
    });
    __syncthreads();
    for (int c = 0; queries_.has_query() && c < count; ++c) {
      product_ *= 1 - double{tile_.at(thread_id(), c)};
    }
  }

  const BoundProblem<T>& problem_;
  const BoundMemory<T>& memory_;
  const PairTile<T>& tile_;
  const QueryTask& queries_;
  Projector<T> projector_;
  T scale_;
  double product_ = 1;
};

template <class T>
WFSL_SIZED_KERNEL(true)
bound_kernel(WFSL_ARGUMENT BoundProblem<T> problem, WFSL_ARGUMENT ClassWorkspace<T> workspace,
             TileShape shape, Index first_task, Index tasks, WFSL_ARGUMENT KeptSums<T> kept) {
  Arena arena = shared_arena();
  const BoundMemory<T> memory(arena, shape);
  WFSL_FOR_EACH_TASK (task, tasks) {
    const QueryTask queries(problem, shape.rows(), first_task + task);
    T scale;
    const Verdict verdict = survey_episode(workspace.records + queries.episode * problem.classes(),
                                           problem.classes(), memory.reduce, scale);
    BoundTask<T>(problem, workspace, memory, queries, scale).run(verdict, kept);
  }
}

inline TileShape bound_tile(const Queries& problem) {
  return fit_tile(problem.queries(), problem.classes(), 1, kMostClassSlots);
}

template <class T, class Launcher>
void bound_tasks(Launcher& launcher, const BoundProblem<T>& problem,
                 const ClassWorkspace<T>& workspace, Index first, Index count,
                 const KeptSums<T>& kept) {
  const TileShape shape = bound_tile(problem);
  launcher.run(bound_kernel<T>, count, shape.threads(), bytes_of<BoundMemory<T>>(shape), problem,
               workspace, shape, first, count, kept);
}

template <class Launcher, class T>
void launch(Launcher& launcher, const BoundProblem<T>& problem) {
  bound_tasks<T>(launcher, problem, measure_classes<T>(launcher, problem), 0,
                 QueryTask::count(problem, bound_tile(problem).rows()), {});
}

}  // namespace
}  // namespace wfsl::cuda
