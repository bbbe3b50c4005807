// Finding places in a sorted vector, and the true elements of a mask.
#include <emmintrin.h>

#include <numeric>

#include "gnomon/backends/cpu/commands.h"
#include "gnomon/backends/cpu/lines.h"

namespace gnomon::cpu {
namespace {

template <bool After, class T>
bool precedes(T element, T value) {
  if constexpr (After) return (int{element <= value} | int{is_nan(value)}) != 0;
  return (int{!(element >= value)} & int{!is_nan(element)}) != 0;
}

// Bisects for several values in step and without branches, so that their cache misses overlap.
template <bool After, class T>
void bisect(Line<T> sorted, const T* values, int64_t* out, Range range) {
  constexpr int64_t together = 16;
  for (int64_t first = range.start, end = range.start + range.count; first < end;
       first += together) {
    const int64_t count = std::min(together, end - first);
    std::array<int64_t, together> low{};
    for (int64_t left = sorted.length; left > 0; left /= 2) {
      const int64_t half = (left + 1) / 2;
      for (int64_t i = 0; i < count; ++i) {
        low[i] += half & -int64_t{precedes<After>(sorted[low[i] + half - 1], values[first + i])};
      }
    }
    std::copy_n(low.begin(), count, out + first);
  }
}

constexpr int64_t word = 64;

// A bit for each byte from `start` on that is not zero, as far as `end` or the width of a word.
uint64_t true_bits(const uint8_t* mask, int64_t start, int64_t end) {
  uint64_t bits = 0;
  if (end - start < word) {
    for (int64_t i = start; i < end; ++i) bits |= uint64_t{mask[i] != 0} << (i - start);
    return bits;
  }
  for (int i = 0; i < word; i += 16) {
    const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(mask + start + i));
    bits |= static_cast<uint64_t>(_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_setzero_si128())))
            << i;
  }
  return ~bits;
}

int64_t count_true(const uint8_t* mask, Range range) {
  int64_t count = 0;
  const int64_t end = range.start + range.count;
  for (int64_t i = range.start; i < end; i += word) count += std::popcount(true_bits(mask, i, end));
  return count;
}

// Room that is left over, as when another thread changes the mask, is filled with zeros.
void list_true(const uint8_t* mask, Range range, int64_t* out, int64_t* out_end) {
  const int64_t end = range.start + range.count;
  for (int64_t i = range.start; i < end; i += word) {
    for (uint64_t bits = true_bits(mask, i, end); bits != 0 && out < out_end; bits &= bits - 1) {
      *out++ = i + std::countr_zero(bits);
    }
  }
  std::fill(out, out_end, 0);
}

}  // namespace

void CpuDevice::search_sorted(Frame& f, const Array& sorted, const Array& values, bool after,
                              const Array& out) const {
  GNOMON_ASSERT(out.is_dense());
  const Array dense = values.is_dense() ? values : pack(f, values);
  const int64_t cost =
      out.size() * static_cast<int64_t>(1 + std::bit_width(static_cast<uint64_t>(sorted.size())));
  const int parts = parts_for(static_cast<double>(cost), out.size());
  visit_sortable(sorted.dtype(), [&]<class T>(T) {
    const auto search = after ? bisect<true, T> : bisect<false, T>;
    record(f, cost, [=] {
      parallel_for(parts, [&](int part) {
        search(line_at<T>(sorted, 0), dense.data<T>(), out.data<int64_t>(),
               piece(out.size(), parts, part));
      });
    });
  });
}

void CpuDevice::nonzero(Frame& f, const Array& mask, const Array& out) const {
  GNOMON_ASSERT(out.is_dense());
  if (out.size() == 0) return;
  const Array dense = mask.is_dense() ? mask : pack(f, mask);
  const int64_t cost = mask.size() / 16 + out.size();
  const int parts = parts_for(static_cast<double>(cost), mask.size() / word);
  record(f, cost, [dense, out, parts] {
    const auto share = [&](int part) { return piece(dense.size(), parts, part, word); };
    std::array<int64_t, max_threads + 1> edges{};
    if (parts > 1) {
      parallel_for(parts, [&](int part) {
        edges[part + 1] = count_true(dense.data<uint8_t>(), share(part));
      });
      std::partial_sum(edges.begin(), edges.end(), edges.begin());
    }
    edges[parts] = out.size();
    const auto edge = [&](int part) {
      return out.data<int64_t>() + std::min(edges[part], out.size());
    };
    parallel_for(parts, [&](int part) {
      list_true(dense.data<uint8_t>(), share(part), edge(part), edge(part + 1));
    });
  });
}

}  // namespace gnomon::cpu
