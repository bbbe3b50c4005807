#include "gnomon/rewrites/optimise.h"

#include "gnomon/rewrites/driver.h"
#include "gnomon/rewrites/fuse.h"

namespace gnomon {

Vars optimise(Vars roots, const Mode& mode, const Device& device, Report& report) {
  const auto run = [&](std::initializer_list<Phase> phases, bool expands = false) {
    Pass pass{.rules = {}, .device = &device, .merges = mode.enables("merge"), .expands = expands};
    for (const Rule& rule : all_rules()) {
      const bool belongs = std::ranges::count(phases, rule.phase) > 0;
      if (belongs && rule.rewrite && mode.enables(rule.name)) pass.rules.push_back(&rule);
    }
    if (expands || !pass.rules.empty()) roots = WorkGraph(std::move(pass), report).rewrite(roots);
  };
  using enum Phase;
  // The first pass comes before folding, which would evaluate an unstable form on constants.
  run({stabilise});
  run({canonicalise, lift_shapes, stabilise});
  run({canonicalise, lift_shapes, specialise}, true);
  run({canonicalise, insert_blas});
  return gnomon::fuse(roots, mode, report);
}

}  // namespace gnomon
