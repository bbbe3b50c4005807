#pragma once

#include "gnomon/graph/node.h"

namespace gnomon {

// The gradient of a scalar cost with respect to each of `wrt`, or null where the cost does not
// depend on it. The stable form of the cost is differentiated, but the results refer to the
// user's own variables.
Vars grad_or_null(const Var& cost, Inputs wrt);

// The same, with a DisconnectedInputError in place of a null.
Vars grad(const Var& cost, Inputs wrt);
inline Var grad(const Var& cost, const Var& wrt) { return grad(cost, Vars{wrt})[0]; }

}  // namespace gnomon
