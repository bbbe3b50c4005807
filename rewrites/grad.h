#pragma once

#include "gnomon/graph/autodiff/backprop.h"

namespace gnomon {

// `backpropagate` through the stable form of the graph. The results refer to the user's own
// variables, and one is null where no seed depends on that variable.
Vars stable_pullback(const std::vector<Seed>& seeds, Inputs wrt, Inputs held = {});

// The seed that starts the gradient of a scalar cost.
Seed seed_of(const Var& cost);

// The gradient of a scalar cost. It must depend on each of `wrt`.
Vars grad(const Var& cost, Inputs wrt);
inline Var grad(const Var& cost, const Var& wrt) { return grad(cost, Vars{wrt})[0]; }

}  // namespace gnomon
