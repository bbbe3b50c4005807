// Work that goes along an axis in order. Threads share out the lines and never cut one, so each
// result is rounded as a plain loop would round it.
#include <cstdlib>
#include <numeric>

#include "gnomon/backends/cpu/commands.h"
#include "gnomon/backends/cpu/lines.h"
#include "gnomon/types/strided.h"

namespace gnomon::cpu {
namespace {

constexpr int64_t least_band = 256;  // Threads that shared narrower bands would share cache lines.
constexpr int64_t widest_band = 4096;  // The row before is then still in cache.

template <class T, class Combine>
void accumulate_line(Line<T> x, Line<T> out, Combine combine) {
  T total = out[0] = x[0];
  for (int64_t i = 1; i < x.length; ++i) out[i] = total = combine(total, x[i]);
}

// One step of all the lines in a band, which are the elements of `x` and `out`.
template <class T, class Combine>
void accumulate_across(Line<T> before, Line<T> x, Line<T> out, Combine combine) {
  using Vector = typename Simd<T, 16>::Vector;
  constexpr int64_t lanes = Simd<T, 16>::lanes;
  int64_t i = 0;
  if (x.stride == sizeof(T) && out.stride == sizeof(T)) {
    for (; i + lanes <= x.length; i += lanes) {
      const Vector total = *reinterpret_cast<Vector*>(&before[i]);
      const Vector next = *reinterpret_cast<Vector*>(&x[i]);
      *reinterpret_cast<Vector*>(&out[i]) = combine(total, next);
    }
  }
  for (; i < x.length; ++i) out[i] = combine(before[i], x[i]);
}

template <class T, class Combine>
void accumulate_band(const Array& x, const Array& out, const Lines& lines, Band band,
                     Combine combine) {
  Line<T> from{x.data() + band.from, band.width, lines.from_gap()};
  Line<T> to{out.data() + band.to, band.width, lines.to_gap()};
  for (int64_t i = 0; i < band.width; ++i) to[i] = from[i];
  for (int64_t step = 1; step < x.shape().back(); ++step) {
    const Line<T> before = to;
    from.start += x.strides().back();
    to.start += out.strides().back();
    accumulate_across(before, from, to, combine);
  }
}

// Where neighbouring lines are closer in memory than the elements of one, they advance together.
template <class T, class Combine>
void record_prefix(Frame& f, const Array& x, const Array& out, Combine combine) {
  const Lines lines(x, out);
  const bool sweeps =
      lines.widest() >= 4 && std::abs(lines.to_gap()) < std::abs(out.strides().back());
  const int64_t unit = sweeps ? std::min(least_band, lines.widest()) : 1;
  const int parts = parts_for(static_cast<double>(x.size()), lines.count() / unit);
  record(f, x.size(), [=] {
    parallel_for(parts, [&](int part) {
      const Range mine = piece(lines.count(), parts, part, sweeps ? 16 : 1);
      if (sweeps) {
        lines.for_each_band(mine, widest_band,
                            [&](Band band) { accumulate_band<T>(x, out, lines, band, combine); });
        return;
      }
      lines.for_each(mine, [&](int64_t from, int64_t to) {
        accumulate_line(line_at<T>(x, from), line_at<T>(out, to), combine);
      });
    });
  });
}

}  // namespace

void CpuDevice::iota(Frame& f, const Array& out) const {
  record(f, out.size(),
         [out] { std::iota(out.data<int64_t>(), out.data<int64_t>() + out.size(), int64_t{0}); });
}

void CpuDevice::prefix(Frame& f, Monoid monoid, const Array& x, const Array& out) const {
  if (x.size() == 0) return;
  // Unsigned arithmetic wraps, and gives the same bits.
  const DType dtype = x.dtype() == DType::int64 ? DType::uint64 : x.dtype();
  visit_among<uint64_t, float, double>(dtype, [&]<class T>(T) {
    if (monoid == Monoid::add)
      return record_prefix<T>(f, x, out, [](auto a, auto b) { return a + b; });
    record_prefix<T>(f, x, out, [](auto a, auto b) { return a * b; });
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
      for_each_offset(out.shape().first(out.rank() - 1), row, a.strides(), b.strides(),
                      out.strides());
    });
  });
}

}  // namespace gnomon::cpu
