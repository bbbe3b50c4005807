// Random numbers as a pure function of a stream's state.
#pragma once

#include "gnomon/graph/op.h"

namespace gnomon {

// Each with its two parameters. One in brackets is only checked: the variates are standard ones,
// and whoever asked for them scales them, which gives the reparameterised gradient.
enum class Distribution : uint8_t {
  uniform,          // none, [high - low]
  normal,           // none, [scale]
  exponential,      // none, [scale]
  gamma,            // shape, [scale]
  beta,             // a, b
  poisson,          // lam, none
  binomial,         // n, p
  multinomial,      // n, pvals. The last axis is the categories, and n is repeated along it.
  integers,         // low, high
  closed_integers,  // The same, with high included.
};
std::ostream& operator<<(std::ostream& out, Distribution distribution);

// Whether the variates are the same whatever the parameters are.
constexpr bool is_standard(Distribution d) { return d <= Distribution::exponential; }

// Holds a bound of any integer dtype, and the distance between two.
__extension__ using WideInteger = __int128;

// An element of any dtype, converted to T.
template <class T>
T read_as(DType dtype, const std::byte* element) {
  return visit(dtype, [&]<class Stored>(Stored) {
    return static_cast<T>(*reinterpret_cast<const Stored*>(element));
  });
}

// The last axis of `state` holds a key and a count of calls, as uint64. Any axes before it are the
// first axes of `out`, and each position along them is a draw of its own. Every device must give an
// element the value that docs/random.md derives from the state, `serial` and its index in the draw.
struct Draw {
  Distribution distribution;
  uint64_t serial;  // Sets this draw apart from the others of its stream.
  Array state;
  Array first, second;  // Of any dtype, with the rank of `out` and on each axis its extent or 1.
  Array out;            // Dense.
};

// How far rounding may take a sum of probabilities of this dtype from 1.
constexpr double probability_slack(DType dtype) {
  if (dtype == DType::float16) return 2e-3;
  return dtype == DType::float32 ? 1e-6 : 1e-12;
}

// Throws, with the first bad value, unless a draw of this dtype can have these parameters.
void check_parameters(Distribution distribution, DType dtype, const Array& first,
                      const Array& second);

// Variates with these extents, which the parameters must be able to fill. One that the distribution
// lacks may be any scalar. Constant parameters are checked at once, and others at each call.
Var draw(Distribution distribution, DType dtype, const Var& state, uint64_t serial,
         const Var& first, const Var& second, Inputs extents);

}  // namespace gnomon
