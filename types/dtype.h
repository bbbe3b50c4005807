// Element types, and NumPy's rules for combining them.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <string_view>
#include <type_traits>

namespace gnomon {

enum class DType : uint8_t {
  bool_,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float16,
  float32,
  float64,
};
inline constexpr int dtype_count = 12;

// Float16 is for storage. Arithmetic on it is done in float32, and rounded.
using Half = _Float16;

template <class T>
inline constexpr bool is_real = std::is_floating_point_v<T> || std::is_same_v<T, Half>;

constexpr bool is_float(DType t) { return t >= DType::float16; }
constexpr bool is_signed(DType t) { return t >= DType::int8 && t <= DType::int64; }
constexpr bool is_unsigned(DType t) { return t >= DType::uint8 && t <= DType::uint64; }
constexpr bool is_integer(DType t) { return is_signed(t) || is_unsigned(t); }

// Calls `f` with a zero of the C++ type that stores `dtype`.
template <class F>
constexpr decltype(auto) visit(DType dtype, F&& f) {
  switch (dtype) {
    case DType::bool_: return f(bool{});
    case DType::int8: return f(int8_t{});
    case DType::int16: return f(int16_t{});
    case DType::int32: return f(int32_t{});
    case DType::int64: return f(int64_t{});
    case DType::uint8: return f(uint8_t{});
    case DType::uint16: return f(uint16_t{});
    case DType::uint32: return f(uint32_t{});
    case DType::uint64: return f(uint64_t{});
    case DType::float16: return f(Half{});
    case DType::float32: return f(float{});
    case DType::float64: break;
  }
  return f(double{});
}

constexpr int64_t item_size(DType dtype) {
  return visit(dtype, [](auto zero) { return int64_t{sizeof zero}; });
}

constexpr DType integer_dtype(int64_t bytes, bool with_sign) {
  const int step = bytes == 8 ? 3 : static_cast<int>(bytes / 2);
  return static_cast<DType>(static_cast<int>(with_sign ? DType::int8 : DType::uint8) + step);
}

template <class T>
inline constexpr DType dtype_of =
    std::is_same_v<T, bool>       ? DType::bool_
    : std::is_same_v<T, Half>     ? DType::float16
    : std::is_same_v<T, float>    ? DType::float32
    : std::is_floating_point_v<T> ? DType::float64
                                  : integer_dtype(sizeof(T), std::is_signed_v<T>);

std::string_view name_of(DType dtype);
DType parse_dtype(std::string_view name);
std::ostream& operator<<(std::ostream& out, DType dtype);

// The smallest dtype that both convert to safely.
DType promote(DType a, DType b);
inline bool casts_safely(DType from, DType to) { return promote(from, to) == to; }

// The narrowest float dtype that `dtype` converts to safely.
inline DType float_for(DType dtype) { return promote(dtype, DType::float16); }

// The dtype that sums and products of `dtype` are formed in.
inline DType working_dtype(DType dtype) { return dtype == DType::float16 ? DType::float32 : dtype; }

}  // namespace gnomon
