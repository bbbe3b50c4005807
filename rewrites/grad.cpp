#include "gnomon/rewrites/grad.h"

#include "gnomon/graph/autodiff/backprop.h"
#include "gnomon/graph/ops/create.h"
#include "gnomon/graph/print.h"
#include "gnomon/rewrites/driver.h"

namespace gnomon {

Vars grad_or_null(const Var& cost, Inputs wrt) {
  if (cost.rank() != 0) throw TypeError("grad: the cost must be a scalar, not a ", cost.type());
  Pass pass;
  for (const Rule& rule : all_rules()) {
    if (rule.phase == Phase::stabilise) pass.rules.push_back(&rule);
  }
  for (const Var& x : wrt) {
    if (!x.node()->is_leaf() || constant_value(x)) pass.pinned.insert(x);
  }
  Report report;
  WorkGraph graph(std::move(pass), report);
  const Vars roots = chain({cost}, wrt);
  const Vars stable = graph.rewrite(roots);

  const Var one = literal(1, is_float(cost.dtype()) ? cost.dtype() : DType::float64);
  Vars gradients =
      backpropagate({{stable[0], broadcast_like(one, stable[0], true)}}, tail(stable, 1));

  // Going back to the user's variables lets `givens` and intermediate inputs reach the gradients.
  VarMap originals;
  for (const NodePtr& node : toposort(roots)) {
    for (const Var& x : outputs_of(node)) {
      if (graph.image(x) != x) originals.emplace(graph.image(x), x);
    }
  }
  if (originals.empty()) return gradients;
  Vars connected = gradients;
  std::erase(connected, Var());
  connected = replace(connected, originals);
  auto next = connected.begin();
  for (Var& gradient : gradients) {
    if (gradient) gradient = *next++;
  }
  return gradients;
}

Vars grad(const Var& cost, Inputs wrt) {
  Vars gradients = grad_or_null(cost, wrt);
  for (size_t i = 0; i < wrt.size(); ++i) {
    if (!gradients[i])
      throw DisconnectedInputError("grad: the cost does not depend on ", describe(wrt[i]));
  }
  return gradients;
}

}  // namespace gnomon
