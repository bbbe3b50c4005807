// Sorting, searching and counting. NaN comes after every number, and -0.0 equals 0.0.
#pragma once

#include <optional>

#include "gnomon/graph/node.h"

namespace gnomon {

// Both are stable. `argsort` takes an axis of at most 2**30 elements.
Var sort(const Var& x, int64_t axis = -1);
Var argsort(const Var& x, int64_t axis = -1);

// Where each value would go in a sorted vector: before its equals, or after them.
Var searchsorted(const Var& sorted, const Var& values, bool after = false);

// An int64 for each row along the last axis, which compares with the others as the rows do, column
// by column. `x` has at most 2**30 elements.
Var row_keys(const Var& x);

// For each axis, the positions of the elements that are not zero, in C order.
Vars nonzero(const Var& x);

// How often each of 0, 1, 2 and so on occurs in a vector, or the float64 sum of its weights.
Var bincount(const Var& x, const std::optional<Var>& weights = {}, const Var& minlength = 0);

}  // namespace gnomon
