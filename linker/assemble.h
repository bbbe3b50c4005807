#pragma once

#include "gnomon/linker/function.h"

namespace gnomon {

// Checks what `function` was given, and makes it one closed graph: givens substituted, default
// updates added, and shared variables listed in the order that they are locked in.
Interface assemble(const std::vector<In>& inputs, const std::vector<Out>& outputs,
                   const FunctionOptions& options, std::vector<int>& unused_inputs);

}  // namespace gnomon
