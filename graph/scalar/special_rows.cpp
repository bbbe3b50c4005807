// The scalar table's rows for the functions of scipy.special.
#include <cmath>
#include <numbers>

#include "gnomon/graph/ops/elemwise.h"
#include "gnomon/graph/ops/undefined.h"
#include "gnomon/graph/scalar/maths.h"
#include "gnomon/graph/scalar/rows.h"
#include "gnomon/graph/scalar/special.h"

namespace gnomon {
namespace {

using enum Signature;
using V = const Var&;

constexpr double erf_slope = 2 * std::numbers::inv_sqrtpi;

Var digamma(V x) { return elemwise("digamma", {x}); }
Var polygamma(V n, V x) { return elemwise("polygamma", {n, x}); }
Var erfcx_derivative(V n, V x) { return elemwise("erfcx_derivative", {n, x}); }
Var bessel_i(V n, V x) { return elemwise("bessel_i", {n, x}); }
Var xlogy(V x, V y) { return elemwise("xlogy", {x, y}); }

// The terms of a log-density grow with its parameters and cancel, so they are summed in float64.
Var wide(V x) { return astype(x, DType::float64); }

Var gamma_density(V shape, V at) {
  const Var a = wide(shape);
  const Var x = wide(at);
  return where(equal(x, HUGE_VAL), 0, exp(xlogy(a - 1, x) - x - elemwise("gammaln", {a})));
}

Vars betainc_pullback(Inputs in, V r, V g) {
  const Var a = wide(in[0]);
  const Var b = wide(in[1]);
  const Var x = wide(in[2]);
  const Var log_density = xlogy(a - 1, x) + xlogy(b - 1, 1 - x) - elemwise("betaln", {a, b});
  return {undefined_gradient(g * r, "betainc in a"), undefined_gradient(g * r, "betainc in b"),
          g * exp(log_density)};
}

// Near 1/2 the odds are near 1, and it is their distance from 1 that must be accurate.
Scalar logit(Scalar p) { return select(p > 0.25, log1p((2 * p - 1) / (1 - p)), log(p / (1 - p))); }

// clang-format off
constexpr auto rows = std::to_array<ScalarFn>({
    // The error function
    {.name = "erf", .signature = quotient, .define = GNOMON_LIBM(erf, 1, x[0]),
     .pullback = [](Inputs a, V, V g) { return Vars{g * (erf_slope * exp(-square(a[0])))}; }},
    {.name = "erfc", .signature = quotient, .define = GNOMON_LIBM(erfc, 1, x[0]),
     .pullback = [](Inputs a, V, V g) { return Vars{g * (-erf_slope * exp(-square(a[0])))}; }},
    {.name = "erfcx", .signature = quotient, .define = GNOMON_CALL(special, erfcx, 1, x[0]),
     .pullback = [](Inputs a, V, V g) { return Vars{g * erfcx_derivative(1, a[0])}; }},
    {.name = "erfcx_derivative", .arity = 2, .signature = quotient,
     .define = GNOMON_CALL(special, erfcx_derivative, 2, x[0], x[1]),
     .pullback = [](Inputs a, V, V g) {
       return Vars{Var(), g * erfcx_derivative(a[0] + 1, a[1])};
     }},
    {.name = "erfinv", .signature = quotient, .define = GNOMON_CALL(special, erfinv, 1, x[0]),
     .pullback = [](Inputs, V r, V g) { return Vars{g * (exp(square(r)) / erf_slope)}; }},

    // The gamma and beta functions
    {.name = "gamma", .signature = quotient, .define = GNOMON_LIBM(tgamma, 1, x[0]),
     .pullback = [](Inputs a, V r, V g) { return Vars{g * (r * digamma(a[0]))}; }},
    {.name = "gammaln", .signature = quotient, .define = GNOMON_CALL(special, gammaln, 1, x[0]),
     .pullback = [](Inputs a, V, V g) { return Vars{g * digamma(a[0])}; }},
    {.name = "digamma", .signature = quotient, .define = GNOMON_CALL(special, digamma, 1, x[0]),
     .pullback = [](Inputs a, V, V g) { return Vars{g * polygamma(1, a[0])}; }},
    {.name = "polygamma", .arity = 2, .signature = quotient,
     .define = GNOMON_CALL(special, polygamma, 2, x[0], x[1]),
     .pullback = [](Inputs a, V, V g) { return Vars{Var(), g * polygamma(a[0] + 1, a[1])}; }},
    {.name = "gammainc", .arity = 2, .signature = quotient,
     .define = GNOMON_CALL(special, gammainc, 2, x[0], x[1]),
     .pullback = [](Inputs a, V r, V g) {
       return Vars{undefined_gradient(g * r, "gammainc in a"), g * gamma_density(a[0], a[1])};
     }},
    {.name = "gammaincc", .arity = 2, .signature = quotient,
     .define = GNOMON_CALL(special, gammaincc, 2, x[0], x[1]),
     .pullback = [](Inputs a, V r, V g) {
       return Vars{undefined_gradient(g * r, "gammaincc in a"), -g * gamma_density(a[0], a[1])};
     }},
    {.name = "betaln", .arity = 2, .signature = quotient, .commutative = true,
     .define = GNOMON_CALL(special, betaln, 2, x[0], x[1]),
     .pullback = [](Inputs a, V, V g) {
       const Var of_sum = digamma(wide(a[0]) + wide(a[1]));
       return Vars{g * (digamma(wide(a[0])) - of_sum), g * (digamma(wide(a[1])) - of_sum)};
     }},
    {.name = "betainc", .arity = 3, .signature = quotient,
     .define = GNOMON_CALL(special, betainc, 3, x[0], x[1], x[2]), .pullback = betainc_pullback},

    // Others
    {.name = "bessel_i", .arity = 2, .signature = quotient,
     .define = GNOMON_CALL(special, bessel_i, 2, x[0], x[1]),
     .pullback = [](Inputs a, V, V g) {
       return Vars{Var(), g * (bessel_i(abs(a[0] - 1), a[1]) / 2 + bessel_i(a[0] + 1, a[1]) / 2)};
     }},
    {.name = "logit", .signature = quotient, .define = [](Args a) { return logit(a[0]); },
     .pullback = [](Inputs a, V, V g) { return Vars{g / (a[0] * (1 - a[0]))}; }},
    {.name = "xlogy", .arity = 2, .signature = quotient,
     .define = [](Args a) { return select((a[0] == 0) & (a[1] == a[1]), 0, a[0] * log(a[1])); },
     .pullback = [](Inputs a, V, V g) {
       return Vars{xlogy(g, a[1]), g * (a[0] / where(equal(a[0], 0) & equal(a[1], 0), 1, a[1]))};
     }},
});
// clang-format on

}  // namespace

std::span<const ScalarFn> special_rows() { return rows; }

}  // namespace gnomon
