// Compiled once for each instruction set. Everything here is local or inlined: a shared inline
// function could otherwise reach a processor that cannot run it.
#include "gnomon/backends/cpu/loops.h"

#include <sleef.h>

#include <bit>
#include <cstring>

namespace gnomon::cpu {
namespace {

// SLEEF's deterministic variants, whose result in one lane does not depend on the others.
#if defined(__AVX512F__)
constexpr int vector_bytes = 64;
#define GNOMON_SLEEF(name, ulp) \
  Sleef_finz_##name##f16_##ulp##avx512f, Sleef_finz_##name##d8_##ulp##avx512f
#elif defined(__AVX2__)
constexpr int vector_bytes = 32;
#define GNOMON_SLEEF(name, ulp) Sleef_finz_##name##f8_##ulp##avx2, Sleef_finz_##name##d4_##ulp##avx2
#else
constexpr int vector_bytes = 16;
#define GNOMON_SLEEF(name, ulp) Sleef_cinz_##name##f4_##ulp##sse2, Sleef_cinz_##name##d2_##ulp##sse2
#endif
constexpr bool has_fma = vector_bytes > 16;

// Bools are handled as bytes, which vectorise, and float16 as its bits.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t,
                                  std::conditional_t<std::is_same_v<T, Half>, uint16_t, T>>;

// The type in which arithmetic on T wraps, where it might otherwise be undefined.
template <class T>
using Wrapping =
    std::conditional_t<is_real<T>, T, std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>>;

template <Prim P, class T>
auto compute(T a, T b, T c) {
  using enum Prim;
  using W = Wrapping<T>;
  constexpr bool single = std::is_same_v<T, float>;
  // clang-format off
  if constexpr (P == add) return T(W(a) + W(b));
  else if constexpr (P == sub) return T(W(a) - W(b));
  else if constexpr (P == mul) return T(W(a) * W(b));
  else if constexpr (P == div) return T(a / b);
  else if constexpr (P == neg) return T(-W(a));
  else if constexpr (P == lt) return uint8_t(a < b);
  else if constexpr (P == le) return uint8_t(a <= b);
  else if constexpr (P == eq) return uint8_t(a == b);
  else if constexpr (P == ne) return uint8_t(a != b);
  else if constexpr (P == bit_and) return T(a & b);
  else if constexpr (P == bit_or) return T(a | b);
  else if constexpr (P == bit_xor) return T(a ^ b);
  else if constexpr (P == shl) return T(W(a) << b);
  else if constexpr (P == shr) return T(a >> b);
  else if constexpr (P == fma && !has_fma) return a * b + c;
  else if constexpr (P == fma) return T(single ? __builtin_fmaf(a, b, c) : __builtin_fma(a, b, c));
  else if constexpr (P == sqrt) return T(single ? __builtin_sqrtf(a) : __builtin_sqrt(a));
  else if constexpr (P == floor) return T(single ? __builtin_floorf(a) : __builtin_floor(a));
  else if constexpr (P == ceil) return T(single ? __builtin_ceilf(a) : __builtin_ceil(a));
  else if constexpr (P == trunc) return T(single ? __builtin_truncf(a) : __builtin_trunc(a));
  else if constexpr (P == rint) return T(single ? __builtin_rintf(a) : __builtin_rint(a));
  else return a;
  // clang-format on
}

// Unused operands point at the first, so all three can be read.
template <Prim P, class T>
void map_loop(const void* a, const void* b, const void* c, void* __restrict out, int64_t count,
              const Routine* /*routine*/) {
  using R = decltype(compute<P, T>({}, {}, {}));
  for (int64_t i = 0; i < count; ++i) {
    static_cast<R*>(out)[i] = compute<P>(static_cast<const T*>(a)[i], static_cast<const T*>(b)[i],
                                         static_cast<const T*>(c)[i]);
  }
}

template <class T>
void select_loop(const void* test, const void* a, const void* b, void* __restrict out,
                 int64_t count, const Routine* /*routine*/) {
  for (int64_t i = 0; i < count; ++i) {
    const T first = static_cast<const T*>(a)[i];
    const T second = static_cast<const T*>(b)[i];
    static_cast<T*>(out)[i] = static_cast<const uint8_t*>(test)[i] ? first : second;
  }
}

template <class From, class To>
void convert_loop(const void* a, const void* /*b*/, const void* /*c*/, void* __restrict out,
                  int64_t count, const Routine* /*routine*/) {
  for (int64_t i = 0; i < count; ++i) {
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): int8 is a number here.
    static_cast<To*>(out)[i] = static_cast<To>(static_cast<const From*>(a)[i]);
  }
}

template <class T>
void routine_loop(const void* a, const void* b, const void* c, void* out, int64_t count,
                  const Routine* routine) {
  using Wide = std::conditional_t<is_real<T>, double, uint64_t>;
  for (int64_t i = 0; i < count; ++i) {
    const auto at = [&](const void* operand) { return Wide{static_cast<const T*>(operand)[i]}; };
    const Wide arguments[] = {at(a), at(b), at(c)};  // NOLINT(modernize-avoid-c-arrays)
    if constexpr (is_real<T>) {
      static_cast<T*>(out)[i] = static_cast<T>(routine->real(arguments));
    } else {
      static_cast<T*>(out)[i] = routine->integer(arguments);
    }
  }
}

template <class T, auto Function>
void vector_loop(const void* a, const void* b, const void* /*c*/, void* out, int64_t count,
                 const Routine* /*routine*/) {
  using Vector [[gnu::vector_size(vector_bytes)]] = T;
  const auto step = [&](int64_t at, size_t bytes) {
    Vector x{};
    Vector y{};
    std::memcpy(&x, static_cast<const T*>(a) + at, bytes);
    std::memcpy(&y, static_cast<const T*>(b) + at, bytes);
    if constexpr (requires { Function(x); }) {
      x = Function(x);
    } else {
      x = Function(x, y);
    }
    std::memcpy(static_cast<T*>(out) + at, &x, bytes);
  };
  constexpr int64_t width = vector_bytes / sizeof(T);
  int64_t i = 0;
  for (; i + width <= count; i += width) step(i, vector_bytes);
  if (i < count) step(i, (count - i) * sizeof(T));
}

template <auto Single, auto Double>
Loop vectorised(DType dtype) {
  return dtype == DType::float32 ? vector_loop<float, Single> : vector_loop<double, Double>;
}

// SLEEF's hyperbolic functions and its float64 power overflow too early, and its gamma functions
// lose digits at negative arguments, so they are left out.
Loop find_routine(std::string_view name, DType dtype) {
  if (!is_float(dtype)) return routine_loop<uint64_t>;
  if (name == "sin") return vectorised<GNOMON_SLEEF(sin, u10)>(dtype);
  if (name == "cos") return vectorised<GNOMON_SLEEF(cos, u10)>(dtype);
  if (name == "tan") return vectorised<GNOMON_SLEEF(tan, u10)>(dtype);
  if (name == "asin") return vectorised<GNOMON_SLEEF(asin, u10)>(dtype);
  if (name == "acos") return vectorised<GNOMON_SLEEF(acos, u10)>(dtype);
  if (name == "atan") return vectorised<GNOMON_SLEEF(atan, u10)>(dtype);
  if (name == "atan2") return vectorised<GNOMON_SLEEF(atan2, u10)>(dtype);
  if (name == "pow" && dtype == DType::float32) return vectorised<GNOMON_SLEEF(pow, u10)>(dtype);
  if (name == "exp2") return vectorised<GNOMON_SLEEF(exp2, u10)>(dtype);
  if (name == "log2") return vectorised<GNOMON_SLEEF(log2, u10)>(dtype);
  if (name == "log10") return vectorised<GNOMON_SLEEF(log10, u10)>(dtype);
  if (name == "cbrt") return vectorised<GNOMON_SLEEF(cbrt, u10)>(dtype);
  if (name == "erf") return vectorised<GNOMON_SLEEF(erf, u10)>(dtype);
  if (name == "erfc") return vectorised<GNOMON_SLEEF(erfc, u15)>(dtype);
  return dtype == DType::float32 ? routine_loop<float> : routine_loop<double>;
}

template <class T, Prim... Candidates>
Loop among(Prim prim) {
  Loop loop = nullptr;
  static_cast<void>(((prim == Candidates && (loop = map_loop<Candidates, T>)) || ...));
  return loop;
}

// Wherever sign makes no difference, the unsigned loop serves both.
template <class T>
Loop find_typed(const Instr& instr) {
  using enum Prim;
  if (instr.prim == convert) {
    return visit(instr.dtype, []<class To>(To) -> Loop {
      if constexpr (std::is_same_v<To, Half>) {
        return nullptr;
      } else {
        return convert_loop<T, To>;
      }
    });
  }
  if (const Loop loop = among<T, div, lt, le>(instr.prim)) return loop;
  if constexpr (is_real<T>) {
    if (instr.prim == select) return select_loop<T>;
    return among<T, add, sub, mul, neg, eq, ne, fma, sqrt, floor, ceil, trunc, rint, bitcast>(
        instr.prim);
  } else {
    using U = std::make_unsigned_t<T>;
    if (instr.prim == select) return select_loop<U>;
    if (instr.prim == shr) return map_loop<shr, T>;
    return among<U, add, sub, mul, neg, eq, ne, bit_and, bit_or, bit_xor, shl, bitcast>(instr.prim);
  }
}

[[gnu::flatten]] Loop find(const Instr& instr, DType operand) {
  if (instr.prim == Prim::call) return find_routine(instr.routine->name, operand);
  return visit(operand, [&]<class T>(T) { return find_typed<Stored<T>>(instr); });
}

template <Monoid M, class T>
T fold(T total, T value) {
  if constexpr (M == Monoid::add) return compute<Prim::add>(total, value, value);
  if constexpr (M == Monoid::mul) return compute<Prim::mul>(total, value, value);
  const T chosen = (M == Monoid::max ? total > value : total < value) ? total : value;
  return total != total ? total : chosen;  // NOLINT(misc-redundant-expression): the test for NaN.
}

template <Monoid M, class T>
void combine(void* __restrict total, const void* __restrict values, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    static_cast<T*>(total)[i] =
        fold<M>(static_cast<T*>(total)[i], static_cast<const T*>(values)[i]);
  }
}

template <Monoid M, class T>
void spread(void* lanes, int lane_count, const void* values, int64_t count) {
  for (int64_t i = 0; i < count; i += lane_count) {
    combine<M, T>(lanes, static_cast<const T*>(values) + i,
                  count - i < lane_count ? count - i : lane_count);
  }
}

template <Monoid M, class T>
void collapse(void* lanes, int lane_count, void* total) {
  T* const lane = static_cast<T*>(lanes);
  for (int half = lane_count / 2; half > 0; half /= 2) {
    for (int i = 0; i < half; ++i) lane[i] = fold<M>(lane[i], lane[i + half]);
  }
  *static_cast<T*>(total) = fold<M>(*static_cast<T*>(total), lane[0]);
}

template <Monoid M, class T>
constexpr Folds folds_of{combine<M, T>, spread<M, T>, collapse<M, T>};

[[gnu::flatten]] Folds folds(Monoid monoid, DType dtype) {
  return visit(dtype, [&]<class T>(T) {
    switch (monoid) {
      case Monoid::add: return folds_of<Monoid::add, Stored<T>>;
      case Monoid::mul: return folds_of<Monoid::mul, Stored<T>>;
      case Monoid::max: return folds_of<Monoid::max, Stored<T>>;
      case Monoid::min: break;
    }
    return folds_of<Monoid::min, Stored<T>>;
  });
}

}  // namespace

constinit const Loops GNOMON_LOOPS{vector_bytes, has_fma, find, folds};

}  // namespace gnomon::cpu
