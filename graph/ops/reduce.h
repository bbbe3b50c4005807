// Reductions along any set of axes.
#pragma once

#include <optional>

#include "gnomon/graph/op.h"
#include "gnomon/graph/scalar/kernel.h"

namespace gnomon {

// Keeps its input's dtype. Float32 sums and products accumulate in float64.
class Reduce final : public OpBase<Reduce> {
 public:
  static constexpr OpInfo info{.name = "Reduce"};

  // With `refuses_empty`, reducing no elements is an error and not the monoid's identity.
  Reduce(Monoid monoid, const Dims& axes, bool refuses_empty)
      : monoid_(monoid), axes_(axes), refuses_empty_(refuses_empty) {}
  auto fields() const { return std::tuple{monoid_, axes_, refuses_empty_}; }

  Monoid monoid() const { return monoid_; }
  const Dims& axes() const { return axes_; }
  void emit(KernelBuilder& builder, Scalar value) const;

  // Sets an output of the frame, and returns it with its reduced axes kept, as `map` wants it.
  Array allocate(Frame& f, const Dims& space, int output) const;

  std::string details() const override { return concat(monoid_, ", axes=", axes_); }
  Types infer(Inputs in) const override;
  Shapes shape(Inputs in) const override;
  Vars pullback(Inputs in, Inputs out, Inputs g) const override;
  Vars batched(Inputs in) const override;
  void run(const Device& device, Frame& f) const override;

 private:
  Monoid monoid_;
  Dims axes_;
  bool refuses_empty_;
};

// Some axes, which may count from the end, or nothing for all of them.
using Axes = std::optional<Dims>;
Dims resolve_axes(const Axes& axes, int rank);

// As in NumPy, narrow integers and bools are summed and multiplied in 64 bits.
Var sum(const Var& x, const Axes& axes = {}, bool keepdims = false);
Var prod(const Var& x, const Axes& axes = {}, bool keepdims = false);
Var mean(const Var& x, const Axes& axes = {}, bool keepdims = false);
Var max(const Var& x, const Axes& axes = {}, bool keepdims = false);
Var min(const Var& x, const Axes& axes = {}, bool keepdims = false);
Var all(const Var& x, const Axes& axes = {}, bool keepdims = false);
Var any(const Var& x, const Axes& axes = {}, bool keepdims = false);

// Over several axes, the position counts through them in C order.
Var argmax(const Var& x, const Axes& axes = {}, bool keepdims = false);
Var argmin(const Var& x, const Axes& axes = {}, bool keepdims = false);

Var reduce(Monoid monoid, const Var& x, const Axes& axes, bool keepdims,
           bool refuses_empty = false);

}  // namespace gnomon
