// Large matrices, and every SVD, through the LAPACK and BLAS of OpenBLAS.
#include <cblas.h>
#include <lapacke.h>

#include <new>
#include <utility>
#include <vector>

#include "gnomon/backends/cpu/dense.h"

// The single-precision or double-precision form of a routine, as T requires.
#define GNOMON_ROUTINE(library, name)  \
  std::get<std::is_same_v<T, double>>( \
      std::pair{&scipy_##library##_s##name, &scipy_##library##_d##name})

namespace gnomon::cpu::dense {
namespace {

constexpr int by_columns = LAPACK_COL_MAJOR;

// The caller has checked that every extent fits.
int narrow(int64_t extent) { return static_cast<int>(extent); }

bool succeeded(int info) {
  if (info == LAPACK_WORK_MEMORY_ERROR) throw std::bad_alloc();
  return info == 0;
}

template <class T>
CBLAS_TRANSPOSE order_of(const Matrix<T>& a) {
  return a.is_row_major() ? CblasNoTrans : CblasTrans;
}

template <class T>
int leading(const Matrix<T>& a) {
  return narrow(a.is_row_major() ? a.down : a.across);
}

template <class T>
void substitute_at_once(const Matrix<T>& a, const Matrix<T>& x, bool lower, bool unit_diagonal) {
  const CBLAS_UPLO stored = lower == a.is_row_major() ? CblasLower : CblasUpper;
  const CBLAS_DIAG diagonal = unit_diagonal ? CblasUnit : CblasNonUnit;
  if (x.columns == 1) {
    GNOMON_ROUTINE(cblas, trsv)(CblasRowMajor, stored, order_of(a), diagonal, narrow(a.rows),
                                a.data, leading(a), x.data, narrow(x.down));
  } else {
    GNOMON_ROUTINE(cblas, trsm)(CblasRowMajor, CblasLeft, stored, order_of(a), diagonal,
                                narrow(x.rows), narrow(x.columns), 1, a.data, leading(a), x.data,
                                narrow(x.down));
  }
}

}  // namespace

template <class T>
void Large<T>::lu(M a, M factors, const Swaps& swaps) {
  const int n = narrow(a.rows);
  copy(a, factors);
  GNOMON_ROUTINE(LAPACKE, getrf_work)(by_columns, n, n, factors.data, n, swaps.data);
  // The clamp keeps a search among NaNs, whose result BLAS leaves open, from pointing outside.
  for (int k = 0; k < n; ++k) swaps(0, k) = std::clamp(swaps(0, k) - 1, k, n - 1);
}

// A row-major lower triangle is a column-major upper one.
template <class T>
bool Large<T>::cholesky(M a, M lower) {
  const int n = narrow(a.rows);
  copy(a, lower);
  for (int i = 0; i + 1 < n; ++i) std::fill_n(&lower(i, i + 1), n - i - 1, T{0});
  return GNOMON_ROUTINE(LAPACKE, potrf_work)(by_columns, 'U', n, lower.data, n) == 0;
}

template <class T>
void Large<T>::qr(M a, M r, M q) {
  const int m = narrow(a.rows);
  const int k = narrow(std::min(a.rows, a.columns));
  const int64_t width = std::max(a.columns, q.columns);
  std::vector<T> memory(m * width);
  std::vector<T> taus(k);
  const Matrix<T> work = row_major(memory.data(), width, m).transposed();
  copy(a, work.column_range(0, a.columns));
  succeeded(
      GNOMON_ROUTINE(LAPACKE, geqrf)(by_columns, m, narrow(a.columns), work.data, m, taus.data()));
  fill(r, [&](int64_t i, int64_t j) { return i <= j ? work(i, j) : 0; });
  if (!q.data) return;
  succeeded(GNOMON_ROUTINE(LAPACKE, orgqr)(by_columns, m, narrow(q.columns), k, work.data, m,
                                           taus.data()));
  copy(work, q);
}

template <class T>
bool Large<T>::eigh(M a, M values, M vectors) {
  const int n = narrow(a.rows);
  std::vector<T> memory(a.rows * a.rows);
  const Matrix<T> work = row_major(memory.data(), n, n).transposed();
  copy(a, work);
  const char job = vectors.data ? 'V' : 'N';
  const int info =
      GNOMON_ROUTINE(LAPACKE, syevd)(by_columns, job, 'L', n, work.data, n, values.data);
  copy(work, vectors);
  return succeeded(info);
}

template <class T>
bool Large<T>::svd(M a, M values, M u, M vh) {
  std::vector<T> memory(a.rows * a.columns + u.rows * u.columns + vh.rows * vh.columns + 1);
  T* next = memory.data();
  const auto column_major_like = [&](M model) {
    T* start = std::exchange(next, next + model.rows * model.columns);
    return row_major(start, model.columns, model.rows).transposed();
  };
  const Matrix<T> work = column_major_like(a);
  const Matrix<T> left = column_major_like(u);
  const Matrix<T> right = column_major_like(vh);
  copy(a, work);
  const int m = narrow(a.rows);
  const bool full = u.columns == a.rows && vh.rows == a.columns;
  const char job = !u.data ? 'N' : full ? 'A' : 'S';
  const int info = GNOMON_ROUTINE(LAPACKE, gesdd)(by_columns, job, m, narrow(a.columns), work.data,
                                                  m, values.data, left.data, m, right.data,
                                                  std::max(narrow(vh.rows), 1));
  copy(left, u);
  copy(right, vh);
  return succeeded(info);
}

template <class T>
void Large<T>::substitute(M a, M x, bool lower, bool unit_diagonal) {
  substitute_at_once(a, x, lower, unit_diagonal);
}

template <class T>
void Large<T>::multiply(T alpha, M a, M b, T beta, M c) {
  GNOMON_ROUTINE(cblas, gemm)(CblasRowMajor, order_of(a), CblasNoTrans, narrow(c.rows),
                              narrow(c.columns), narrow(a.columns), alpha, a.data, leading(a),
                              b.data, narrow(b.down), beta, c.data, narrow(c.down));
}

template struct Large<float>;
template struct Large<double>;

}  // namespace gnomon::cpu::dense
