// Ops whose result is their operand, and that matter only for a check or for the gradient.
#pragma once

#include "gnomon/graph/node.h"

namespace gnomon {

// `x`, with an error at run time unless `condition` holds everywhere.
Var require(const Var& x, const Var& condition, std::string message,
            ErrorKind kind = ErrorKind::value);

// `x`, with no gradient: a cost does not count as depending on `x` through it.
Var disconnected_grad(const Var& x);

// `x`, with a gradient of zero.
Var zero_grad(const Var& x);

// `x`, with its gradient limited to a range that holds 0.
Var grad_clip(const Var& x, double least, double most);

}  // namespace gnomon
