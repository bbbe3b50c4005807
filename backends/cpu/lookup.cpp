// Gather and scatter. Indices are checked and turned into offsets before anything is written.
#include <cstring>
#include <utility>

#include "gnomon/backends/cpu/commands.h"
#include "gnomon/backends/cpu/pool.h"
#include "gnomon/types/strided.h"

namespace gnomon::cpu {
namespace {

enum class Direction : uint8_t { gather, set, add };

// Each index selects some runs of evenly spaced elements in `x`: usually one run, or one element.
struct Runs {
  std::vector<int64_t> starts;
  int64_t length;
  int64_t stride;
};

Runs runs_after(const Array& x, int indexed) {
  if (x.rank() == indexed) return {{0}, 1, 0};
  const Array rest = x.view(x.shape().from(indexed), x.strides().from(indexed));
  if (const auto flat = rest.reshaped({rest.size()})) return {{0}, flat->size(), flat->stride(0)};
  Runs runs{{}, rest.shape().back(), rest.strides().back()};
  for_each_offset(
      rest.shape().first(rest.rank() - 1), [&](int64_t at) { runs.starts.push_back(at); },
      rest.strides());
  return runs;
}

template <class Index>
[[noreturn, gnu::noinline]] void refuse(Index index, int64_t extent, const std::string& label) {
  throw IndexError("index ", +index, " is out of bounds for ", label,
                   ", whose indexed axis has extent ", extent);
}

// Adds one axis's part to the offsets, or starts them with it.
template <class Index, bool Starts>
void locate(const Array& indices, int64_t extent, int64_t stride, const std::string& label,
            int64_t* next) {
  const int64_t count = indices.shape().back();
  const int64_t step = indices.strides().back();
  const auto row = [=, &indices, &label, &next](int64_t first) {
    std::byte* const start = indices.data() + first;
    int64_t* const offsets = std::exchange(next, next + count);
    for (int64_t i = 0; i < count; ++i) {
      const Index index = at<Index>(start, i * step);
      auto position = static_cast<uint64_t>(index);  // NOLINT(bugprone-signed-char-misuse)
      if (position >= static_cast<uint64_t>(extent)) [[unlikely]] {
        if (std::cmp_greater_equal(index, 0) || std::cmp_less(index, -extent))
          refuse(index, extent, label);
        position += extent;
      }
      offsets[i] = (Starts ? 0 : offsets[i]) + static_cast<int64_t>(position) * stride;
    }
  };
  for_each_offset(indices.shape().first(indices.rank() - 1), row, indices.strides());
}

class LookupCommand final : public Command {
 public:
  // `other` holds the selected elements, in the order of the indices.
  LookupCommand(const Device& device, Frame& f, Direction direction, Array x, Lookup lookup,
                const Array& other)
      : direction_(direction),
        x_(std::move(x)),
        lookup_(std::move(lookup)),
        offsets_(f.scratch(DType::int64, {lookup_.indices[0].size()})),
        runs_(runs_after(x_, static_cast<int>(lookup_.indices.size()))),
        other_(
            device.reshape(f, other, {offsets_.size(), std::ssize(runs_.starts), runs_.length})) {
    for (Array& indices : lookup_.indices)
      indices = indices.reshaped(offsets_.shape()).value_or(indices);
  }

  double cost() const override {
    return static_cast<double>(offsets_.size()) + 0.2 * static_cast<double>(other_.size());
  }

  void prepare() override {
    for (int axis = 0; axis < std::ssize(lookup_.indices); ++axis) {
      visit(lookup_.indices[axis].dtype(), [&]<class Index>(Index) {
        if constexpr (std::is_integral_v<Index> && !std::is_same_v<Index, bool>) {
          (axis == 0 ? locate<Index, true> : locate<Index, false>)(lookup_.indices[axis],
                                                                   x_.extent(axis), x_.stride(axis),
                                                                   lookup_.label,
                                                                   offsets_.data<int64_t>());
        }
      });
    }
  }

  void run() noexcept override {
    visit(x_.dtype(), [&]<class T>(T) {
      const Range all{0, offsets_.size()};
      if (direction_ == Direction::set) return walk<T>(all, [](T& to, T from) { to = from; });
      if (direction_ == Direction::add)
        return walk<T>(all, [](T& to, T from) { to = plus(to, from); });
      const int parts = parts_for(cost(), all.count);
      parallel_for(parts, [&](int part) {
        walk<T>(piece(all.count, parts, part), [](T from, T& to) { to = from; });
      });
    });
  }

 private:
  // Calls `pair` with each selected element of `x`, and its partner.
  template <class T, class Pair>
  void walk(Range range, Pair pair) const {
    const int64_t* const offsets = offsets_.data<int64_t>() + range.start;
    const int64_t step = other_.stride(0);
    const int64_t stride = other_.stride(2);
    const int64_t length = runs_.length;
    const int64_t x_stride = runs_.stride;
    for (int64_t r = 0; r < std::ssize(runs_.starts); ++r) {
      std::byte* const x = x_.data() + runs_.starts[r];
      std::byte* const other = other_.data() + range.start * step + r * other_.stride(1);
      if (length == 1) {
        for (int64_t i = 0; i < range.count; ++i)
          pair(at<T>(x, offsets[i]), at<T>(other, i * step));
      } else if (x_stride == sizeof(T) && stride == sizeof(T)) {
        for (int64_t i = 0; i < range.count; ++i) {
          T* const mine = &at<T>(x, offsets[i]);
          T* const theirs = &at<T>(other, i * step);
          for (int64_t j = 0; j < length; ++j) pair(mine[j], theirs[j]);
        }
      } else {
        for (int64_t i = 0; i < range.count; ++i) {
          for (int64_t j = 0; j < length; ++j)
            pair(at<T>(x, offsets[i] + j * x_stride), at<T>(other, i * step + j * stride));
        }
      }
    }
  }

  Direction direction_;
  Array x_;
  Lookup lookup_;
  Array offsets_;
  Runs runs_;
  Array other_;
};

}  // namespace

void CpuDevice::gather(Frame& f, const Array& x, const Lookup& lookup, const Array& out) const {
  GNOMON_ASSERT(out.is_dense());
  f.record<LookupCommand>(*this, f, Direction::gather, x, lookup, out);
}

void CpuDevice::scatter(Frame& f, Write write, const Array& x, const Lookup& lookup,
                        const Array& values) const {
  f.record<LookupCommand>(*this, f, write == Write::set ? Direction::set : Direction::add, x,
                          lookup, values);
}

}  // namespace gnomon::cpu
