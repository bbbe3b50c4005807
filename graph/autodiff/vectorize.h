#pragma once

#include "gnomon/graph/node.h"

namespace gnomon {

// Maps expressions over a new first axis. Each pair is a variable and a batch of values for it,
// and each result is the batch of that output's values. No shape may vary within the batch.
Vars vectorize(Inputs outputs, const VarPairs& batches);

}  // namespace gnomon
