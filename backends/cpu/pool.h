// The one thread pool, which serves kernels and matrix products alike.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace gnomon::cpu {

inline constexpr int max_threads = 64;

void run_in_pool(int parts, void (*work)(const void* context, int part),
                 const void* context) noexcept;

// Calls `work(part)` for each part, on the pool if it is free and otherwise on this thread.
template <class Work>
void parallel_for(int parts, const Work& work) noexcept {
  if (parts == 1) {
    work(0);
    return;
  }
  run_in_pool(
      parts, [](const void* context, int part) { (*static_cast<const Work*>(context))(part); },
      &work);
}

// How many parts to cut work of this many nanoseconds into, up to `limit`. The thread count plays
// no role, so that it cannot change the order of a sum.
inline int parts_for(double cost, int64_t limit) {
  constexpr double grain = 4000;
  const double parts = std::min({cost / grain, double{max_threads}, static_cast<double>(limit)});
  return static_cast<int>(std::bit_floor(static_cast<unsigned>(std::max(parts, 1.0))));
}

struct Range {
  int64_t start, count;
};

// One of `parts` near-equal pieces of [0, length), whose inner edges are multiples of `unit`.
inline Range piece(int64_t length, int parts, int part, int64_t unit = 1) {
  const int64_t units = (length + unit - 1) / unit;
  const auto edge = [&](int i) { return std::min(length, units * i / parts * unit); };
  return {edge(part), edge(part + 1) - edge(part)};
}

}  // namespace gnomon::cpu
