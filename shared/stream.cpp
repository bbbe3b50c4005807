#include "gnomon/shared/stream.h"

#include "gnomon/graph/ops/broadcast.h"
#include "gnomon/graph/ops/create.h"
#include "gnomon/graph/ops/elemwise.h"
#include "gnomon/graph/ops/layout.h"
#include "gnomon/graph/ops/leaves.h"
#include "gnomon/graph/ops/shape.h"

namespace gnomon {
namespace {

Vars extents_for(std::string_view method, Vars parameters, const Size& size) {
  if (size) return *size;
  const int rank = std::ranges::max(parameters, {}, &Var::rank).rank();
  for (Var& x : parameters) x = pad_left(x, rank);
  broadcast_static(method, parameters);
  return broadcast_dims(parameters);
}

// A location is added afterwards, but may no more enlarge the result than another parameter may.
Var shifted(std::string_view method, const Var& location, const Var& variates) {
  const Var offset = pad_left(astype(location, variates.dtype()), variates.rank());
  check_fills(method, offset, variates.type().shape);
  const bool could_enlarge = !repeated_axes(variates.type(), offset.type()).empty();
  return (could_enlarge ? broadcast_like(offset, variates) : offset) + variates;
}

Var scaled(const Var& scale, const Var& variates) {
  return astype(scale, variates.dtype()) * variates;
}

}  // namespace

Stream::Stream(uint64_t seed)
    : state_(shared(array<uint64_t>({seed, 0}), "random_state", false, Dims{2})) {
  state_.set_default_update(state_ + constant(array<uint64_t>({0, 1})));
}

void Stream::seed(uint64_t seed) const { state_.set_value(array<uint64_t>({seed, 0})); }

Var Stream::next(Distribution distribution, DType dtype, const Var& first, const Var& second,
                 Inputs extents) {
  return draw(distribution, dtype, state_, serial_++, first, second, extents);
}

Var Stream::random(Inputs size, DType dtype) {
  const Var unit = next(Distribution::uniform, working_dtype(dtype), 0, 1, size);
  // Rounding to the nearest float16 could give 1.
  return dtype == DType::float16 ? astype(floor(unit * 2048) / 2048, dtype) : unit;
}

Var Stream::standard_normal(Inputs size, DType dtype) {
  return astype(next(Distribution::normal, working_dtype(dtype), 0, 1, size), dtype);
}

Var Stream::uniform(const Var& low, const Var& high, const Size& size, DType dtype) {
  const DType working = working_dtype(dtype);
  const Vars extents = extents_for("uniform", {low, high}, size);
  const Var width = astype(astype(high, DType::float64) - astype(low, DType::float64), working);
  const Var unit = next(Distribution::uniform, working, 0, width, extents);
  return astype(shifted("uniform", low, width * unit), dtype);
}

Var Stream::normal(const Var& loc, const Var& scale, const Size& size, DType dtype) {
  const Vars extents = extents_for("normal", {loc, scale}, size);
  const Var standard = next(Distribution::normal, working_dtype(dtype), 0, scale, extents);
  return astype(shifted("normal", loc, scaled(scale, standard)), dtype);
}

Var Stream::exponential(const Var& scale, const Size& size, DType dtype) {
  const Vars extents = extents_for("exponential", {scale}, size);
  const Var standard = next(Distribution::exponential, working_dtype(dtype), 0, scale, extents);
  return astype(scaled(scale, standard), dtype);
}

Var Stream::gamma(const Var& shape, const Var& scale, const Size& size, DType dtype) {
  const Vars extents = extents_for("gamma", {shape, scale}, size);
  const Var standard = next(Distribution::gamma, working_dtype(dtype), shape, scale, extents);
  return astype(scaled(scale, standard), dtype);
}

Var Stream::beta(const Var& a, const Var& b, const Size& size, DType dtype) {
  return next(Distribution::beta, dtype, a, b, extents_for("beta", {a, b}, size));
}

Var Stream::integers(const Var& low, const Var& high, const Size& size, DType dtype,
                     bool endpoint) {
  return next(endpoint ? Distribution::closed_integers : Distribution::integers, dtype, low, high,
              extents_for("integers", {low, high}, size));
}

Var Stream::poisson(const Var& lam, const Size& size) {
  return next(Distribution::poisson, DType::int64, lam, 0, extents_for("poisson", {lam}, size));
}

Var Stream::binomial(const Var& n, const Var& p, const Size& size) {
  return next(Distribution::binomial, DType::int64, n, p, extents_for("binomial", {n, p}, size));
}

Var Stream::multinomial(const Var& n, const Var& pvals, const Size& size) {
  if (pvals.rank() == 0) throw ValueError("multinomial: pvals must have at least one axis");
  const Var trials = n.rank() == 0 ? n : expand_dims(n, {-1});
  const Vars extents = size ? chain(*size, {dim(pvals, pvals.rank() - 1)})
                            : extents_for("multinomial", {trials, pvals}, {});
  return next(Distribution::multinomial, DType::int64, trials, pvals, extents);
}

}  // namespace gnomon
