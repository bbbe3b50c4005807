// What the files that hold the scalar table's rows share.
#pragma once

#include "gnomon/graph/scalar/table.h"

namespace gnomon {

std::span<const ScalarFn> special_rows();

inline Scalar call_with(const Routine& routine, Args a) {
  if (routine.arity == 1) return call(routine, {a[0]});
  return routine.arity == 2 ? call(routine, {a[0], a[1]}) : call(routine, {a[0], a[1], a[2]});
}

// A row's `define` that calls `space::name` on doubles. The arguments are written as x[0] to x[2].
#define GNOMON_CALL(space, name, arity, ...)                                                    \
  [](Args a) {                                                                                  \
    static constexpr Routine routine{#name, arity,                                              \
                                     [](const double* x) { return space::name(__VA_ARGS__); }}; \
    return call_with(routine, a);                                                               \
  }

// The C library's function of that name.
#define GNOMON_LIBM(name, arity, ...) GNOMON_CALL(std, name, arity, __VA_ARGS__)

}  // namespace gnomon
