// Uniform, normal and exponential variates, which need no rejection and so are made in bulk.
#pragma once

#include "gnomon/backends/cpu/philox.h"
#include "gnomon/graph/ops/random.h"

namespace gnomon::cpu {

// A range of elements must start at a multiple of this.
inline constexpr int64_t variates_unit = 128;

// Sets out[start] and the `count - 1` elements after it. T is float or double.
template <class T>
void fill_standard(Distribution distribution, const Bits& bits, T* out, int64_t start,
                   int64_t count);

// The two normal variates that one block gives.
std::array<double, 2> normal_pair(const PhiloxBlock& block);

}  // namespace gnomon::cpu
