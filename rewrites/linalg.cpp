// Linear algebra that is safer or cheaper than the user's spelling.
#include "gnomon/graph/ops/linalg.h"

#include "gnomon/graph/ops/layout.h"
#include "gnomon/rewrites/rule.h"

namespace gnomon {
namespace {

Var log_of_abs_det(const Var& x) {
  if (!is_call(x.operand(0), "abs")) return {};
  const Var& value = x.operand(0).operand(0);
  const bool is_converted = is_call(value, "cast") && is_float(value.dtype());
  const Var& source = is_converted ? value.operand(0) : value;
  if (source.node()->op().key() != "Det") return {};
  return astype(slogdet(source.operand(0))[1], x.dtype());
}

// An inverse that is needed anyway is cheaper to multiply by.
Vars product_with_inverse(const Var& product, const Context& context) {
  for (const bool on_right : {false, true}) {
    const Var& inverse = product.operand(on_right ? 1 : 0);
    if (inverse.node()->op().key() != "LUInverse" || !context.has_one_use(inverse)) continue;
    const Var& b = product.operand(on_right ? 0 : 1);
    if (b.rank() == 1)
      return {dimshuffle(solve_instead_of(inverse, expand_dims(b, {1}), on_right), {0})};
    if (!on_right) return {solve_instead_of(inverse, b, false)};
    return {matrix_transpose(solve_instead_of(inverse, matrix_transpose(b), true))};
  }
  return {};
}

Vars drop_unused_vectors(const Var& values, const Context& context) {
  const Var alone =
      context.has_one_use(values.operand(0)) ? without_vectors(values.operand(0)) : Var();
  return alone ? Vars{alone} : Vars{};
}

}  // namespace

void add_stable_linalg_rules(RuleSet stabilise) {
  stabilise.add("log_abs_det", {"log"}, log_of_abs_det, Effect::widens_range);
}

void add_special_linalg_rules(RuleSet specialise) {
  specialise.add("inverse_to_solve", {"Dot"}, product_with_inverse, Effect::rounding);
  specialise.add("drop_unused_vectors", {"Values"}, drop_unused_vectors, Effect::rounding);
}

}  // namespace gnomon
