#include "gnomon/backends/cpu/network.h"

#include <span>

#include "gnomon/backends/cpu/cpu.h"
#include "gnomon/backends/cpu/lines.h"

namespace gnomon::cpu {
namespace {

using Exchanges = std::span<const Network::Exchange>;

// Exchanges are read in groups, since a processor may hold back a read until it knows where earlier
// writes go.
constexpr size_t group = 4;

template <class T, int Bytes>
void exchange_rows(Exchanges exchanges, std::byte* table) {
  using Vector = typename Simd<T, Bytes>::Vector;
  for (size_t i = 0; i < exchanges.size(); i += group) {
    const std::array next{exchanges[i], exchanges[i + 1], exchanges[i + 2], exchanges[i + 3]};
#pragma GCC unroll 4
    for (const auto [low, high] : next) {
#pragma GCC unroll 2
      for (int part = 0; part < Network::row_bytes; part += Bytes) {
        Vector* const first = reinterpret_cast<Vector*>(table + low + part);
        Vector* const second = reinterpret_cast<Vector*>(table + high + part);
        const Vector a = *first, b = *second;
        *first = a < b ? a : b;
        *second = a > b ? a : b;
      }
    }
  }
}

template <class T>
[[gnu::flatten, gnu::target("avx2")]] void exchange_with_avx2(Exchanges exchanges,
                                                              std::byte* table) {
  exchange_rows<T, 32>(exchanges, table);
}

}  // namespace

// Each round merges pairs of sorted runs. Exchanges with rows past the end are left out, as if
// those held infinities.
Network::Network(int64_t length) {
  for (int64_t run = 1; run < length; run *= 2) {
    for (int64_t gap = run; gap > 0; gap /= 2) {
      for (int64_t low = 0; low + gap < length; ++low) {
        const bool in_one_pair = (low ^ (low + gap)) < 2 * run;
        if (!in_one_pair || (gap < run && (low & gap) == 0)) continue;
        exchanges_.push_back({static_cast<uint16_t>(low * row_bytes),
                              static_cast<uint16_t>((low + gap) * row_bytes)});
      }
    }
  }
  exchanges_.resize((exchanges_.size() + group - 1) / group * group);  // Row 0 with itself.
}

void Network::sort(DType dtype, void* table) const {
  visit_sortable(dtype, [&]<class T>(T) {
    const auto exchange = isa() == Isa::baseline ? exchange_rows<T, 16> : exchange_with_avx2<T>;
    exchange(exchanges_, static_cast<std::byte*>(table));
  });
}

}  // namespace gnomon::cpu
