// Resampling along some axes, with PyTorch's conventions for where the samples lie.
#pragma once

#include <vector>

#include "gnomon/graph/node.h"

namespace gnomon {

enum class Interpolation : uint8_t { nearest, linear, cubic };

// An extent n becomes floor(n * scale), with one scale for each axis from `first_axis` on. With
// `align_corners` the first and last samples keep their places.
Var upsample(const Var& x, int first_axis, const std::vector<double>& scales, Interpolation mode,
             bool align_corners = false);

}  // namespace gnomon
