// Reverse-mode differentiation of a graph as it stands. `grad` stabilises the graph first.
#pragma once

#include "gnomon/graph/op.h"

namespace gnomon {

// A variable, and the gradient of the cost with respect to it.
struct Seed {
  Var variable;
  Var cotangent;
  bool is_whole = false;  // It replaces whatever else reaches the variable, and is not added to it.
};

// The gradient for each of `wrt`: null where no seed depends on it, and zeros where it does but
// the derivative vanishes. An integer variable's gradient is a float, and none flows through it.
// Nothing flows back from the variables in `held`.
Vars backpropagate(const std::vector<Seed>& seeds, Inputs wrt, Inputs held = {});

// Zeros of the type that a gradient with respect to `x` has.
Var zero_gradient(const Var& x);

}  // namespace gnomon
