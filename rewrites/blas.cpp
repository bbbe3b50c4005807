// A product that is only scaled, transposed and added to something becomes one BLAS call.
#include <cmath>

#include "gnomon/graph/ops/dot.h"
#include "gnomon/graph/ops/layout.h"
#include "gnomon/rewrites/rule.h"

namespace gnomon {
namespace {

// A single divisor whose reciprocal is sure to be in range: a count, or a moderate constant.
bool inverts_safely(const Var& divisor) {
  if (!divisor.type().is_single()) return false;
  if (const auto value = scalar_constant(divisor))
    return std::abs(*value) > 0x1p-64 && std::abs(*value) < 0x1p64;
  const Var& number = divisor.made_by<DimShuffle>() ? divisor.operand(0) : divisor;
  return is_call(number, "cast") && !is_float(number.operand(0).dtype());
}

// The factors that have been taken off a value. Nothing is built until the rule is sure to fire.
class Scale {
 public:
  void negate() { negative_ = !negative_; }

  // Takes factors off `x` for as long as no one else needs the scaled value.
  Var strip(Var x, const Context& context) {
    for (int depth = 0; depth < deepest && context.has_one_use(x); ++depth) {
      const bool multiplies = is_call(x, "multiply");
      if (is_call(x, "negative")) {
        negate();
        x = Var(x.operand(0));
      } else if (multiplies ? x.operand(1).type().is_single()
                            : is_call(x, "divide") && inverts_safely(x.operand(1))) {
        (multiplies ? factors_ : divisors_).push_back(x.operand(1));
        x = Var(x.operand(0));
      } else if (multiplies && x.operand(0).type().is_single()) {
        factors_.push_back(x.operand(0));
        x = Var(x.operand(1));
      } else {
        break;
      }
    }
    return x;
  }

  Var value(DType dtype) const {
    Var result = literal(negative_ ? -1 : 1, dtype);
    for (const Var& factor : factors_) result = result * dimshuffle(factor, {});
    for (const Var& divisor : divisors_) result = result / dimshuffle(divisor, {});
    return result;
  }

 private:
  static constexpr int deepest = 8;

  Vars factors_, divisors_;
  bool negative_ = false;
};

bool is_transpose(const Var& x) {
  const auto* op = x.made_by<DimShuffle>();
  return op && op->order() == Dims{1, 0} && x.operand(0).rank() == 2;
}

// Tries operand `side` of a sum or difference as the product.
Var absorb(const Var& sum, int side, const Context& context) {
  Scale alpha;
  Scale beta;
  Var product = alpha.strip(sum.operand(side), context);
  const bool transposed = is_transpose(product) && context.has_one_use(product);
  if (transposed) product = alpha.strip(product.operand(0), context);
  if (!product.made_by<Dot>() || !context.has_one_use(product)) return {};
  if (is_call(sum, "subtract")) (side == 1 ? alpha : beta).negate();

  const Var z = beta.strip(sum.operand(1 - side), context);
  // Factors inside the product stay there, since they may be what keeps its sums in range.
  const Var& a = product.operand(0);
  const Var& b = product.operand(1);
  return gemm(z, alpha.value(sum.dtype()), transposed ? transpose(b) : a,
              transposed ? transpose(a) : b, beta.value(sum.dtype()), product.node()->site());
}

Vars insert_gemm(const Var& sum, const Context& context) {
  if (sum.rank() < 1 || sum.rank() > 2 ||
      !broadcast_alike(sum.operand(0).type(), sum.operand(1).type()))
    return {};
  for (const int side : {1, 0}) {
    if (const Var result = absorb(sum, side, context)) return {result};
  }
  return {};
}

}  // namespace

void add_blas_rules(RuleSet insert_blas) {
  insert_blas.add("gemm", {"add", "subtract"}, insert_gemm, Effect::rounding).when(is_float);
}

}  // namespace gnomon
