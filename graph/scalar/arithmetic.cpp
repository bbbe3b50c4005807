// Conversion, sign and division: where the processor's instructions and NumPy part ways.
#include <cmath>

#include "gnomon/graph/scalar/maths.h"

namespace gnomon {
namespace {

DType unsigned_like(Scalar x) { return integer_dtype(item_size(x.dtype()), false); }
double width(Scalar x) { return 8.0 * static_cast<double>(item_size(x.dtype())); }
uint64_t sign_bit(Scalar x) { return uint64_t{1} << (8 * item_size(x.dtype()) - 1); }

// What does not fit becomes the least integer.
Scalar truncate(Scalar x, DType to) {
  const double limit = to == DType::int32 ? 0x1p31 : 0x1p63;
  return convert(select((x >= -limit) & (x < limit), x, -limit), to);
}

// The bits move into place, and a product corrects the exponent's bias, subnormals included.
Scalar widen_half(Scalar x) {
  const Scalar bits = convert(bitcast(x, DType::uint16), DType::uint32);
  const Scalar magnitude = (bits & 0x7fff) << 13;
  const Scalar finite = bitcast(bitcast(magnitude, DType::float32) * 0x1p112, DType::uint32);
  const Scalar unsigned_bits = select((bits & 0x7c00) == 0x7c00, magnitude | 0x7f800000, finite);
  return bitcast(unsigned_bits | ((bits & 0x8000) << 16), DType::float32);
}

// Rounds once, to nearest and to even, from float32 or float64.
Scalar narrow_to_half(Scalar x) {
  const bool is_wide = x.dtype() == DType::float64;
  const int mantissa = is_wide ? 52 : 23;
  const int dropped = mantissa - 10;
  const Scalar size = abs(x);
  const Scalar bits = bitcast(size, unsigned_like(x));
  const uint64_t rebias = uint64_t{is_wide ? 1023U - 15 : 127U - 15} << mantissa;
  const uint64_t under_half = (uint64_t{1} << (dropped - 1)) - 1;
  const Scalar normal =
      (bits - bits.with_bits(rebias - under_half) + ((bits >> dropped) & 1)) >> dropped;
  // Adding this rounds to a multiple of the least subnormal, and leaves that in the low bits.
  const Scalar subnormal = bitcast(size + std::ldexp(1, mantissa - 24), bits.dtype());
  const Scalar beyond = select(size != size, bits.like(0x7e00), 0x7c00);
  const Scalar rounded = select(size < 0x1p-14, subnormal, select(size < 65520, normal, beyond));
  const Scalar sign = (bitcast(x, bits.dtype()) >> (width(x) - 16)) & 0x8000;
  return bitcast(convert(rounded | sign, DType::uint16), DType::float16);
}

struct Division {
  Scalar quotient, remainder;
};

// Dividing by 0 gives zeros, and the least integer divided by -1 wraps.
Division divide_integers(Scalar a, Scalar b) {
  const Scalar by_zero = b == 0;
  if (!is_signed(a.dtype())) {
    const Scalar divisor = select(by_zero, 1, b);
    const Scalar quotient = a / divisor;
    return {select(by_zero, 0, quotient), a - quotient * divisor};
  }
  const Scalar divisor = select(by_zero | (b == -1), 1, b);
  const Scalar quotient = a / divisor;
  const Scalar rest = a - quotient * divisor;
  const Scalar overshot = (rest != 0) & ((rest ^ b) < 0);
  const Scalar floored = select(b == -1, -a, select(overshot, quotient - 1, quotient));
  return {select(by_zero, 0, floored), select(overshot, rest + b, rest)};
}

// The remainder is exact, and the quotient is the whole number that goes with it.
Division divide_floats(Scalar a, Scalar b) {
  static constexpr Routine fmod{"fmod", 2, [](const double* x) { return std::fmod(x[0], x[1]); }};
  const Scalar rest = call(fmod, {a, b});
  const Scalar overshot = (rest != 0) & ((rest < 0) ^ (b < 0));
  const Scalar multiple = (a - rest) / b;
  const Scalar near = select(overshot, multiple - 1, multiple);
  const Scalar below = emit(Prim::floor, {near});
  const Scalar whole = select(near - below > 0.5, below + 1, below);
  return {select(b == 0, a / b, select(near == 0, copysign(near, a / b), whole)),
          select(rest == 0, copysign(rest, b), select(overshot, rest + b, rest))};
}

Division divide(Scalar a, Scalar b) {
  return is_float(a.dtype()) ? divide_floats(a, b) : divide_integers(a, b);
}

uint64_t power_by_squaring(const uint64_t* x) {
  uint64_t result = 1;
  for (uint64_t base = x[0], rest = x[1]; rest != 0; rest >>= 1U, base *= base) {
    if (rest & 1U) result *= base;
  }
  return result;
}

}  // namespace

Scalar cast(Scalar x, DType to) {
  if (x.dtype() == to) return x;
  if (x.dtype() == DType::float16) x = widen_half(x);
  if (to == DType::float16)
    return narrow_to_half(is_float(x.dtype()) ? x : convert(x, DType::float32));
  if (to == DType::bool_) return x != 0;
  if (!is_float(x.dtype()) || is_float(to)) return convert(x, to);
  if (to != DType::uint64) {
    return convert(truncate(x, casts_safely(to, DType::int32) ? DType::int32 : DType::int64), to);
  }
  const Scalar high = x >= 0x1p63;
  const Scalar low = convert(truncate(select(high, x - 0x1p63, x), DType::int64), to);
  return select(high, low ^ low.with_bits(sign_bit(low)), low);
}

Scalar abs(Scalar x) {
  if (!is_float(x.dtype())) return is_signed(x.dtype()) ? select(x < 0, -x, x) : x;
  const Scalar bits = bitcast(x, unsigned_like(x));
  return bitcast(bits & bits.with_bits(sign_bit(x) - 1), x.dtype());
}

Scalar copysign(Scalar magnitude, Scalar sign) {
  const Scalar bits = bitcast(sign, unsigned_like(sign));
  const Scalar rest = bitcast(magnitude, bits.dtype()) & bits.with_bits(sign_bit(sign) - 1);
  return bitcast(rest | (bits & bits.with_bits(sign_bit(sign))), sign.dtype());
}

Scalar signbit(Scalar x) { return bitcast(x, integer_dtype(item_size(x.dtype()), true)) < 0; }

Scalar maximum(Scalar a, Scalar b) {
  const Scalar larger = select(a > b, a, b);
  return is_float(a.dtype()) ? select(a != a, a, larger) : larger;
}

Scalar minimum(Scalar a, Scalar b) {
  const Scalar smaller = select(a < b, a, b);
  return is_float(a.dtype()) ? select(a != a, a, smaller) : smaller;
}

Scalar floor_divide(Scalar a, Scalar b) { return divide(a, b).quotient; }
Scalar remainder(Scalar a, Scalar b) { return divide(a, b).remainder; }

Scalar power(Scalar a, Scalar b) {
  static constexpr Routine pow{"pow", 2, [](const double* x) { return std::pow(x[0], x[1]); },
                               power_by_squaring};
  if (is_float(a.dtype())) return call(pow, {a, b});
  const Scalar wide = call(pow, {convert(a, DType::uint64), convert(b, DType::uint64)});
  const Scalar result = convert(wide, a.dtype());
  // A negative power is truncated towards zero, which leaves something only of 1 and -1.
  return is_signed(a.dtype()) ? select((b < 0) & (abs(a) != 1), 0, result) : result;
}

Scalar left_shift(Scalar a, Scalar count) {
  const Scalar fits = convert(count, unsigned_like(a)) < width(a);
  return select(fits, a << select(fits, count, 0), 0);
}

Scalar right_shift(Scalar a, Scalar count) {
  const Scalar fits = convert(count, unsigned_like(a)) < width(a);
  const Scalar shifted = a >> select(fits, count, width(a) - 1);
  return is_signed(a.dtype()) ? shifted : select(fits, shifted, 0);
}

}  // namespace gnomon
