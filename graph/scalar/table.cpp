#include "gnomon/graph/scalar/table.h"

#include <cmath>
#include <numbers>

#include "gnomon/graph/ops/elemwise.h"
#include "gnomon/graph/ops/leaves.h"
#include "gnomon/graph/scalar/maths.h"

namespace gnomon {
namespace {

using enum Signature;
using std::numbers::ln10;
using std::numbers::ln2;
using V = const Var&;

bool is_bool(Scalar x) { return x.dtype() == DType::bool_; }

template <Prim Rounding>
Scalar rounded(Args a) {
  return is_float(a[0].dtype()) ? emit(Rounding, {a[0]}) : a[0];
}

// The C library's function of that name.
#define GNOMON_LIBM(name, arity, ...)                                                         \
  [](Args a) {                                                                                \
    static constexpr Routine routine{#name, arity,                                            \
                                     [](const double* x) { return std::name(__VA_ARGS__); }}; \
    return (arity) == 1 ? call(routine, {a[0]}) : call(routine, {a[0], a[1]});                \
  }

// At a zero base, the limits that are finite.
Vars power_pullback(Inputs a, V r, V g) {
  const Var at_zero = equal(a[0], 0);
  const Var for_exponent = g * r * log(where(at_zero, 1, a[0]));
  if (const auto p = scalar_constant(a[1])) {
    return {*p == 0 ? Var() : g * *p * power(a[0], *p - 1), for_exponent};
  }
  return {g * a[1] * power(a[0], where(at_zero & equal(a[1], 0), 0, a[1] - 1)), for_exponent};
}

Vars split_by(V first_wins, V g) { return {where(first_wins, g, 0), where(first_wins, 0, g)}; }

// sqrt(1 - x**2), without cancellation near 1.
Var cosine_of_arcsine(V x) { return sqrt((1 - x) * (1 + x)); }

Var hypot(V a, V b) { return elemwise("hypot", {a, b}); }

// clang-format off
constexpr auto table = std::to_array<ScalarFn>({
    // Arithmetic
    {.name = "add", .arity = 2, .signature = any, .commutative = true, .symbol = "+",
     .define = [](Args a) { return is_bool(a[0]) ? a[0] | a[1] : a[0] + a[1]; },
     .pullback = [](Inputs, V, V g) { return Vars{g, g}; }},
    {.name = "subtract", .arity = 2, .signature = number, .symbol = "-",
     .define = [](Args a) { return a[0] - a[1]; },
     .pullback = [](Inputs, V, V g) { return Vars{g, -g}; }},
    {.name = "multiply", .arity = 2, .signature = any, .commutative = true, .symbol = "*",
     .define = [](Args a) { return is_bool(a[0]) ? a[0] & a[1] : a[0] * a[1]; },
     .pullback = [](Inputs a, V, V g) { return Vars{g * a[1], g * a[0]}; }},
    {.name = "divide", .arity = 2, .signature = quotient, .symbol = "/",
     .define = [](Args a) { return a[0] / a[1]; },
     .pullback = [](Inputs a, V r, V g) { const Var q = g / a[1]; return Vars{q, -(q * r)}; }},
    {.name = "floor_divide", .arity = 2, .signature = widening, .symbol = "//",
     .define = [](Args a) { return floor_divide(a[0], a[1]); }},
    {.name = "remainder", .arity = 2, .signature = widening, .symbol = "%",
     .define = [](Args a) { return remainder(a[0], a[1]); },
     .pullback = [](Inputs a, V, V g) { return Vars{g, -(g * floor_divide(a[0], a[1]))}; }},
    {.name = "power", .arity = 2, .signature = widening, .symbol = "**",
     .define = [](Args a) { return power(a[0], a[1]); },
     .pullback = power_pullback},
    {.name = "negative", .signature = number,
     .define = [](Args a) { return -a[0]; },
     .pullback = [](Inputs, V, V g) { return Vars{-g}; }},
    {.name = "square", .signature = widening,
     .define = [](Args a) { return a[0] * a[0]; },
     .pullback = [](Inputs a, V, V g) { return Vars{g * (2 * a[0])}; }},
    {.name = "sqrt",
     .define = [](Args a) { return emit(Prim::sqrt, {a[0]}); },
     .pullback = [](Inputs, V r, V g) { return Vars{g / (2 * r)}; }},
    {.name = "cbrt", .define = GNOMON_LIBM(cbrt, 1, x[0]),
     .pullback = [](Inputs, V r, V g) { return Vars{g / (3 * square(r))}; }},
    {.name = "hypot", .arity = 2, .commutative = true, .define = GNOMON_LIBM(hypot, 2, x[0], x[1]),
     .pullback = [](Inputs a, V r, V g) { return Vars{g * (a[0] / r), g * (a[1] / r)}; }},

    // Sign, order and rounding
    {.name = "abs", .signature = any,
     .define = [](Args a) { return abs(a[0]); },
     .pullback = [](Inputs a, V, V g) { return Vars{g * sign(a[0])}; }},
    {.name = "sign", .signature = number,
     .define = [](Args a) { return select(a[0] > 0, 1, select(a[0] < 0, -1, abs(a[0]))); }},
    {.name = "copysign", .arity = 2,
     .define = [](Args a) { return copysign(a[0], a[1]); },
     .pullback = [](Inputs a, V r, V g) { return Vars{g * sign(a[0]) * sign(r)}; }},
    {.name = "maximum", .arity = 2, .signature = any,
     .define = [](Args a) { return maximum(a[0], a[1]); },
     .pullback = [](Inputs a, V, V g) { return split_by(a[0] >= a[1], g); }},
    {.name = "minimum", .arity = 2, .signature = any,
     .define = [](Args a) { return minimum(a[0], a[1]); },
     .pullback = [](Inputs a, V, V g) { return split_by(a[0] <= a[1], g); }},
    {.name = "switch", .arity = 3, .signature = choice,
     .define = [](Args a) { return select(a[0], a[1], a[2]); },
     .pullback = [](Inputs a, V, V g) { return chain({Var()}, split_by(a[0], g)); }},
    {.name = "floor", .signature = any, .define = rounded<Prim::floor>},
    {.name = "ceil", .signature = any, .define = rounded<Prim::ceil>},
    {.name = "trunc", .signature = any, .define = rounded<Prim::trunc>},
    {.name = "rint", .define = rounded<Prim::rint>},

    // Comparisons and logic
    {.name = "equal", .arity = 2, .signature = compare, .commutative = true, .symbol = "==",
     .define = [](Args a) { return a[0] == a[1]; }},
    {.name = "not_equal", .arity = 2, .signature = compare, .commutative = true, .symbol = "!=",
     .define = [](Args a) { return a[0] != a[1]; }},
    {.name = "less", .arity = 2, .signature = compare, .symbol = "<",
     .define = [](Args a) { return a[0] < a[1]; }},
    {.name = "less_equal", .arity = 2, .signature = compare, .symbol = "<=",
     .define = [](Args a) { return a[0] <= a[1]; }},
    {.name = "greater", .arity = 2, .signature = compare, .symbol = ">",
     .define = [](Args a) { return a[0] > a[1]; }},
    {.name = "greater_equal", .arity = 2, .signature = compare, .symbol = ">=",
     .define = [](Args a) { return a[0] >= a[1]; }},
    {.name = "isnan", .signature = predicate, .define = [](Args a) { return a[0] != a[0]; }},
    {.name = "isinf", .signature = predicate,
     .define = [](Args a) { return abs(a[0]) == HUGE_VAL; }},
    {.name = "isfinite", .signature = predicate,
     .define = [](Args a) { return abs(a[0]) < HUGE_VAL; }},
    {.name = "signbit", .signature = predicate, .define = [](Args a) { return signbit(a[0]); }},
    {.name = "logical_and", .arity = 2, .signature = logical, .commutative = true,
     .define = [](Args a) { return a[0] & a[1]; }},
    {.name = "logical_or", .arity = 2, .signature = logical, .commutative = true,
     .define = [](Args a) { return a[0] | a[1]; }},
    {.name = "logical_xor", .arity = 2, .signature = logical, .commutative = true,
     .define = [](Args a) { return a[0] ^ a[1]; }},
    {.name = "logical_not", .signature = logical, .define = [](Args a) { return a[0] ^ 1; }},
    {.name = "bitwise_and", .arity = 2, .signature = integral, .commutative = true, .symbol = "&",
     .define = [](Args a) { return a[0] & a[1]; }},
    {.name = "bitwise_or", .arity = 2, .signature = integral, .commutative = true, .symbol = "|",
     .define = [](Args a) { return a[0] | a[1]; }},
    {.name = "bitwise_xor", .arity = 2, .signature = integral, .commutative = true, .symbol = "^",
     .define = [](Args a) { return a[0] ^ a[1]; }},
    {.name = "invert", .signature = integral, .define = [](Args a) { return a[0] ^ -1; }},
    {.name = "left_shift", .arity = 2, .signature = shift, .symbol = "<<",
     .define = [](Args a) { return left_shift(a[0], a[1]); }},
    {.name = "right_shift", .arity = 2, .signature = shift, .symbol = ">>",
     .define = [](Args a) { return right_shift(a[0], a[1]); }},

    // Exponentials and logarithms
    {.name = "exp", .define = [](Args a) { return exp(a[0]); },
     .pullback = [](Inputs, V r, V g) { return Vars{g * r}; }},
    {.name = "exp2", .define = GNOMON_LIBM(exp2, 1, x[0]),
     .pullback = [](Inputs, V r, V g) { return Vars{g * r * ln2}; }},
    {.name = "expm1", .define = [](Args a) { return expm1(a[0]); },
     .pullback = [](Inputs a, V, V g) { return Vars{g * exp(a[0])}; }},
    {.name = "log", .define = [](Args a) { return log(a[0]); },
     .pullback = [](Inputs a, V, V g) { return Vars{g / a[0]}; }},
    {.name = "log2", .define = GNOMON_LIBM(log2, 1, x[0]),
     .pullback = [](Inputs a, V, V g) { return Vars{g / (a[0] * ln2)}; }},
    {.name = "log10", .define = GNOMON_LIBM(log10, 1, x[0]),
     .pullback = [](Inputs a, V, V g) { return Vars{g / (a[0] * ln10)}; }},
    {.name = "log1p", .define = [](Args a) { return log1p(a[0]); },
     .pullback = [](Inputs a, V, V g) { return Vars{g / (1 + a[0])}; }},
    {.name = "sigmoid", .define = [](Args a) { return sigmoid(a[0]); },
     .pullback = [](Inputs, V r, V g) { return Vars{g * (r * (1 - r))}; }},
    {.name = "softplus", .define = [](Args a) { return softplus(a[0]); },
     .pullback = [](Inputs a, V, V g) { return Vars{g * sigmoid(a[0])}; }},
    {.name = "relu", .signature = any,
     .define = [](Args a) { return select(a[0] <= 0, 0, a[0]); },
     .pullback = [](Inputs a, V, V g) {
       return Vars{where(a[0] < 0, 0, where(equal(a[0], 0), 0.5 * g, g))};
     }},

    // Trigonometry
    {.name = "sin", .define = GNOMON_LIBM(sin, 1, x[0]),
     .pullback = [](Inputs a, V, V g) { return Vars{g * cos(a[0])}; }},
    {.name = "cos", .define = GNOMON_LIBM(cos, 1, x[0]),
     .pullback = [](Inputs a, V, V g) { return Vars{-(g * sin(a[0]))}; }},
    {.name = "tan", .define = GNOMON_LIBM(tan, 1, x[0]),
     .pullback = [](Inputs, V r, V g) { return Vars{g * (1 + square(r))}; }},
    {.name = "arcsin", .define = GNOMON_LIBM(asin, 1, x[0]),
     .pullback = [](Inputs a, V, V g) { return Vars{g / cosine_of_arcsine(a[0])}; }},
    {.name = "arccos", .define = GNOMON_LIBM(acos, 1, x[0]),
     .pullback = [](Inputs a, V, V g) { return Vars{-g / cosine_of_arcsine(a[0])}; }},
    {.name = "arctan", .define = GNOMON_LIBM(atan, 1, x[0]),
     .pullback = [](Inputs a, V, V g) { return Vars{g / (1 + square(a[0]))}; }},
    {.name = "arctan2", .arity = 2, .define = GNOMON_LIBM(atan2, 2, x[0], x[1]),
     .pullback = [](Inputs a, V, V g) {
       const Var radius = hypot(a[0], a[1]);
       return Vars{g * (a[1] / radius / radius), -(g * (a[0] / radius / radius))};
     }},
    {.name = "sinh", .define = GNOMON_LIBM(sinh, 1, x[0]),
     .pullback = [](Inputs a, V, V g) { return Vars{g * elemwise("cosh", a)}; }},
    {.name = "cosh", .define = GNOMON_LIBM(cosh, 1, x[0]),
     .pullback = [](Inputs a, V, V g) { return Vars{g * elemwise("sinh", a)}; }},
    {.name = "tanh", .define = [](Args a) { return tanh(a[0]); },
     .pullback = [](Inputs, V r, V g) { return Vars{g * (1 - square(r))}; }},
    {.name = "arcsinh", .define = GNOMON_LIBM(asinh, 1, x[0]),
     .pullback = [](Inputs a, V, V g) { return Vars{g / hypot(a[0], 1)}; }},
    {.name = "arccosh", .define = GNOMON_LIBM(acosh, 1, x[0]),
     .pullback = [](Inputs a, V, V g) { return Vars{g / (sqrt(a[0] - 1) * sqrt(a[0] + 1))}; }},
    {.name = "arctanh", .define = GNOMON_LIBM(atanh, 1, x[0]),
     .pullback = [](Inputs a, V, V g) { return Vars{g / ((1 - a[0]) * (1 + a[0]))}; }},
});
// clang-format on

}  // namespace

std::span<const ScalarFn> scalar_table() { return table; }

const ScalarFn& scalar_fn(std::string_view name) {
  const auto* found = std::ranges::find(table, name, &ScalarFn::name);
  if (found == table.end()) throw ValueError("there is no scalar function named ", name);
  return *found;
}

}  // namespace gnomon
