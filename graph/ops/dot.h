// Products of vectors and matrices.
#pragma once

#include "gnomon/graph/op.h"

namespace gnomon {

// Each operand is a vector or a matrix, or both are stacks of matrices with one rank.
class Dot final : public OpBase<Dot> {
 public:
  static constexpr OpInfo info{.name = "Dot"};

  Types infer(Inputs in) const override;
  Shapes shape(Inputs in) const override;
  Vars pullback(Inputs in, Inputs out, Inputs g) const override;
  Vars batched(Inputs in) const override;
  void run(const Device& device, Frame& f) const override;
};

Var dot(const Var& a, const Var& b);
Var matmul(const Var& a, const Var& b);

// beta * z + alpha * dot(a, b) in one step: a Gemm, or a Gemv where an operand is a vector, or a
// Ger where the inner extent is 1. All are floats of one dtype, and `z` has the product's shape.
// A mismatch between `a` and `b` is blamed on `product_site`, if that is known.
Var gemm(const Var& z, const Var& alpha, const Var& a, const Var& b, const Var& beta,
         Site product_site = {});

}  // namespace gnomon
