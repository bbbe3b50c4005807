#pragma once

#include "gnomon/graph/frame.h"

namespace gnomon::cpu {

// Records a copy between arrays of one shape and dtype, if they are contiguous along different axes
// that are long enough for whole tiles. Otherwise it records nothing, and returns false.
bool record_transpose(Frame& f, const Array& from, const Array& to);

}  // namespace gnomon::cpu
