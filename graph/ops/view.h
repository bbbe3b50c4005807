// Writing through a chain of views.
#pragma once

#include "gnomon/graph/node.h"

namespace gnomon {

// `base`, with `value` in the elements that `view` shows. `view` must have been made from `base`
// by slices, positions, transposes and reshapes.
Var set_view(const Var& base, const Var& view, const Var& value);

}  // namespace gnomon
