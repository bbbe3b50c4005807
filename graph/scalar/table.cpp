#include "gnomon/graph/scalar/table.h"

#include <cmath>
#include <numbers>
#include <numeric>

#include "gnomon/graph/ops/elemwise.h"
#include "gnomon/graph/ops/leaves.h"
#include "gnomon/graph/scalar/maths.h"
#include "gnomon/graph/scalar/rows.h"

namespace gnomon {
namespace {

using enum Signature;
using std::numbers::ln10;
using std::numbers::ln2;
using V = const Var&;

constexpr double degree = std::numbers::pi / 180;

bool is_bool(Scalar x) { return x.dtype() == DType::bool_; }

template <Prim Rounding>
Scalar rounded(Args a) {
  return is_float(a[0].dtype()) ? emit(Rounding, {a[0]}) : a[0];
}

// The least integer has no positive counterpart, except as an unsigned one.
Scalar magnitude(Scalar x) {
  return convert(convert(abs(x), integer_dtype(item_size(x.dtype()), false)), DType::uint64);
}

Scalar gcd_of_magnitudes(Args a) {
  static constexpr Routine gcd{"gcd", 2, nullptr,
                               [](const uint64_t* x) { return std::gcd(x[0], x[1]); }};
  return call(gcd, {magnitude(a[0]), magnitude(a[1])});
}

Scalar define_gcd(Args a) {
  return is_bool(a[0]) ? a[0] | a[1] : convert(gcd_of_magnitudes(a), a[0].dtype());
}

Scalar define_lcm(Args a) {
  if (is_bool(a[0])) return a[0] & a[1];
  const Scalar factor = floor_divide(magnitude(a[0]), gcd_of_magnitudes(a));
  return convert(factor * magnitude(a[1]), a[0].dtype());
}

// The remainder that has the sign of the dividend.
Scalar define_fmod(Args a) {
  constexpr auto of_floats = GNOMON_LIBM(fmod, 2, x[0], x[1]);
  if (is_float(a[0].dtype())) return of_floats(a);
  const Scalar floored = remainder(a[0], a[1]);
  return select((floored != 0) & ((a[0] < 0) ^ (a[1] < 0)), floored - a[1], floored);
}

Scalar define_reciprocal(Args a) {
  if (is_float(a[0].dtype())) return 1 / a[0];
  return cast(1 / convert(a[0], DType::float64), a[0].dtype());
}

// The exponent is a whole number held in a float. Beyond this limit it changes nothing.
Scalar define_ldexp(Args a) {
  constexpr double limit = 4096;
  constexpr auto scale = GNOMON_LIBM(ldexp, 2, x[0], static_cast<int>(x[1]));
  return scale(std::array{a[0], select(abs(a[1]) < limit, a[1], copysign(a[1].like(limit), a[1]))});
}

// Floats of one sign are ordered as their bits are. A float16 would be rounded back to where it
// was.
Scalar define_nextafter(Args a) {
  const Scalar bits = bitcast(a[0], integer_dtype(item_size(a[0].dtype()), true));
  const Scalar inwards = (a[0] < a[1]) ^ (a[0] > 0);
  const Scalar moved = bitcast(select(inwards, bits - 1, bits + 1), a[0].dtype());
  const Scalar next = select(a[0] == 0, copysign(a[0].with_bits(1), a[1]), moved);
  return select((a[0] < a[1]) | (a[0] > a[1]), next, select(a[0] == a[1], a[1], a[0] + a[1]));
}

// -abs(a - b), which is 0 for equal infinities too.
Scalar negative_gap(Args a) { return select(a[0] == a[1], 0, -abs(a[0] - a[1])); }

Scalar define_logaddexp2(Args a) {
  constexpr auto exp2 = GNOMON_LIBM(exp2, 1, x[0]);
  return maximum(a[0], a[1]) + log1p(exp2(std::array{negative_gap(a)})) * std::numbers::log2e;
}

// Each operand gets its share of the sum of powers. Equal infinities share alike.
Vars split_by_share(Inputs a, double log_base, V g) {
  const Var lead = where(equal(a[0], a[1]) & logical_not(isfinite(a[0])), 0, a[0] - a[1]);
  return {g * sigmoid(lead * log_base), g * sigmoid(lead * -log_base)};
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
constexpr auto rows = std::to_array<ScalarFn>({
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
    {.name = "fmod", .arity = 2, .signature = widening, .define = define_fmod,
     .pullback = [](Inputs a, V r, V g) {
       return Vars{g, g * elemwise("rint", {(r - a[0]) / a[1]})};
     }},
    {.name = "gcd", .arity = 2, .signature = integral, .commutative = true, .define = define_gcd},
    {.name = "lcm", .arity = 2, .signature = integral, .commutative = true, .define = define_lcm},
    {.name = "power", .arity = 2, .signature = widening, .symbol = "**",
     .define = [](Args a) { return power(a[0], a[1]); },
     .pullback = power_pullback},
    {.name = "negative", .signature = number,
     .define = [](Args a) { return -a[0]; },
     .pullback = [](Inputs, V, V g) { return Vars{-g}; }},
    {.name = "positive", .signature = number,
     .define = [](Args a) { return a[0]; },
     .pullback = [](Inputs, V, V g) { return Vars{g}; }},
    {.name = "reciprocal", .signature = widening, .define = define_reciprocal,
     .pullback = [](Inputs, V r, V g) { return Vars{-(g * r * r)}; }},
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
    {.name = "fabs", .define = [](Args a) { return abs(a[0]); },
     .pullback = [](Inputs a, V, V g) { return Vars{g * sign(a[0])}; }},
    {.name = "heaviside", .arity = 2,
     .define = [](Args a) {
       return select(a[0] == 0, a[1], select(a[0] > 0, 1, select(a[0] < 0, 0, a[0])));
     },
     .pullback = [](Inputs a, V, V g) { return Vars{Var(), where(equal(a[0], 0), g, 0)}; }},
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
    {.name = "fmax", .arity = 2, .signature = any,
     .define = [](Args a) { return select((a[0] >= a[1]) | (a[1] != a[1]), a[0], a[1]); },
     .pullback = [](Inputs a, V r, V g) { return split_by(equal(a[0], r), g); }},
    {.name = "fmin", .arity = 2, .signature = any,
     .define = [](Args a) { return select((a[0] <= a[1]) | (a[1] != a[1]), a[0], a[1]); },
     .pullback = [](Inputs a, V r, V g) { return split_by(equal(a[0], r), g); }},
    {.name = "switch", .arity = 3, .signature = choice,
     .define = [](Args a) { return select(a[0], a[1], a[2]); },
     .pullback = [](Inputs a, V, V g) { return chain({Var()}, split_by(a[0], g)); }},
    {.name = "floor", .signature = any, .define = rounded<Prim::floor>},
    {.name = "ceil", .signature = any, .define = rounded<Prim::ceil>},
    {.name = "trunc", .signature = any, .define = rounded<Prim::trunc>},
    {.name = "rint", .define = rounded<Prim::rint>},

    // The representation of floats
    {.name = "ldexp", .arity = 2, .define = define_ldexp,
     .pullback = [](Inputs a, V, V g) { return Vars{elemwise("ldexp", {g, a[1]})}; }},
    {.name = "logb", .define = GNOMON_LIBM(logb, 1, x[0])},
    {.name = "nextafter", .arity = 2, .define = define_nextafter,
     .pullback = [](Inputs, V, V g) { return Vars{g}; }},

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
    {.name = "logaddexp", .arity = 2, .commutative = true,
     .define = [](Args a) { return maximum(a[0], a[1]) + softplus(negative_gap(a)); },
     .pullback = [](Inputs a, V, V g) { return split_by_share(a, 1, g); }},
    {.name = "logaddexp2", .arity = 2, .commutative = true, .define = define_logaddexp2,
     .pullback = [](Inputs a, V, V g) { return split_by_share(a, ln2, g); }},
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
    {.name = "deg2rad", .define = [](Args a) { return a[0] * degree; },
     .pullback = [](Inputs, V, V g) { return Vars{g * degree}; }},
    {.name = "rad2deg", .define = [](Args a) { return a[0] * (1 / degree); },
     .pullback = [](Inputs, V, V g) { return Vars{g * (1 / degree)}; }},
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

std::span<const ScalarFn> scalar_table() {
  // Never destroyed, since ops point into it and another thread may still use them at exit.
  static const auto* const table = [] {
    auto* all = new std::vector<ScalarFn>(rows.begin(), rows.end());
    all->insert(all->end(), special_rows().begin(), special_rows().end());
    return all;
  }();
  return *table;
}

const ScalarFn& scalar_fn(std::string_view name) {
  const std::span<const ScalarFn> table = scalar_table();
  const auto found = std::ranges::find(table, name, &ScalarFn::name);
  if (found == table.end()) throw ValueError("there is no scalar function named ", name);
  return *found;
}

}  // namespace gnomon
