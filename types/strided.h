#pragma once

#include <array>
#include <tuple>

#include "gnomon/types/dims.h"

namespace gnomon {

// Visits every position of `shape` in C order, calling `f` with its offset under each of `strides`.
template <class F, class... Strides>
void for_each_offset(const Dims& shape, F&& f, const Strides&... strides) {
  constexpr size_t count = sizeof...(Strides);
  if (shape.contains(0)) return;
  const int last = shape.size() - 1;
  const int64_t run = last < 0 ? 1 : shape[last];
  const std::array<const Dims*, count> steps{&strides...};
  const std::array<int64_t, count> inner{(last < 0 ? 0 : strides[last])...};
  std::array<int64_t, count> start{};
  Dims position = Dims::filled(shape.size(), 0);
  while (true) {
    std::array<int64_t, count> at = start;
    for (int64_t i = 0; i < run; ++i) {
      std::apply(f, at);
      for (size_t k = 0; k < count; ++k) at[k] += inner[k];
    }
    int axis = last - 1;
    for (; axis >= 0 && ++position[axis] == shape[axis]; --axis) {
      for (size_t k = 0; k < count; ++k) start[k] -= (shape[axis] - 1) * (*steps[k])[axis];
      position[axis] = 0;
    }
    if (axis < 0) return;
    for (size_t k = 0; k < count; ++k) start[k] += (*steps[k])[axis];
  }
}

}  // namespace gnomon
