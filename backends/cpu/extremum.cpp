// The first position of the greatest or least element of each line.
#include <limits>

#include "gnomon/backends/cpu/commands.h"
#include "gnomon/backends/cpu/cpu.h"
#include "gnomon/backends/cpu/lines.h"

namespace gnomon::cpu {
namespace {

constexpr int64_t band_bytes = 8192;  // A band's leaders and their places stay in the first cache.
constexpr int64_t least_cut = 512;    // A line is not cut into shorter pieces than this.

// Lanes note where their leader was in a signed integer as wide as T, so they count only this far.
template <class T>
using Place =
    std::conditional_t<sizeof(T) == 1, int8_t,
                       std::conditional_t<sizeof(T) == 2, int16_t,
                                          std::conditional_t<sizeof(T) == 4, int32_t, int64_t>>>;
template <class T>
constexpr int64_t max_steps = sizeof(T) == 1 ? 127 : 4096;

// Whether `value` takes the lead from an earlier `best`. The first NaN takes it for good.
template <bool Greatest, class T>
bool beats(T value, T best) {
  return !(Greatest ? value <= best : value >= best) && !is_nan(best);
}

template <bool Greatest, class T>
int64_t scan(Line<T> x, int64_t start, int64_t end, int64_t leader) {
  T best = x[leader];
  for (int64_t i = start; i < end; ++i) {
    if (!beats<Greatest>(x[i], best)) continue;
    best = x[i];
    leader = i;
  }
  return leader;
}

template <bool Greatest, class T, int Bytes>
struct Search {
  using Vector = typename Simd<T, Bytes>::Vector;
  using Places = typename Simd<Place<T>, Bytes>::Vector;
  static constexpr int64_t lanes = Simd<T, Bytes>::lanes;
  static constexpr int64_t group = 4 * lanes;

  // The first extremum of some groups of a contiguous line, or nothing if there may be a NaN.
  static std::optional<int64_t> narrow(const T* x, int64_t groups) {
    const Vector* next = reinterpret_cast<const Vector*>(x);
    Vector best = next[0];
    Places found{}, now{}, suspect{};
    for (int64_t i = 0; i < groups; ++i, next += 4, now += 1) {
      const Vector a = next[0], b = next[1], c = next[2], d = next[3];
      const Vector ab = Greatest ? (a > b ? a : b) : (a < b ? a : b);
      const Vector cd = Greatest ? (c > d ? c : d) : (c < d ? c : d);
      const Vector top = Greatest ? (ab > cd ? ab : cd) : (ab < cd ? ab : cd);
      found = (Greatest ? top > best : top < best) ? now : found;
      best = Greatest ? (top > best ? top : best) : (top < best ? top : best);
      if constexpr (is_real<T>) {
        const Vector total = (a + b) + (c + d);
        suspect |= total != total;  // NOLINT(misc-redundant-expression): the test for NaN.
      }
    }
    // Which lane wins is anyone's guess, so it is found without branches.
    T top = best[0];
    int64_t first = groups - 1;
    for (int64_t lane = 0; lane < lanes; ++lane) {
      if (suspect[lane] != 0) return {};
      top = Greatest ? std::max<T>(top, best[lane]) : std::min<T>(top, best[lane]);
    }
    const Places firsts = best == top ? found : now;
    for (int64_t lane = 0; lane < lanes; ++lane) first = std::min<int64_t>(first, firsts[lane]);
    return std::find(x + first * group, x + (first + 1) * group - 1, top) - x;
  }

  static int64_t along(Line<T> x) {
    int64_t leader = 0;
    int64_t done = 0;
    while (x.stride == sizeof(T) && x.length - done >= 2 * group) {
      const int64_t groups = std::min((x.length - done) / group, max_steps<T>);
      if (const auto rival = narrow(&x[done], groups)) {
        if (beats<Greatest>(x[done + *rival], x[leader])) leader = done + *rival;
      } else {
        leader = scan<Greatest>(x, done, done + groups * group, leader);
      }
      done += groups * group;
    }
    return scan<Greatest>(x, done, x.length, leader);
  }

  // Searches lines that start at adjacent addresses, a row of them at a time. There are at least
  // `lanes` of them, and where they do not fill the last vector it overlaps the one before.
  static void across(Line<T> first, Line<int64_t> out) {
    constexpr int64_t room = band_bytes / sizeof(T);
    alignas(Bytes) std::array<T, room> best;
    alignas(Bytes) std::array<Place<T>, room> found;
    const int64_t vectors = (out.length + lanes - 1) / lanes;
    const auto column = [&](int64_t k) { return std::min(k * lanes, out.length - lanes); };
    Vector* const leaders = reinterpret_cast<Vector*>(best.data());
    Places* const places = reinterpret_cast<Places*>(found.data());
    for (int64_t k = 0; k < vectors; ++k)
      leaders[k] = *reinterpret_cast<Vector*>(&first[0] + column(k));
    for (int64_t i = 0; i < out.length; ++i) out[i] = 0;
    for (int64_t done = 1; done < first.length; done += max_steps<T>) {
      std::fill_n(found.data(), vectors * lanes, Place<T>{0});
      Places now{};
      for (int64_t row = done; row < std::min(first.length, done + max_steps<T>); ++row) {
        now += 1;
        for (int64_t k = 0; k < vectors; ++k) {
          const Vector value = *reinterpret_cast<Vector*>(&first[row] + column(k));
          const Vector leader = leaders[k];
          Places wins = ~(Greatest ? value <= leader : value >= leader);
          if constexpr (is_real<T>) wins &= leader == leader;  // NOLINT(misc-redundant-expression)
          leaders[k] = wins ? value : leader;
          places[k] = wins ? now : places[k];
        }
      }
      for (int64_t i = 0; i < vectors * lanes; ++i) {
        if (found[i] > 0) out[column(i / lanes) + i % lanes] = done + found[i] - 1;
      }
    }
  }

  // `gap` is the bytes from one line to the next.
  static void band(Line<T> first, int64_t gap, Line<int64_t> out) {
    if (gap == sizeof(T) && out.length >= lanes) return across(first, out);
    for (int64_t i = 0; i < out.length; ++i, first.start += gap) out[i] = along(first);
  }
};

template <bool Greatest, class T>
[[gnu::flatten, gnu::target("avx2")]] void search_with_avx2(Line<T> first, int64_t gap,
                                                            Line<int64_t> out) {
  Search<Greatest, T, 32>::band(first, gap, out);
}

// Few lines are also cut along their length. Each cut has results of its own, which then compete.
template <bool Greatest, class T>
class ExtremumCommand final : public Command {
 public:
  ExtremumCommand(Frame& f, Array x, Array out)
      : x_(std::move(x)), out_(std::move(out)), lines_(x_, out_) {
    if (lines_.from_gap() == sizeof(T))
      unit_ = std::min<int64_t>(lines_.widest(), band_bytes / sizeof(T));
    parts_ = parts_for(cost(), lines_.count() / unit_);
    cuts_ = parts_for(cost() / parts_,
                      std::min<int64_t>(x_.shape().back() / least_cut, max_threads / parts_));
    if (cuts_ == 1) parts_ = parts_for(cost(), lines_.count() / std::min<int64_t>(unit_, 256));
    if (cuts_ > 1) candidates_ = f.scratch(DType::int64, {cuts_, out_.size()});
  }

  double cost() const override {
    return 0.02 * sizeof(T) * static_cast<double>(x_.size()) + 5 * static_cast<double>(out_.size());
  }

  void run() noexcept override {
    parallel_for(parts_ * cuts_, [this](int part) { search(part / cuts_, part % cuts_); });
    if (cuts_ == 1) return;
    lines_.for_each({0, lines_.count()}, [this](int64_t from, int64_t to) {
      const Line<T> x = line_at<T>(x_, from);
      const Line<int64_t> found{candidates_.data() + to, cuts_, candidates_.stride(0)};
      int64_t leader = found[0];
      for (int cut = 1; cut < cuts_; ++cut) {
        const int64_t rival = piece(x.length, cuts_, cut).start + found[cut];
        if (beats<Greatest>(x[rival], x[leader])) leader = rival;
      }
      at<int64_t>(out_.data(), to) = leader;
    });
  }

 private:
  void search(int part, int cut) const {
    const Range stretch = piece(x_.shape().back(), cuts_, cut);
    const int64_t stride = x_.strides().back();
    std::byte* const results =
        cuts_ == 1 ? out_.data() : candidates_.data() + cut * candidates_.stride(0);
    const auto searcher =
        isa() == Isa::baseline ? Search<Greatest, T, 16>::band : search_with_avx2<Greatest, T>;
    lines_.for_each_band(
        piece(lines_.count(), parts_, part), band_bytes / sizeof(T), [&](Band band) {
          searcher({x_.data() + band.from + stretch.start * stride, stretch.count, stride},
                   lines_.from_gap(), {results + band.to, band.width, lines_.to_gap()});
        });
  }

  Array x_, out_, candidates_;
  Lines lines_;
  int64_t unit_ = 1;
  int parts_ = 1;
  int cuts_ = 1;
};

}  // namespace

void CpuDevice::arg_extremum(Frame& f, Monoid which, const Array& x, const Array& out) const {
  GNOMON_ASSERT(out.is_dense());
  if (out.size() == 0) return;
  const auto add = [&]<class T>(T) {
    if (which == Monoid::max) return f.record<ExtremumCommand<true, T>>(f, x, out);
    f.record<ExtremumCommand<false, T>>(f, x, out);
  };
  if (item_size(x.dtype()) == 1) return visit_among<int8_t, uint8_t>(x.dtype(), add);
  visit_sortable(x.dtype(), add);
}

}  // namespace gnomon::cpu
