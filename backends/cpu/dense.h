// Work on one dense matrix of floats or doubles. Anything here may throw std::bad_alloc.
#pragma once

#include <algorithm>
#include <climits>
#include <cstdint>

namespace gnomon::cpu::dense {

// A view. One without data stands for a result that is not wanted.
template <class T>
struct Matrix {
  T* data = nullptr;
  int64_t rows = 0, columns = 0;
  int64_t down = 0, across = 0;  // Strides in elements.

  T& operator()(int64_t row, int64_t column) const { return data[row * down + column * across]; }
  Matrix transposed() const { return {data, columns, rows, across, down}; }
  Matrix row_range(int64_t start, int64_t count) const {
    return {data + start * down, count, columns, down, across};
  }
  Matrix column_range(int64_t start, int64_t count) const {
    return {data + start * across, rows, count, down, across};
  }
  bool is_row_major() const { return across == 1 && down >= columns && down <= INT_MAX; }
};

template <class T>
Matrix<T> row_major(T* data, int64_t rows, int64_t columns) {
  return {data, rows, columns, columns, 1};
}

// In bands of columns, so that a transposed source stays in cache.
template <class From, class To>
void copy(const Matrix<From>& from, const Matrix<To>& to) {
  const int64_t band = from.across == 1 && to.across == 1 ? to.columns : 16;
  for (int64_t first = 0; first < to.columns; first += band) {
    const int64_t last = std::min(first + band, to.columns);
    for (int64_t i = 0; i < to.rows; ++i) {
      for (int64_t j = first; j < last; ++j) to(i, j) = static_cast<To>(from(i, j));
    }
  }
}

// Sets each element to `value(row, column)`.
template <class T, class Value>
void fill(const Matrix<T>& to, const Value& value) {
  for (int64_t i = 0; i < to.rows; ++i) {
    for (int64_t j = 0; j < to.columns; ++j) to(i, j) = static_cast<T>(value(i, j));
  }
}

// Step k of an LU factorisation exchanges row k with row swaps(0, k).
using Swaps = Matrix<int32_t>;

// Small and Large take inputs of any strides, which are not empty, and give row-major results. LU
// factors are column-major. Those that return false have met an indefinite matrix, or have failed
// to converge. The inputs of qr, eigh and svd must be finite.

// Through Eigen, on the stack and in double precision.
inline constexpr int small_order = 16;

template <class T>
struct Small {
  using M = const Matrix<T>&;
  static void lu(M a, M factors, const Swaps& swaps);
  static bool cholesky(M a, M lower);
  static void qr(M a, M r, M q);  // The squares of the elements must be in the range of a double.
  static bool eigh(M a, M values, M vectors);
};

// Through LAPACK and BLAS.
template <class T>
struct Large {
  using M = const Matrix<T>&;
  static void lu(M a, M factors, const Swaps& swaps);
  static bool cholesky(M a, M lower);
  static void qr(M a, M r, M q);
  static bool eigh(M a, M values, M vectors);
  static bool svd(M a, M values, M u, M vh);

  // Here each `a` is row-major or column-major, and the other operands are row-major.
  static void substitute(M a, M x, bool lower, bool unit_diagonal);  // x = inv(a) x
  static void multiply(T alpha, M a, M b, T beta, M c);              // c = alpha a b + beta c
};

}  // namespace gnomon::cpu::dense
