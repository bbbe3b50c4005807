// Softmax and its logarithmic kin. Each is one op while the graph is stabilised and differentiated,
// and then expands into reductions that fuse with their neighbours.
#pragma once

#include "gnomon/graph/ops/reduce.h"

namespace gnomon {

class Softmax final : public OpBase<Softmax> {
 public:
  static constexpr OpInfo info{.name = "Softmax", .expands = true};
  enum class Form : uint8_t { plain, log, log_sum };

  // The `log_sum` form keeps the reduced axes.
  Softmax(Form form, const Dims& axes) : form_(form), axes_(axes) {}
  auto fields() const { return std::tuple{form_, axes_}; }

  Form form() const { return form_; }
  const Dims& axes() const { return axes_; }

  std::string details() const override;
  Types infer(Inputs in) const override;
  Shapes shape(Inputs in) const override;
  Vars pullback(Inputs in, Inputs out, Inputs g) const override;
  Vars batched(Inputs in) const override;
  Vars expand(Inputs in) const override;

 private:
  Form form_;
  Dims axes_;
};

Var softmax(const Var& x, const Axes& axes = Dims{-1});
Var log_softmax(const Var& x, const Axes& axes = Dims{-1});
Var logsumexp(const Var& x, const Axes& axes = {}, bool keepdims = false);

}  // namespace gnomon
