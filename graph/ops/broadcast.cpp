#include "gnomon/graph/ops/broadcast.h"

#include "gnomon/graph/ops/create.h"
#include "gnomon/graph/ops/layout.h"
#include "gnomon/graph/ops/reduce.h"
#include "gnomon/graph/ops/shape.h"
#include "gnomon/graph/print.h"

namespace gnomon {
namespace {

std::string_view hint(int64_t a, int64_t b) {
  if (a != 1 && b != 1) return "";
  return ". An axis of extent 1 broadcasts only where its type says so: see specify_broadcastable";
}

}  // namespace

Dims broadcast_static(std::string_view operation, Inputs operands, size_t first) {
  Dims shape = Dims::filled(operands[first].rank(), 1);
  for (int axis = 0; axis < shape.size(); ++axis) {
    size_t source = first;
    for (size_t i = first; i < operands.size(); ++i) {
      const int64_t extent = operands[i].type().shape[axis];
      if (extent == 1) continue;
      if (shape[axis] == 1 || shape[axis] == unknown) {
        shape[axis] = extent;
        source = i;
      } else if (!may_agree(shape[axis], extent)) {
        throw ShapeError(operation, ": ", operand_label(operands, source), " has type ",
                         operands[source].type(), " but ", operand_label(operands, i), " has type ",
                         operands[i].type(), ", which differ on axis ", axis);
      }
    }
  }
  return shape;
}

Vars broadcast_dims(Inputs operands, size_t first) {
  Vars extents;
  for (int axis = 0; axis < operands[first].rank(); ++axis) {
    size_t i = first;
    while (i + 1 < operands.size() && operands[i].type().broadcasts(axis)) ++i;
    extents.push_back(dim(operands[i], axis));
  }
  return extents;
}

std::optional<Dims> try_broadcast(const Frame& f, size_t first) {
  Dims shape = Dims::filled(f.input(first).rank(), unknown);
  for (size_t i = first; i < f.inputs().size(); ++i) {
    const Type& type = f.node().inputs()[i].type();
    for (int axis = 0; axis < shape.size(); ++axis) {
      if (type.broadcasts(axis)) continue;
      if (!may_agree(shape[axis], f.input(i).extent(axis))) return std::nullopt;
      shape[axis] = f.input(i).extent(axis);
    }
  }
  std::ranges::replace(shape, unknown, 1);
  return shape;
}

Dims broadcast_inputs(std::string_view operation, const Frame& f, size_t first) {
  if (const auto shape = try_broadcast(f, first)) return *shape;
  std::vector<Shaped> operands;
  for (size_t i = first; i < f.inputs().size(); ++i) {
    operands.push_back({f.node().inputs()[i].type().shape, f.input(i).shape(), f.label(i)});
  }
  return broadcast_or_explain(operation, operands);
}

Dims broadcast_or_explain(std::string_view operation, std::span<const Shaped> operands) {
  Dims shape;
  for (int axis = 0; axis < operands[0].shape.size(); ++axis) {
    const Shaped* model = nullptr;
    for (const Shaped& operand : operands) {
      if (operand.declared[axis] == 1) continue;
      if (!model) model = &operand;
      if (operand.shape[axis] == model->shape[axis]) continue;
      throw ShapeError(operation, ": ", model->label, " has shape ", model->shape, " but ",
                       operand.label, " has shape ", operand.shape, ", which differ on axis ", axis,
                       hint(model->shape[axis], operand.shape[axis]));
    }
    shape.push_back(model ? model->shape[axis] : 1);
  }
  return shape;
}

void check_fills(std::string_view operation, const Var& value, const Dims& target) {
  const auto fills = [](int64_t from, int64_t to) { return from == 1 || may_agree(from, to); };
  if (std::ranges::equal(value.type().shape, target, fills)) return;
  throw ShapeError(operation, ": a value of type ", value.type(), " cannot fill a ",
                   Type{value.dtype(), target});
}

void check_fills(std::string_view operation, const Frame& f, size_t i, const Dims& target) {
  const Dims& shape = f.input(i).shape();
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == target[axis] || f.node().inputs()[i].type().broadcasts(axis)) continue;
    throw ShapeError(operation, ": ", f.label(i), " has shape ", shape,
                     " and cannot fill the shape ", target, hint(shape[axis], unknown));
  }
}

Var pad_left(const Var& x, int rank) {
  if (x.rank() >= rank) return x;
  return dimshuffle(x, Dims::filled(rank - x.rank(), new_axis) + Dims::range(0, x.rank()));
}

Vars spread_batch(Vars operands) {
  const auto model =
      std::ranges::find_if(operands, [](const Var& x) { return !x.type().broadcasts(0); });
  if (model == operands.end()) return operands;
  const Var count = dim(*model, 0);
  for (Var& x : operands) {
    if (x.type().broadcasts(0)) x = broadcast_to(x, chain({count}, tail(dims(x), 1)));
  }
  return operands;
}

Var batch_member(const Var& batch) { return zeros(tail(dims(batch), 1), batch.dtype()); }

Var batch_positions(const Var& batch, int rank) {
  return expand_dims(arange(0, dim(batch, 0)), Dims::range(1, rank));
}

Dims behind_batch(Dims axes) {
  for (int64_t& axis : axes) axis += axis == new_axis ? 0 : 1;
  return axes;
}

Dims repeated_axes(const Type& operand, const Type& result) {
  Dims axes;
  for (int axis = 0; axis < operand.rank(); ++axis) {
    if (operand.broadcasts(axis) && !result.broadcasts(axis)) axes.push_back(axis);
  }
  return axes;
}

Var sum_to(const Var& g, const Type& operand) {
  return sum(g, repeated_axes(operand, g.type()), true);
}

}  // namespace gnomon
