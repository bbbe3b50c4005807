// The first-order linear recurrence. Running sums and products are special cases of it, and its
// gradient is another one, so they are exact to any order and at zeros.
#pragma once

#include "gnomon/graph/node.h"

namespace gnomon {

// y[0] = b[0] and y[i] = a[i] * y[i - 1] + b[i] along the last axis, for floats of one type.
Var recurrence(const Var& a, const Var& b);

// For each element, the product of those before it on the last axis.
Var product_before(const Var& x);

}  // namespace gnomon
