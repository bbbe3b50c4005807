// Precompiled loops over contiguous elements, one for each instruction of the kernel IR.
#pragma once

#include "gnomon/graph/scalar/kernel.h"

namespace gnomon::cpu {

// out[i] = f(a[i], b[i], c[i]). `out` overlaps no operand.
using Loop = void (*)(const void* a, const void* b, const void* c, void* out, int64_t count,
                      const Routine* routine);

// total[i] = total[i] op values[i]
using Combine = void (*)(void* total, const void* values, int64_t count);

// The order of a reduction along a row, which both tiers follow. Element i goes into lane
// i % lanes. At the end the upper half of the lanes is folded into the lower until one is left.
struct Folds {
  Combine combine;
  void (*spread)(void* lanes, int lane_count, const void* values, int64_t count);
  void (*collapse)(void* lanes, int lane_count, void* total);
};

struct Loops {
  int vector_bytes;
  bool has_fma;
  // `operand` is the dtype of the instruction's last operand.
  Loop (*find)(const Instr& instr, DType operand);
  Folds (*folds)(Monoid monoid, DType dtype);
};

extern const Loops baseline_loops, avx2_loops, avx512_loops;

// Those of the instruction set in use.
const Loops& loops();

}  // namespace gnomon::cpu
