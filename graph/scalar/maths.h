// Arithmetic spelt out in the kernel IR, so that every tier and device computes it the same way.
// Each function is defined for every input, and gives NumPy's result.
#pragma once

#include "gnomon/graph/scalar/kernel.h"

namespace gnomon {

// A float that is NaN or out of range converts to an integer as it does in NumPy on x86-64.
Scalar cast(Scalar x, DType to);

Scalar abs(Scalar x);
Scalar copysign(Scalar magnitude, Scalar sign);
Scalar signbit(Scalar x);
Scalar maximum(Scalar a, Scalar b);
Scalar minimum(Scalar a, Scalar b);
Scalar floor_divide(Scalar a, Scalar b);
Scalar remainder(Scalar a, Scalar b);
Scalar power(Scalar a, Scalar b);
Scalar left_shift(Scalar a, Scalar count);
Scalar right_shift(Scalar a, Scalar count);

// Within 1.5 units in the last place, subnormal results included.
Scalar exp(Scalar x);
Scalar log(Scalar x);

// Within 3.5 units in the last place.
Scalar expm1(Scalar x);
Scalar log1p(Scalar x);
Scalar tanh(Scalar x);
Scalar sigmoid(Scalar x);
Scalar softplus(Scalar x);

}  // namespace gnomon
