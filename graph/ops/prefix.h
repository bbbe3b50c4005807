// Running sums and products.
#pragma once

#include "gnomon/graph/node.h"

namespace gnomon {

// As in NumPy, narrow integers and bools give 64 bits, and the elements are taken in order.
Var cumsum(const Var& x, int64_t axis);
Var cumprod(const Var& x, int64_t axis);

}  // namespace gnomon
