// A stand-in for a gradient that gnomon cannot compute.
#pragma once

#include "gnomon/graph/node.h"

namespace gnomon {

// A cotangent with the type of `like`. A pullback cannot know which of its results are wanted, so
// this throws UndefinedGradientError only when it is compiled. `what` is as in "gammainc in a".
Var undefined_gradient(const Var& like, std::string what);

}  // namespace gnomon
