#include "gnomon/types/dtype.h"

#include <algorithm>
#include <array>

#include "gnomon/types/error.h"

namespace gnomon {
namespace {

constexpr std::array<std::string_view, dtype_count> names{
    "bool",   "int8",   "int16",  "int32",   "int64",   "uint8",
    "uint16", "uint32", "uint64", "float16", "float32", "float64"};

}  // namespace

std::string_view name_of(DType dtype) { return names.at(static_cast<size_t>(dtype)); }

DType parse_dtype(std::string_view name) {
  const auto* found = std::ranges::find(names, name);
  if (found == names.end()) {
    throw TypeError("the dtype ", name,
                    " is not supported: use bool, an integer dtype, float16, float32 or float64");
  }
  return static_cast<DType>(found - names.begin());
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << name_of(dtype); }

DType promote(DType a, DType b) {
  if (a > b) std::swap(a, b);
  if (a == DType::bool_ || a == b) return b;
  if (is_float(b)) {
    if (is_float(a) || item_size(a) < item_size(b)) return b;
    return item_size(a) == 2 ? DType::float32 : DType::float64;
  }
  if (is_signed(a) == is_signed(b)) return b;
  if (item_size(a) > item_size(b)) return a;
  return b == DType::uint64 ? DType::float64 : integer_dtype(2 * item_size(b), true);
}

}  // namespace gnomon
