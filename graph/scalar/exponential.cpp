// The exponential, the logarithm and their kin. They dominate the time of most models, so they are
// inlined into kernels as argument reduction and a series.
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "gnomon/graph/scalar/maths.h"

namespace gnomon {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

struct Format {
  DType bits;
  int mantissa;
  int bias;
  uint64_t root_half;  // The representation of sqrt(1/2).
  // ln 2 in two parts. The first is short, so that its product with an exponent is exact.
  double ln2_high, ln2_low;
  int exp_terms, log_terms;    // Enough to leave the series' error below a fifth of a unit.
  double exp_least, exp_most;  // Beyond these, exp is 0 or infinite.
};

const Format& format_of(Scalar x) {
  static constexpr Format single{
      .bits = DType::uint32,
      .mantissa = 23,
      .bias = 127,
      .root_half = std::bit_cast<uint32_t>(std::numbers::sqrt2_v<float> / 2),
      .ln2_high = 0x1.62e4p-1,
      .ln2_low = std::numbers::ln2 - 0x1.62e4p-1,
      .exp_terms = 7,
      .log_terms = 4,
      .exp_least = -104,
      .exp_most = 89};
  static constexpr Format wide{.bits = DType::uint64,
                               .mantissa = 52,
                               .bias = 1023,
                               .root_half = std::bit_cast<uint64_t>(std::numbers::sqrt2 / 2),
                               .ln2_high = 0x1.62e42feep-1,
                               .ln2_low = 0x1.a39ef35793c76p-33,
                               .exp_terms = 13,
                               .log_terms = 10,
                               .exp_least = -746,
                               .exp_most = 710};
  return x.dtype() == DType::float32 ? single : wide;
}

// These keep a NaN, and each is one instruction.
Scalar at_least(Scalar x, double bound) { return select(bound > x, bound, x); }
Scalar at_most(Scalar x, double bound) { return select(bound < x, bound, x); }

// exp(x) = 2**k * (1 + rest). The low bits of `exponent` hold k + offset.
struct Split {
  Scalar exponent, rest;
};

Split split_exp(Scalar x, int offset) {
  const Format& format = format_of(x);
  // Adding this rounds to a whole number, and leaves it in the mantissa.
  const double shifter = std::ldexp(1.5, format.mantissa) + offset;
  const Scalar shifted = fma(x, std::numbers::log2e, shifter);
  const Scalar k = shifted - shifter;
  const Scalar r = fma(k, -format.ln2_low, fma(k, -format.ln2_high, x));
  double factorial = std::tgamma(format.exp_terms + 1);
  Scalar series = 1 / factorial;
  for (int n = format.exp_terms; n > 2; --n) {
    factorial /= n;
    series = fma(series, r, 1 / factorial);
  }
  return {bitcast(shifted, format.bits), fma(series, r * r, r)};
}

Scalar power_of_two(Scalar biased_exponent, Scalar model) {
  return bitcast(biased_exponent << format_of(model).mantissa, model.dtype());
}

// For x up to `exp_most`. The scale comes in two factors, since 2**k itself may be out of range.
Scalar exp_bounded_above(Scalar x) {
  const Format& format = format_of(x);
  const auto [exponent, rest] = split_exp(at_least(x, format.exp_least), 2 * format.bias);
  const Scalar half = exponent >> 1;
  const Scalar first = power_of_two(half, x);
  return fma(rest, first, first) * power_of_two(exponent - half, x);
}

// k ln 2 + log(1 + f) + correction, where 1 + f is between sqrt(1/2) and sqrt(2).
Scalar log_near_one(Scalar k, Scalar f, Scalar correction) {
  const Format& format = format_of(f);
  // log(1 + f) = 2 atanh(s), and 2 s = f - s f.
  const Scalar s = f / (f + 2);
  const Scalar z = s * s;
  Scalar series = 2.0 / (2 * format.log_terms + 1);
  for (int n = format.log_terms - 1; n > 0; --n) series = fma(series, z, 2.0 / (2 * n + 1));
  const Scalar small = fma(s, fma(series, z, -f), fma(k, format.ln2_low, correction));
  return fma(k, format.ln2_high, f + small);
}

// log(x * 2**-scaling) + correction, for a normal positive x.
Scalar log_of_normal(Scalar x, Scalar scaling, Scalar correction) {
  const Format& format = format_of(x);
  const uint64_t unit = uint64_t{1} << format.mantissa;
  const Scalar bits = bitcast(x, format.bits);
  // This carries into the exponent just where the mantissa reaches sqrt(2).
  const Scalar moved = bits + bits.with_bits(format.bias * unit - format.root_half);
  const Scalar mantissa = (moved & bits.with_bits(unit - 1)) + bits.with_bits(format.root_half);
  // An integer placed in the mantissa of 2**mantissa is converted by a subtraction.
  const Scalar placed =
      (moved >> format.mantissa) | bits.with_bits((format.bias + format.mantissa) * unit);
  const Scalar k = bitcast(placed, x.dtype()) - (static_cast<double>(unit) + format.bias) - scaling;
  return log_near_one(k, bitcast(mantissa, x.dtype()) - 1, correction);
}

Scalar with_log_limits(Scalar x, Scalar ordinary) {
  const Scalar outside = select(x == 0, x.like(-infinity), std::nan(""));
  return select(x > 0, select(x < infinity, ordinary, x), outside);
}

}  // namespace

Scalar exp(Scalar x) { return exp_bounded_above(at_most(x, format_of(x).exp_most)); }

Scalar expm1(Scalar x) {
  const Format& format = format_of(x);
  // Half the result is computed, since 2**k overflows before the result does.
  const auto [exponent, rest] =
      split_exp(at_least(at_most(x, format.exp_most), -50), format.bias - 1);
  const Scalar half = power_of_two(exponent, x);
  return select(abs(x) < 0x1p-60, x, fma(rest, half, half - 0.5) * 2);
}

Scalar tanh(Scalar x) {
  const auto [exponent, rest] = split_exp(at_most(abs(x), 20) * 2, format_of(x).bias);
  const Scalar scale = power_of_two(exponent, x);
  const Scalar grown = fma(rest, scale, scale - 1);
  return copysign(grown / (grown + 2), x);
}

Scalar sigmoid(Scalar x) {
  const Scalar small = exp_bounded_above(-abs(x));
  return select(x > 0, 1, small) / (small + 1);
}

Scalar softplus(Scalar x) {
  const Scalar small = exp_bounded_above(-abs(x));
  const Scalar halve = small >= 0.5;
  const Scalar f = select(halve, fma(small, 0.5, -0.5), small);
  return at_least(x, 0) + log_near_one(select(halve, x.like(1), 0), f, 0);
}

Scalar log(Scalar x) {
  const Scalar subnormal = x < std::ldexp(1, 1 - format_of(x).bias);
  const Scalar scaling = select(subnormal, x.like(64), 0);
  return with_log_limits(x, log_of_normal(select(subnormal, x * 0x1p64, x), scaling, 0));
}

Scalar log1p(Scalar x) {
  const Scalar sum = x + 1;
  const Scalar lost = (x - (sum - 1)) / sum;
  return select(sum == 1, x, with_log_limits(sum, log_of_normal(sum, 0, lost)));
}

}  // namespace gnomon
