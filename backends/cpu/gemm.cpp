// Matrix products. Floats go to OpenBLAS, in single-threaded pieces on gnomon's own pool.
#include <cblas.h>

#include <climits>

#include "gnomon/backends/cpu/commands.h"
#include "gnomon/backends/cpu/cpu.h"
#include "gnomon/backends/cpu/pool.h"
#include "gnomon/types/strided.h"

namespace gnomon::cpu {
namespace {

[[maybe_unused]] const bool blas_is_serial = (scipy_openblas_set_num_threads(1), true);

struct Matrix {
  std::byte* data;
  int64_t rows, columns;
  int64_t down, across;  // Strides in elements.

  Matrix transposed() const { return {data, columns, rows, across, down}; }

  template <class T>
  T* at(int64_t row = 0, int64_t column = 0) const {
    return reinterpret_cast<T*>(data) + row * down + column * across;
  }

  template <class T>
  Matrix row_range(Range range) const {
    return {reinterpret_cast<std::byte*>(at<T>(range.start)), range.count, columns, down, across};
  }

  bool is_row_major() const {
    return (across == 1 || columns == 1) && (rows == 1 || (down >= columns && down <= INT_MAX));
  }
  bool suits_blas() const { return is_row_major() || transposed().is_row_major(); }
  CBLAS_TRANSPOSE order() const { return is_row_major() ? CblasNoTrans : CblasTrans; }

  // The stride of an axis of extent 1 is arbitrary, but BLAS checks it all the same.
  int leading() const {
    const Matrix m = is_row_major() ? *this : transposed();
    return static_cast<int>(m.rows == 1 ? m.columns : m.down);
  }
  int increment() const { return rows == 1 ? 1 : static_cast<int>(down); }
};

// The last two axes, without their address.
Matrix matrix_of(const Array& x) {
  const int last = x.rank() - 1;
  const int64_t item = item_size(x.dtype());
  return {nullptr, x.extent(last - 1), x.extent(last), x.stride(last - 1) / item,
          x.stride(last) / item};
}

template <class T>
struct Scales {
  T alpha = 1;
  std::optional<T> beta;
};

// For integers, and for what BLAS would refuse or skip.
template <class T>
void plain_product(const Matrix& a, const Matrix& b, const Matrix& c, Scales<T> scales) {
  constexpr int64_t band = 256;
  std::array<T, band> sums;
  for (int64_t first = 0; first < c.columns; first += band) {
    const int64_t count = std::min(band, c.columns - first);
    for (int64_t i = 0; i < c.rows; ++i) {
      std::fill_n(sums.begin(), count, T{});
      for (int64_t k = 0; k < a.columns; ++k) {
        const T factor = *a.at<T>(i, k);
        const T* row = b.at<T>(k, first);
        for (int64_t j = 0; j < count; ++j)
          sums[j] = plus(sums[j], times(factor, row[j * b.across]));
      }
      for (int64_t j = 0; j < count; ++j) {
        T& out = *c.at<T>(i, first + j);
        const T term = times(scales.alpha, sums[j]);
        out = scales.beta ? plus(times(*scales.beta, out), term) : term;
      }
    }
  }
}

template <class T, class Single, class Double>
auto for_type(Single single, Double wide) {
  if constexpr (std::is_same_v<T, float>) {
    return single;
  } else {
    return wide;
  }
}

// `c` is row-major, and has one row only if it has one column.
template <class T>
void blas_product(const Matrix& a, const Matrix& b, const Matrix& c, Scales<T> scales) {
  const auto m = static_cast<int>(c.rows);
  const auto n = static_cast<int>(c.columns);
  const auto k = static_cast<int>(a.columns);
  T beta = scales.beta.value_or(0);
  // With a scale of 0, BLAS would drop a NaN that it should keep, and gemv might keep a stale one.
  if (beta == 0 && (scales.beta || n == 1)) {
    for (int64_t i = 0; i < m; ++i) {
      for (int64_t j = 0; j < n; ++j) *c.at<T>(i, j) = scales.beta ? beta * *c.at<T>(i, j) : 0;
    }
    beta = 1;
  }
  if (n > 1) {
    for_type<T>(scipy_cblas_sgemm, scipy_cblas_dgemm)(
        CblasRowMajor, a.order(), b.order(), m, n, k, scales.alpha, a.at<T>(), a.leading(),
        b.at<T>(), b.leading(), beta, c.at<T>(), c.leading());
  } else if (m > 1) {
    const bool plain = a.is_row_major();
    for_type<T>(scipy_cblas_sgemv, scipy_cblas_dgemv)(
        CblasRowMajor, a.order(), plain ? m : k, plain ? k : m, scales.alpha, a.at<T>(),
        a.leading(), b.at<T>(), b.increment(), beta, c.at<T>(), c.increment());
  } else {
    const T sum = for_type<T>(scipy_cblas_sdot, scipy_cblas_ddot)(
        k, a.at<T>(), a.transposed().increment(), b.at<T>(), b.increment());
    *c.at<T>() = beta * *c.at<T>() + scales.alpha * sum;
  }
}

template <class T>
void multiply(const Matrix& a, const Matrix& b, const Matrix& c, Scales<T> scales) {
  if (c.rows == 0 || c.columns == 0) return;
  if constexpr (std::is_floating_point_v<T>) {
    if (scales.alpha != 0 && a.columns > 0 && std::max({c.rows, c.columns, a.columns}) <= INT_MAX) {
      if (c.is_row_major() && (c.rows > 1 || c.columns == 1)) return blas_product(a, b, c, scales);
      return blas_product(b.transposed(), a.transposed(), c.transposed(), scales);
    }
  }
  plain_product(a, b, c, scales);
}

template <class T>
class GemmCommand final : public Command {
 public:
  explicit GemmCommand(Product product)
      : p_(std::move(product)),
        a_(matrix_of(p_.a)),
        b_(matrix_of(p_.b)),
        c_(matrix_of(p_.c)),
        batch_(p_.c.shape().first(p_.c.rank() - 2)),
        count_(element_count(batch_)) {
    // Threads divide the longer side, so that only the smaller operand is packed by all of them.
    turned_ = c_.columns > c_.rows;
    parts_ = std::min(parts_for(cost() / 2, std::max(count_, std::max(c_.rows, c_.columns) / unit)),
                      thread_count());
  }

  double cost() const override {
    const auto [m, n, k] = std::array{double(c_.rows), double(c_.columns), double(a_.columns)};
    return static_cast<double>(count_) * sizeof(T) *
           (m * n * k / 160 + (m * k + k * n + m * n) / 40);
  }

  void run() noexcept override {
    Scales<T> scales;
    if (p_.alpha) scales.alpha = *p_.alpha.template data<T>();
    if (p_.beta) scales.beta = *p_.beta.template data<T>();
    parallel_for(parts_, [&](int part) {
      const bool by_batch = count_ >= parts_;
      const Range mine = by_batch ? piece(count_, parts_, part) : Range{0, count_};
      int64_t turn = -mine.start;
      const auto one = [&](int64_t a, int64_t b, int64_t c) {
        if (turn >= 0 && turn < mine.count)
          run_piece(a, b, c, scales, by_batch ? 1 : parts_, by_batch ? 0 : part);
        ++turn;
      };
      for_each_offset(batch_, one, p_.a.strides(), p_.b.strides(), p_.c.strides());
    });
  }

 private:
  static constexpr int64_t unit = 16;

  void run_piece(int64_t a_offset, int64_t b_offset, int64_t c_offset, Scales<T> scales, int parts,
                 int part) const {
    Matrix a = a_;
    Matrix b = b_;
    Matrix c = c_;
    a.data = p_.a.data() + a_offset;
    b.data = p_.b.data() + b_offset;
    c.data = p_.c.data() + c_offset;
    const Range range = piece(turned_ ? c.columns : c.rows, parts, part, unit);
    if (turned_) {
      multiply(a, b.transposed().row_range<T>(range).transposed(),
               c.transposed().row_range<T>(range).transposed(), scales);
    } else {
      multiply(a.row_range<T>(range), b, c.row_range<T>(range), scales);
    }
  }

  Product p_;
  Matrix a_, b_, c_;
  Dims batch_;
  int64_t count_;
  bool turned_;
  int parts_;
};

}  // namespace

void CpuDevice::gemm(Frame& f, const Product& product) const {
  if (product.c.size() == 0) return;
  const auto suitable = [&](const Array& x) {
    return x.size() == 0 || matrix_of(x).suits_blas() ? x : pack(f, x);
  };
  Product packed = product;
  packed.a = suitable(product.a);
  packed.b = suitable(product.b);
  packed.c = suitable(product.c);
  visit(product.c.dtype(), [&]<class T>(T) { f.record<GemmCommand<T>>(packed); });
  copy(f, packed.c, product.c);
}

}  // namespace gnomon::cpu
