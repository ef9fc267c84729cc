// Borrowed, strided views of the caller's arrays. All strides are in bytes.
#pragma once

#include "core/dtype.h"

namespace wfsl {

constexpr int kMaxEpisodeDims = 8;

// A mean is taken over differences from the class's first point, in plain sums of at most this
// many. A larger class is averaged again, about that mean: its first point can be a far outlier.
constexpr Index kMeanBlock = 16;

// The rows of one episode, or of one class. A vector is a matrix of width 1.
struct Matrix {
  const char* data;  // Null for an optional argument that was left out.
  DType dtype;
  Index rows, width;
  Index row_stride, column_stride;
  const Index* picks;  // When set, row r is row picks[r] of the data.

  WFSL_INLINE const char* row(Index r) const { return data + (picks ? picks[r] : r) * row_stride; }

  template <class T>
  WFSL_INLINE T value(Index r, Index column = 0) const {
    return read_as<T>(row(r) + column * column_stride, dtype);
  }

  WFSL_INLINE Index integer(Index r) const { return *reinterpret_cast<const Index*>(row(r)); }

  WFSL_INLINE Matrix slice(Index first, Index count) const {
    Matrix part = *this;
    part.rows = count;
    if (picks) {
      part.picks += first;
    } else {
      part.data += first * row_stride;
    }
    return part;
  }
};

// A matrix for each episode. A broadcast dimension has stride 0.
struct Batch {
  Matrix first;
  int dims;
  Index sizes[kMaxEpisodeDims], strides[kMaxEpisodeDims];  // Innermost first.

  WFSL_INLINE bool given() const { return first.data != nullptr; }

  WFSL_INLINE Matrix operator[](Index episode) const {
    Matrix matrix = first;
    if (!given()) return matrix;
    WFSL_KEEP_ROLLED
    for (int d = 0; d + 1 < dims; ++d) {
      matrix.data += episode % sizes[d] * strides[d];
      episode /= sizes[d];
    }
    if (dims > 0) matrix.data += episode * strides[dims - 1];
    return matrix;
  }
};

// Labelled points: [..., N, K, D], or [..., M, D] with the rows of each class listed in `order`.
// Rows that it does not list take no part.
struct Support {
  Batch points;  // The first class, or with `order` all M rows.
  Index classes;
  Index class_stride;
  Index total;          // The points of all classes.
  const Index* order;   // [total], or null.
  const Index* starts;  // [N + 1] positions in `order`.

  WFSL_INLINE Index width() const { return points.first.width; }

  // How many points the classes before `i` have.
  WFSL_INLINE Index start(Index i) const { return order ? starts[i] : i * points.first.rows; }
  WFSL_INLINE Index count(Index i) const { return start(i + 1) - start(i); }

  WFSL_INLINE Matrix members(Index episode, Index i) const { return members(points[episode], i); }

  // `matrix` is one episode of `points`.
  WFSL_INLINE Matrix members(Matrix matrix, Index i) const {
    matrix.rows = count(i);
    if (order) {
      matrix.picks = order + starts[i];
    } else {
      matrix.data += i * class_stride;
    }
    return matrix;
  }

  // One row: point p, counted through the classes in their order.
  WFSL_INLINE Matrix point(Matrix matrix, Index p) const {
    const Index size = matrix.rows;
    matrix.data += order ? order[p] * matrix.row_stride
                         : p / size * class_stride + p % size * matrix.row_stride;
    matrix.rows = 1;
    return matrix;
  }
};

// Any rows, as the points of one class.
WFSL_INLINE Support as_one_class(const Batch& rows) {
  return {rows, 1, 0, rows.first.rows, nullptr, nullptr};
}

}  // namespace wfsl
