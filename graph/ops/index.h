// NumPy's subscripts, composed of a window, a shuffle of axes and a gather.
#pragma once

#include <variant>

#include "gnomon/graph/ops/subtensor.h"

namespace gnomon {

struct NewAxis {};
struct Ellipsis {};

// A variable is an integer scalar or an integer array.
using Subscript = std::vector<std::variant<Var, Slice, NewAxis, Ellipsis>>;

// x[subscript]
Var index(const Var& x, const Subscript& subscript);

// A copy of `x` after x[subscript] = values, or += values with repeated indices adding up.
Var set_subtensor(const Var& x, const Subscript& subscript, const Var& values);
Var inc_subtensor(const Var& x, const Subscript& subscript, const Var& values);

}  // namespace gnomon
