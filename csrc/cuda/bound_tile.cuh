// Projects a tile of queries on the offsets of a tile of classes.
//
// A thread takes kThreadRows queries and one class. Projections go from registers into running
// sums, so no queries x points array exists in any memory.
#pragma once

#include "cuda/bound_classes.cuh"

namespace wfsl::cuda {
namespace {

constexpr int kMostClassSlots = 24;

// The rows staged for each class slot. Offsets follow.
enum SlotRow { kHighRow, kLowRow, kProtoRow, kOffsetRow, kSlotRows = kOffsetRow + kPointChunk };

// What a thread learns of one query and its class.
template <class T>
struct PairSums {
  CompensatedSum<T> square;  // |a|^2
  T to_proto{};              // The squared distance to the prototype, as `distances` has it.
  ProjectionTotals<T> projections;
};

// What `stability` keeps of the queries from `first_slot` on. Null for the bound alone.
template <class T>
struct KeptSums {
  Index first_slot;
  T* projections;    // [queries, M] s
  T* squares;        // [queries, N] |a|^2
  T* query_squares;  // [queries]
  int* own_classes;  // [queries]
};

template <class T>
class Projector {
  static_assert(kChunk<T> <= kSumRun);

 public:
  // `classes` has the class in each slot of the tile.
  WFSL_DEVICE Projector(const BoundProblem<T>& problem, const ClassWorkspace<T>& workspace,
                        const QueryTask& queries, TileShape shape, Pack<T>* staged,
                        const int* classes, T scale)
      : problem_(problem),
        workspace_(workspace),
        queries_(queries),
        shape_(shape),
        rows_(staged),
        slots_(staged + shape.rows() * kPitch),
        classes_(classes),
        scale_(scale) {}

  WFSL_DEVICE ClassSpread<T> spread(Index i) const { return record(i).spread_at(scale_); }

  // Starts and ends with a barrier. `query_square` gets |x|^2 of this thread's own row. `kept`, if
  // not null, gets the projections.
  WFSL_DEVICE void project(PairSums<T> (&sums)[kThreadRows], T& query_square,
                           const KeptSums<T>* kept) const {
    __syncthreads();
    Index most_points = 0;
    for (int slot = 0; slot < shape_.columns(); ++slot) {
      most_points = greater(problem_.support.count(classes_[slot]), most_points);
    }
    query_square = 0;
    for (Index first = 0; first < most_points; first += kPointChunk) {
      T dots[kThreadRows][kPointChunk] = {};
      for (Index d = 0; d < problem_.width(); d += kChunk<T>) {
        stage<T>(ScaledRows<T>{queries_.embeds, scale_}, shape_.rows(), d, rows_);
        stage_classes(first, d);
        __syncthreads();
        if (first == 0 && queries_.has_query()) {
          query_square += staged_square<T>(rows_ + thread_id() * kPitch);
        }
        if (shape_.is_worker() && first == 0) add_chunk<true>(dots, sums);
        if (shape_.is_worker() && first != 0) add_chunk<false>(dots, sums);
        __syncthreads();
      }
      if (shape_.is_worker()) add_projections(first, dots, sums);
      if (shape_.is_worker() && kept) keep_projections(first, dots, *kept);
    }
  }

 private:
  WFSL_DEVICE const ClassRecord<T>& record(Index i) const {
    return workspace_.records[queries_.episode * problem_.classes() + i];
  }

  WFSL_DEVICE T square_ratio(Index i) const {
    const T ratio = scale_ / record(i).scale;
    return ratio * ratio;
  }

  WFSL_DEVICE Pack<T>& slot_pack(int row, int slot, int pack) const {
    return slots_[(row * shape_.columns() + slot) * kPitch + pack];
  }

  WFSL_DEVICE void stage_classes(Index first, Index chunk) const {
    const Matrix points = problem_.support.points[queries_.episode];
    const Matrix protos = problem_.protos[queries_.episode];
    const int pack = thread_id() % kChunkPacks, step = thread_count() / kChunkPacks;
    const Index d = chunk + pack * kPack<T>;
    for (int slot = thread_id() / kChunkPacks; slot < shape_.columns(); slot += step) {
      const Index i = classes_[slot];
      const CenteredClass<T> own{
          problem_.support.members(points, i),
          workspace_.shifts + (queries_.episode * protos.rows + i) * protos.width};
      const MeanPack<T> mean = own.mean(d);
      const Pack<T> proto = load_pack<T>(protos, i, d), high = mean.rounded();
      Pack<T> offsets[kPointChunk];
      own.offsets(mean, first, d, scale_, offsets);
      slot_pack(kHighRow, slot, pack) = scaled(high, scale_);
      slot_pack(kLowRow, slot, pack) = mean.offset(high, -scale_);
      slot_pack(kProtoRow, slot, pack) = scaled(proto, scale_);
      WFSL_UNROLL
      for (int p = 0; p < kPointChunk; ++p) slot_pack(kOffsetRow + p, slot, pack) = offsets[p];
    }
  }

  // Takes rows from Top on. In float64 all of them at once would spill registers.
  template <bool WithSquares, int Top = 0>
  WFSL_DEVICE void add_chunk(T (&dots)[kThreadRows][kPointChunk],
                             PairSums<T> (&sums)[kThreadRows]) const {
    constexpr int R = sizeof(T) == 8 ? kThreadRows / 2 : kThreadRows;
    const int slot = shape_.column(0);
    T squares[R] = {}, to_proto[R] = {}, run[R][kPointChunk] = {};
    for (int pack = 0; pack < kChunkPacks; ++pack) {
      const Pack<T> high = slot_pack(kHighRow, slot, pack), low = slot_pack(kLowRow, slot, pack);
      const Pack<T> proto = slot_pack(kProtoRow, slot, pack);
      Pack<T> a[R];
      WFSL_UNROLL
      for (int r = 0; r < R; ++r) {
        const Pack<T> x = rows_[shape_.row(Top + r) * kPitch + pack];
        a[r] = make_pack<T>([&](int k) { return (x.at[k] - high.at[k]) - low.at[k]; });
        WFSL_UNROLL
        for (int k = 0; k < kPack<T>; ++k) {
          if (!WithSquares) continue;
          squares[r] += a[r].at[k] * a[r].at[k];
          to_proto[r] = SquaredDifference::add(to_proto[r], x.at[k], proto.at[k]);
        }
      }
      WFSL_UNROLL
      for (int p = 0; p < kPointChunk; ++p) {
        const Pack<T> offset = slot_pack(kOffsetRow + p, slot, pack);
        WFSL_UNROLL
        for (int i = 0; i < R * kPack<T>; ++i) {
          const int r = i % R, k = i / R;
          run[r][p] += a[r].at[k] * offset.at[k];
        }
      }
    }
    WFSL_UNROLL
    for (int r = 0; r < R; ++r) {
      WFSL_UNROLL
      for (int p = 0; p < kPointChunk; ++p) dots[Top + r][p] += run[r][p];
      if constexpr (WithSquares) {
        sums[Top + r].square.add(squares[r]);
        sums[Top + r].to_proto += to_proto[r];
      }
    }
    if constexpr (Top + R < kThreadRows) add_chunk<WithSquares, Top + R>(dots, sums);
  }

  WFSL_DEVICE void add_projections(Index first, const T (&dots)[kThreadRows][kPointChunk],
                                   PairSums<T> (&sums)[kThreadRows]) const {
    const Support& support = problem_.support;
    const Index i = classes_[shape_.column(0)], points = support.count(i);
    const T* excess = workspace_.excess + queries_.episode * support.total + support.start(i);
    const T factor = square_ratio(i) * record(i).spread.per_shot;
    Projections<T> few[kThreadRows];
    WFSL_UNROLL
    for (int p = 0; p < kPointChunk; ++p) {
      if (first + p >= points) continue;
      const T of_point = excess[first + p] * factor;
      WFSL_UNROLL
      for (int r = 0; r < kThreadRows; ++r) few[r].add(dots[r][p], of_point);
    }
    WFSL_UNROLL
    for (int r = 0; r < kThreadRows; ++r) sums[r].projections.add(few[r]);
  }

  WFSL_DEVICE void keep_projections(Index first, const T (&dots)[kThreadRows][kPointChunk],
                                    const KeptSums<T>& kept) const {
    const Support& support = problem_.support;
    const Index i = classes_[shape_.column(0)], points = support.count(i);
    T* out =
        kept.projections + (queries_.slot - kept.first_slot) * support.total + support.start(i);
    WFSL_UNROLL
    for (int n = 0; n < kThreadRows * kPointChunk; ++n) {
      const int r = n / kPointChunk, p = n % kPointChunk;
      if (shape_.row(r) >= queries_.embeds.rows || first + p >= points) continue;
      out[shape_.row(r) * support.total + first + p] = dots[r][p];
    }
  }

  const BoundProblem<T>& problem_;
  const ClassWorkspace<T>& workspace_;
  const QueryTask& queries_;
  TileShape shape_;
  Pack<T>*rows_, *slots_;
  const int* classes_;
  T scale_;
};

}  // namespace
}  // namespace wfsl::cuda
