// Projects a tile of queries on the offsets of a tile of classes.
//
// A thread takes kBoundRows queries and one class. Projections go from registers into running
// sums, so no queries x points array exists in any memory.
#pragma once

#include "cuda/bound_classes.cuh"

namespace wfsl::cuda {
namespace {

// With three queries a thread needs at most 128 registers, and with 20 classes two stages fit.
constexpr int kBoundRows = 3, kMostClassSlots = 20;

// The rows staged for each class slot. Offsets follow. They arrive as the class's first point, its
// mean's shift, the prototype and the points, and are changed in place.
enum SlotRow { kHighRow, kLowRow, kProtoRow, kOffsetRow, kSlotRows = kOffsetRow + kPointChunk };

// What a thread learns of one query and its class.
template <class T>
struct PairSums {
  CompensatedSum<T> square;  // |a|^2
  T to_proto{};              // The squared distance to the prototype, as `distances` has it.
  ProjectionTotals<T> projections;
};

// What `stability` and the gradient keep of the queries from `first_slot` on. Null for the bound
// alone.
template <class T>
struct KeptSums {
  Index first_slot;
  T* projections;    // [queries, M] s
  T* squares;        // [queries, N] |a|^2
  T* query_squares;  // [queries]
  int* own_classes;  // [queries]

  static KeptSums take(Arena& arena, const BoundProblem<T>& problem, Index queries) {
    return {0, arena.take<T>(queries * problem.support.total),
            arena.take<T>(queries * problem.classes()), arena.take<T>(queries),
            arena.take<int>(queries)};
  }
};

// Fused promises that no class has more than kPointChunk points, and also measures the prototypes.
template <bool Fused, class T>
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
        protos_(problem.protos[queries.episode]),
        staged_(staged),
        classes_(classes),
        scale_(scale) {}

  WFSL_DEVICE ClassSpread<T> spread(Index i) const { return record(i).spread_at(scale_); }

  // Starts and ends with a barrier. `query_square` gets |x|^2 of this thread's own row, and `kept`
  // the projections, if it has room for them.
  WFSL_DEVICE void project(PairSums<T> (&sums)[kBoundRows], T* query_square,
                           const KeptSums<T>& kept) const {
    __syncthreads();
    unsigned most_points = Fused;
    for (int slot = 0; !Fused && slot < shape_.columns(); ++slot) {
      most_points = greater(unsigned(problem_.support.count(classes_[slot])), most_points);
    }
    const ScaledRows<T> rows{queries_.embeds, scale_};
    if (queries_.has_query()) *query_square = 0;
    for (unsigned first = 0; first < most_points; first += kPointChunk) {
      T dots[kBoundRows][kPointChunk] = {};
      for_each_chunk<T>(
          problem_.width(), staged_, shape_.rows() + kSlotRows * shape_.columns(),
          [&](Index d, Pack<T>* stage) { rows.start(d, stage), start_classes(first, d, stage); },
          [&](Pack<T>* stage) { rows.finish(stage), finish_classes(stage); },
          [&](Index, Pack<T>* stage) {
            if (first == 0 && queries_.has_query()) {
              *query_square += staged_square<T>(stage + thread_id() * kPitch);
            }
            if (shape_.is_worker()) add_chunk(stage, first == 0, dots, sums);
          });
      if (shape_.is_worker()) add_projections(first, dots, sums);
      if (shape_.is_worker() && kept.projections) keep_projections(first, dots, kept);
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

  // A slot's rows lie this far apart.
  WFSL_DEVICE int slot_pitch() const { return shape_.columns() * kPitch; }

  WFSL_DEVICE Pack<T>* slot_rows(Pack<T>* stage, int slot, int pack) const {
    return stage + (shape_.rows() + slot) * kPitch + pack;
  }

  // The block has a thread for each pack of each slot. An offset past a class's last point is left
  // as it is, and its projection is never used.
  WFSL_DEVICE void start_classes(Index first, Index chunk, Pack<T>* stage) const {
    if (staging_row() >= shape_.columns()) return;
    const Index i = classes_[staging_row()], d = chunk + staging_pack() * kPack<T>;
    const Matrix points = problem_.support.members(queries_.episode, i);
    const T* shifts = workspace_.shifts + (queries_.episode * protos_.rows + i) * protos_.width;
    Pack<T>* to = slot_rows(stage, staging_row(), staging_pack());
    const int pitch = slot_pitch();
    start_packs<1, T>(points, 0, 1, d, to + kHighRow * pitch, 0);
    start_packs<1, T>(dense_rows(shifts, 1, protos_.width), 0, 1, d, to + kLowRow * pitch, 0);
    if (Fused) start_packs<1, T>(protos_, i, 1, d, to + kProtoRow * pitch, 0);
    start_packs<kPointChunk, T>(points, first, 1, d, to + kOffsetRow * pitch, pitch);
  }

  WFSL_DEVICE void finish_classes(Pack<T>* stage) const {
    if (staging_row() >= shape_.columns()) return;
    Pack<T>* first = slot_rows(stage, staging_row(), staging_pack());
    const auto row = [&](int which) -> Pack<T>& { return first[which * slot_pitch()]; };
    const MeanPack<T> mean{row(kHighRow), row(kLowRow)};
    row(kHighRow) = scaled(mean.rounded(), scale_);
    row(kLowRow) = mean.offset(mean.rounded(), -scale_);
    if (Fused) row(kProtoRow) = scaled(row(kProtoRow), scale_);
    WFSL_UNROLL
    for (int p = kOffsetRow; p < kSlotRows; ++p) row(p) = mean.offset(row(p), scale_);
  }

  WFSL_DEVICE void add_chunk(Pack<T>* stage, bool with_squares, T (&dots)[kBoundRows][kPointChunk],
                             PairSums<T> (&sums)[kBoundRows]) const {
    constexpr int R = kBoundRows;
    T squares[R] = {}, to_proto[R] = {}, run[R][kPointChunk] = {};
    WFSL_KEEP_ROLLED
    for (int pack = 0; pack < kChunkPacks; ++pack) {
      const Pack<T>* of_class = slot_rows(stage, shape_.column(0), pack);
      const auto row = [&](int which) { return of_class[which * slot_pitch()]; };
      const Pack<T> high = row(kHighRow), low = row(kLowRow);
      const Pack<T> proto = Fused ? row(kProtoRow) : Pack<T>{};
      Pack<T> a[R];
      WFSL_UNROLL
      for (int r = 0; r < R; ++r) {
        const Pack<T> x = stage[shape_.row(r) * kPitch + pack];
        a[r] = make_pack<T>([&](int k) { return (x.at[k] - high.at[k]) - low.at[k]; });
        WFSL_UNROLL
        for (int k = 0; k < kPack<T>; ++k) {
          squares[r] += a[r].at[k] * a[r].at[k];
          if (Fused) to_proto[r] = SquaredDifference::add(to_proto[r], x.at[k], proto.at[k]);
        }
      }
      WFSL_UNROLL
      for (int p = 0; p < kPointChunk; ++p) {
        const Pack<T> offset = row(kOffsetRow + p);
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
      for (int p = 0; p < kPointChunk; ++p) dots[r][p] += run[r][p];
      if (with_squares) sums[r].square.add(squares[r]);
      if (Fused) sums[r].to_proto += to_proto[r];
    }
  }

  WFSL_DEVICE void add_projections(Index first, const T (&dots)[kBoundRows][kPointChunk],
                                   PairSums<T> (&sums)[kBoundRows]) const {
    const Support& support = problem_.support;
    const Index i = classes_[shape_.column(0)], points = support.count(i);
    const T* excess = workspace_.excess + queries_.episode * support.total + support.start(i);
    const T factor = square_ratio(i) * record(i).spread.per_shot;
    Projections<T> few[kBoundRows];
    WFSL_UNROLL
    for (int p = 0; p < kPointChunk; ++p) {
      if (first + p >= points) continue;
      const T of_point = excess[first + p] * factor;
      WFSL_UNROLL
      for (int r = 0; r < kBoundRows; ++r) few[r].add(dots[r][p], of_point);
    }
    WFSL_UNROLL
    for (int r = 0; r < kBoundRows; ++r) sums[r].projections.add(few[r]);
  }

  WFSL_DEVICE void keep_projections(Index first, const T (&dots)[kBoundRows][kPointChunk],
                                    const KeptSums<T>& kept) const {
    const Support& support = problem_.support;
    const Index i = classes_[shape_.column(0)], points = support.count(i);
    T* out =
        kept.projections + (queries_.slot - kept.first_slot) * support.total + support.start(i);
    const int top = shape_.fresh_first_row();
    WFSL_UNROLL
    for (int n = 0; n < kBoundRows * kPointChunk; ++n) {
      const int r = n / kPointChunk, p = n % kPointChunk, row = top + r * shape_.row_threads;
      if (row >= queries_.embeds.rows || first + p >= points) continue;
      out[row * support.total + first + p] = dots[r][p];
    }
  }

  const BoundProblem<T>& problem_;
  const ClassWorkspace<T>& workspace_;
  const QueryTask& queries_;
  TileShape shape_;
  Matrix protos_;
  Pack<T>* staged_;
  const int* classes_;
  T scale_;
};

}  // namespace
}  // namespace wfsl::cuda
