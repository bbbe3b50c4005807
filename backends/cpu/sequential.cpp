// Work that goes along an axis in order.
#include <numeric>

#include "gnomon/backends/cpu/commands.h"
#include "gnomon/types/strided.h"

namespace gnomon::cpu {
namespace {

Dims rows_of(const Array& x) { return x.shape().first(x.rank() - 1); }

template <class T, class Beats>
int64_t position_of_best(std::byte* row, int64_t length, int64_t stride, Beats beats) {
  int64_t position = 0;
  T best = at<T>(row, 0);
  for (int64_t i = 0; i < length; ++i) {
    const T value = at<T>(row, i * stride);
    if (value != value) return i;  // NOLINT(misc-redundant-expression): the test for NaN.
    if (beats(value, best)) {
      best = value;
      position = i;
    }
  }
  return position;
}

}  // namespace

void CpuDevice::iota(Frame& f, const Array& out) const {
  record(f, out.size(),
         [out] { std::iota(out.data<int64_t>(), out.data<int64_t>() + out.size(), int64_t{0}); });
}

void CpuDevice::arg_extremum(Frame& f, Monoid which, const Array& x, const Array& out) const {
  record(f, x.size(), [which, x, out] {
    visit(x.dtype(), [&]<class T>(T) {
      const int64_t length = x.shape().back();
      const int64_t stride = x.strides().back();
      const auto search = [&](int64_t from, int64_t to) {
        at<int64_t>(out.data(), to) =
            which == Monoid::max
                ? position_of_best<T>(x.data() + from, length, stride, std::greater{})
                : position_of_best<T>(x.data() + from, length, stride, std::less{});
      };
      for_each_offset(rows_of(x), search, x.strides(), out.strides());
    });
  });
}

void CpuDevice::recurrence(Frame& f, const Array& a, const Array& b, const Array& out) const {
  record(f, 2 * out.size(), [a, b, out] {
    visit(out.dtype(), [&]<class T>(T) {
      const auto row = [&](int64_t in_a, int64_t in_b, int64_t in_out) {
        T value{};
        for (int64_t i = 0; i < out.shape().back(); ++i) {
          const T term = at<T>(b.data(), in_b + i * b.strides().back());
          value = i == 0 ? term
                         : plus(times(at<T>(a.data(), in_a + i * a.strides().back()), value), term);
          at<T>(out.data(), in_out + i * out.strides().back()) = value;
        }
      };
      for_each_offset(rows_of(out), row, a.strides(), b.strides(), out.strides());
    });
  });
}

}  // namespace gnomon::cpu
