#include "gnomon/rewrites/grad.h"

#include "gnomon/graph/ops/create.h"
#include "gnomon/graph/print.h"
#include "gnomon/rewrites/driver.h"

namespace gnomon {

Vars stable_pullback(const std::vector<Seed>& seeds, Inputs wrt, Inputs held) {
  Vars roots = chain(wrt, held);
  Pass pass;
  for (const Rule& rule : all_rules()) {
    if (rule.phase == Phase::stabilise) pass.rules.push_back(&rule);
  }
  for (const Seed& seed : seeds) {
    if (!std::ranges::equal(seed.variable.type().shape, seed.cotangent.type().shape, may_agree)) {
      throw TypeError("grad: a ", seed.cotangent.type(), " cannot be the gradient for ",
                      describe(seed.variable), ", which is a ", seed.variable.type());
    }
    if (seed.is_whole) roots.push_back(seed.variable);
  }
  for (const Var& x : roots) {
    if (!x.node()->is_leaf() || constant_value(x)) pass.pinned.insert(x);
  }
  for (const Seed& seed : seeds) roots.push_back(seed.variable);
  Report report;
  WorkGraph graph(std::move(pass), report);
  graph.rewrite(roots);

  std::vector<Seed> stable_seeds = seeds;
  for (Seed& seed : stable_seeds) seed.variable = graph.image(seed.variable);
  Vars gradients = backpropagate(stable_seeds, graph.images(wrt), graph.images(held));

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

Seed seed_of(const Var& cost) {
  if (cost.rank() != 0) throw TypeError("grad: the cost must be a scalar, not a ", cost.type());
  const Var one = literal(1, is_float(cost.dtype()) ? cost.dtype() : DType::float64);
  return {cost, broadcast_like(one, cost, true)};
}

Vars grad(const Var& cost, Inputs wrt) {
  Vars gradients = stable_pullback({seed_of(cost)}, wrt);
  for (size_t i = 0; i < wrt.size(); ++i) {
    if (!gradients[i])
      throw DisconnectedInputError("grad: the cost does not depend on ", describe(wrt[i]));
  }
  return gradients;
}

}  // namespace gnomon
