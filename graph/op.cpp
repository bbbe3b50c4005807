#include "gnomon/graph/op.h"

namespace gnomon {

std::string Op::str(bool in_place) const {
  std::string text = details();
  if (in_place) text += text.empty() ? "inplace" : ", inplace";
  return text.empty() ? std::string(traits().name) : concat(traits().name, '{', text, '}');
}

Vars Op::pullback(Inputs /*in*/, Inputs /*out*/, Inputs /*g*/) const {
  throw UndefinedGradientError(str(), " has no gradient");
}

Vars Op::batched(Inputs /*in*/) const {
  throw TypeError("vectorize: ", str(), " has no batched form");
}

Vars Op::expand(Inputs /*in*/) const { throw InternalError(str(), " does not expand"); }

void Op::run(const Device& /*device*/, Frame& /*f*/) const {
  throw InternalError(str(), " cannot run");
}

}  // namespace gnomon
