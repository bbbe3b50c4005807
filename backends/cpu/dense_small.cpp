// Small matrices, through Eigen. Its blocked LU, LLT and QR classes are slow to compile and gain
// nothing at these orders, so those three are spelt out in its row and column operations.
#include <Eigen/Eigenvalues>

#include "gnomon/backends/cpu/dense.h"

namespace gnomon::cpu::dense {
namespace {

using Eigen::Dynamic;
using Eigen::Index;
using Block = Eigen::Matrix<double, Dynamic, Dynamic, Eigen::ColMajor, small_order, small_order>;
using Column = Eigen::Matrix<double, Dynamic, 1, Eigen::ColMajor, small_order, 1>;

template <class T>
Block load(const Matrix<T>& a) {
  Block m(a.rows, a.columns);
  copy(a, row_major(m.data(), a.columns, a.rows).transposed());
  return m;
}

void eliminate(Block& m, const Swaps& swaps) {
  const Index n = m.rows();
  for (Index k = 0; k < n; ++k) {
    Index pivot = 0;
    m.col(k).tail(n - k).cwiseAbs().maxCoeff(&pivot);
    swaps(0, k) = static_cast<int32_t>(k + pivot);
    if (pivot > 0) m.row(k).swap(m.row(k + pivot));
    const Index rest = n - k - 1;
    if (const double value = m(k, k); value != 0) m.col(k).tail(rest) /= value;
    for (Index j = k + 1; j < n; ++j) m.col(j).tail(rest) -= double{m(k, j)} * m.col(k).tail(rest);
  }
}

bool take_square_root(Block& m) {
  const Index n = m.rows();
  for (Index k = 0; k < n; ++k) {
    for (Index j = 0; j < k; ++j) m.col(k).tail(n - k) -= double{m(k, j)} * m.col(j).tail(n - k);
    if (m(k, k) <= 0) return false;
    const double root = std::sqrt(m(k, k));
    m(k, k) = root;
    m.col(k).tail(n - k - 1) /= root;
  }
  return true;
}

// Applies the reflection that is stored below the diagonal in column k of `reflections`.
void reflect(const Block& reflections, Index k, double tau, Block& m, Index first_column) {
  const Index rest = m.rows() - k - 1;
  const auto tail = reflections.col(k).tail(rest);
  for (Index j = first_column; j < m.cols(); ++j) {
    const double amount = tau * (m(k, j) + tail.dot(m.col(j).tail(rest)));
    m(k, j) -= amount;
    m.col(j).tail(rest) -= amount * tail;
  }
}

}  // namespace

template <class T>
void Small<T>::lu(M a, M factors, const Swaps& swaps) {
  Block m = load(a);
  eliminate(m, swaps);
  fill(factors, m);
}

template <class T>
bool Small<T>::cholesky(M a, M lower) {
  Block m = load(a);
  if (!take_square_root(m)) return false;
  fill(lower, [&](Index i, Index j) { return i >= j ? m(i, j) : 0; });
  return true;
}

template <class T>
void Small<T>::qr(M a, M r, M q) {
  Block m = load(a);
  Column taus(std::min(a.rows, a.columns));
  for (Index k = 0; k < taus.size(); ++k) {
    double diagonal = 0;
    m.col(k).tail(a.rows - k).makeHouseholderInPlace(taus[k], diagonal);
    m(k, k) = diagonal;
    reflect(m, k, taus[k], m, k + 1);
  }
  fill(r, [&](Index i, Index j) { return i <= j ? m(i, j) : 0; });
  if (!q.data) return;
  Block product = Block::Identity(q.rows, q.columns);
  for (Index k = taus.size() - 1; k >= 0; --k) reflect(m, k, taus[k], product, k);
  fill(q, product);
}

template <class T>
bool Small<T>::eigh(M a, M values, M vectors) {
  const Eigen::SelfAdjointEigenSolver<Block> solver(
      load(a), vectors.data ? Eigen::ComputeEigenvectors : Eigen::EigenvaluesOnly);
  if (solver.info() != Eigen::Success) return false;
  fill(values.transposed(), solver.eigenvalues());
  if (vectors.data) fill(vectors, solver.eigenvectors());
  return true;
}

template struct Small<float>;
template struct Small<double>;

}  // namespace gnomon::cpu::dense
