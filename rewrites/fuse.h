#pragma once

#include "gnomon/graph/node.h"
#include "gnomon/rewrites/mode.h"

namespace gnomon {

// Gathers element-wise work and the reductions of it into kernels with several outputs.
Vars fuse(Inputs roots, const Mode& mode, Report& report);

}  // namespace gnomon
