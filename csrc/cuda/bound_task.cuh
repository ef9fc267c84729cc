// What one block of the sound bound does with a tile of queries.
//
// A rival's factor needs the moments of the query's own class first. When the classes fit one tile,
// a single pass gives both, and each query is read once. Otherwise one launch measures the own
// classes, and another shares the rivals among several blocks.
#pragma once

#include "cuda/bound_tile.cuh"

namespace wfsl::cuda {
namespace {

enum class Stage { kBoth, kOwn, kRivals };

template <class T>
struct OwnClass {
  Moments<T> moments;
  T quadratic, tie;
  int index;
};

// What passes between launches, for the queries of all episodes. Null where it is not needed.
template <class T>
struct QueryWorkspace {
  int* nearest;      // [queries]
  OwnClass<T>* own;  // [queries]
  double* products;  // [queries, shares]
  int shares;        // The blocks that one tile's rivals are dealt to.
};

template <class T>
struct QueryRow {
  OwnClass<T> own;
  T square;        // |x|^2
  double product;  // Over the rivals so far.
};

// In registers, a task's state would leave too few for the projections. So would more than one
// address that follows the tile's shape, so what has a fixed size comes first.
template <class T>
struct BoundMemory {
  BlockReducer reduce;
  QueryTask* queries;
  Verdict* verdict;
  int* share;    // Which of the blocks that share the rivals this is.
  int* classes;  // The class in each slot.
  QueryRow<T>* rows;
  TileMemory<T> tile;  // Its columns are the class slots.

  WFSL_INLINE BoundMemory(Arena& arena, TileShape shape)
      : reduce(arena),
        queries(arena.take<QueryTask>(1)),
        verdict(arena.take<Verdict>(1)),
        share(arena.take<int>(1)),
        classes(arena.take<int>(kMostClassSlots)),
        rows(arena.take<QueryRow<T>>(shape.rows())),
        tile(arena, shape, shape.rows() + kSlotRows * shape.columns()) {}
};

// The arguments of one launch, beside the problem.
template <class T>
struct BoundLaunch {
  ClassWorkspace<T> classes;
  QueryWorkspace<T> queries;
  KeptSums<T> kept;
  TileShape shape;
  Stage stage;
  Index first_task, tasks;  // Tiles of queries.

  WFSL_INLINE int shares() const { return stage == Stage::kRivals ? queries.shares : 1; }
};

template <bool Fused, class T>
class BoundTask {
 public:
  WFSL_DEVICE BoundTask(const BoundProblem<T>& problem, const BoundLaunch<T>& launch,
                        const BoundMemory<T>& memory, T scale)
      : problem_(problem),
        launch_(launch),
        shape_(launch.shape),
        memory_(memory),
        tile_(memory.tile),
        queries_(*memory.queries),
        projector_(problem, launch.classes, queries_, shape_, tile_.staged, memory.classes, scale) {
  }

  WFSL_DEVICE void run() const {
    const KeptSums<T>& kept = launch_.kept;
    const unsigned slots = shape_.columns(), last = unsigned(problem_.classes() - 1);
    if (!Fused && queries_.has_query()) read_own_class();
    if (queries_.has_query()) mine().product = 1;
    for (unsigned first = share() * slots; first <= last; first += launch_.shares() * slots) {
      __syncthreads();
      if (thread_id() < shape_.columns()) {  // Spare slots repeat the last class.
        memory_.classes[thread_id()] =
            is(Stage::kOwn)
                ? memory_.rows[lesser<Index>(thread_id(), queries_.embeds.rows - 1)].own.index
                : int(lesser<Index>(first + thread_id(), last));
      }
      PairSums<T> sums[kBoundRows];
      projector_.project(sums, &memory_.rows[thread_id()].square, kept);
      if (kept.projections) keep_squares(sums);
      if (Fused) choose_nearest(sums);
      if (!is(Stage::kRivals)) keep_own_moments(sums);
      if (is(Stage::kOwn)) break;
      outlast_rivals(sums, first, int(lesser<Index>(slots, last + 1 - first)));
      if (Fused) break;
    }
    if (queries_.has_query()) write();
  }

 private:
  WFSL_DEVICE bool is(Stage stage) const { return (Fused ? Stage::kBoth : launch_.stage) == stage; }
  WFSL_DEVICE int share() const { return Fused ? 0 : *memory_.share; }
  WFSL_DEVICE QueryRow<T>& mine() const { return memory_.rows[fresh_thread_id()]; }
  WFSL_DEVICE Index slot() const { return queries_.slot + fresh_thread_id(); }

  // Calls visit(r, row) for each of this thread's rows that holds a query.
  template <class Visit>
  WFSL_DEVICE void for_each_pair(Visit visit) const {
    const int top = shape_.fresh_first_row();
    WFSL_UNROLL
    for (int r = 0; r < kBoundRows; ++r) {
      const int row = top + r * shape_.row_threads;
      if (shape_.is_worker() && row < queries_.embeds.rows) visit(r, row);
    }
  }

  WFSL_DEVICE int own_slot() const { return shape_.column(0); }

  // This thread's own class, or -1 if its target is no class.
  WFSL_DEVICE int given_class() const {
    if (!problem_.targets.given()) return launch_.queries.nearest[slot()];
    const Index target = problem_.targets[queries_.episode].integer(queries_.first + thread_id());
    return target >= 0 && target < problem_.classes() ? int(target) : -1;
  }

  WFSL_DEVICE void read_own_class() const {
    if (is(Stage::kRivals)) {
      mine().own = launch_.queries.own[slot()];
    } else {
      mine().own.index = greater(given_class(), 0);
    }
  }

  // A spare slot writes the last class's values again, here and in the projector.
  WFSL_DEVICE void keep_squares(const PairSums<T> (&sums)[kBoundRows]) const {
    const KeptSums<T>& kept = launch_.kept;
    for_each_pair([&](int r, int row) {
      const Index query = queries_.slot + row - kept.first_slot;
      kept.squares[query * problem_.classes() + memory_.classes[own_slot()]] = sums[r].square.total;
    });
  }

  WFSL_DEVICE void choose_nearest(const PairSums<T> (&sums)[kBoundRows]) const {
    for_each_pair([&](int r, int row) { tile_.at(row, own_slot()) = sums[r].to_proto; });
    __syncthreads();
    if (queries_.has_query()) {
      mine().own.index = int(nearest_of<1>(tile_.own_row(), problem_.classes()).index);
    }
    __syncthreads();
  }

  // In the launch for own classes, slot s holds that of query s.
  WFSL_DEVICE void keep_own_moments(const PairSums<T> (&sums)[kBoundRows]) const {
    for_each_pair([&](int r, int row) {
      OwnClass<T>& own = memory_.rows[row].own;
      if (own_slot() != (is(Stage::kOwn) ? row : own.index)) return;
      const ClassSpread<T> spread = projector_.spread(own.index);
      own.moments = moments(sums[r].square.total, sums[r].projections.total(), spread);
      own.quadratic = spread.quadratic;
    });
    if (queries_.has_query()) mine().own.tie = tie_level(mine().square);
    __syncthreads();
  }

  WFSL_DEVICE void outlast_rivals(const PairSums<T> (&sums)[kBoundRows], Index first,
                                  int count) const {
    const ClassSpread<T> spread = projector_.spread(memory_.classes[own_slot()]);
    for_each_pair([&](int r, int row) {
      const OwnClass<T>& own = memory_.rows[row].own;
      const Moments<T> rival = moments(sums[r].square.total, sums[r].projections.total(), spread);
      const T chance = rival_bound(rival, own.moments, own.quadratic, own.tie).chance();
      tile_.at(row, own_slot()) = first + own_slot() == own.index ? 0 : chance;
    });
    __syncthreads();
    if (!queries_.has_query()) return;
    double product = mine().product;
    for (int c = 0; c < count; ++c) product *= 1 - double{tile_.at(thread_id(), c)};
    mine().product = product;
  }

  WFSL_DEVICE void write() const {
    if (is(Stage::kOwn)) {
      launch_.queries.own[slot()] = mine().own;
      return;
    }
    const T query_square = mine().square;
    const double product = mine().product;
    const bool valid = (Fused || given_class() >= 0) &&
                       is_finite_query(queries_.embeds, thread_id(), query_square);
    if (is(Stage::kBoth)) {
      problem_.out[slot()] = final_bound<T>(product, *memory_.verdict, valid);
    } else {
      launch_.queries.products[slot() * launch_.shares() + share()] =
          final_bound<double>(product, *memory_.verdict, valid);
    }
    const KeptSums<T>& kept = launch_.kept;
    if (!kept.projections || share() > 0) return;
    kept.query_squares[slot() - kept.first_slot] = query_square;
    kept.own_classes[slot() - kept.first_slot] = mine().own.index;
  }

  const BoundProblem<T>& problem_;
  const BoundLaunch<T>& launch_;
  const TileShape& shape_;
  const BoundMemory<T>& memory_;
  const TileMemory<T>& tile_;
  const QueryTask& queries_;
  Projector<Fused, T> projector_;
};

}  // namespace
}  // namespace wfsl::cuda
