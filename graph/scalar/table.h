// The scalar functions. One row gives a function's dtypes, its code and its derivative.
#pragma once

#include <span>

#include "gnomon/graph/node.h"
#include "gnomon/graph/scalar/kernel.h"

namespace gnomon {

// Which dtype a function computes in, given its operands' common dtype, and what it returns.
enum class Signature : uint8_t {
  any,        // That dtype.
  number,     // That dtype, which must not be bool.
  widening,   // That dtype, with bool as int8.
  integral,   // That dtype, which must not be a float.
  shift,      // Both of the last two.
  real,       // The narrowest float that holds each operand.
  quotient,   // That dtype if it is a float, and otherwise float64.
  compare,    // That dtype, returning bool.
  predicate,  // As `real`, returning bool.
  logical,    // Bool.
  choice,     // Bool for the first operand, and the others' common dtype.
};

using Args = std::span<const Scalar>;

struct ScalarFn {
  std::string_view name;
  int arity = 1;
  Signature signature = Signature::real;
  bool commutative = false;
  std::string_view symbol{};  // The infix operator that it prints as, if any.

  Scalar (*define)(Args a) = nullptr;

  // `g` times each partial derivative, given the operands and the result `r`. A null or missing
  // entry is a zero, as is the whole where there is no function.
  Vars (*pullback)(Inputs a, const Var& r, const Var& g) = nullptr;
};

std::span<const ScalarFn> scalar_table();
const ScalarFn& scalar_fn(std::string_view name);

}  // namespace gnomon
