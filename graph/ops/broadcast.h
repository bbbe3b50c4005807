// The broadcasting rule: only an axis whose type says 1 is repeated, and all others must agree.
#pragma once

#include <optional>
#include <span>

#include "gnomon/graph/frame.h"

namespace gnomon {

// The static shape and the symbolic extents that operands of one rank broadcast to.
Dims broadcast_static(std::string_view operation, Inputs operands, size_t first = 0);
Vars broadcast_dims(Inputs operands, size_t first = 0);

// The shape that the frame's inputs from `first` on broadcast to, if they do.
std::optional<Dims> try_broadcast(const Frame& f, size_t first = 0);

// The same, or an error that names the two operands that disagree.
Dims broadcast_inputs(std::string_view operation, const Frame& f, size_t first = 0);

// An operand at run time, as an error describes it.
struct Shaped {
  Dims declared;
  Dims shape;
  std::string label;
};
Dims broadcast_or_explain(std::string_view operation, std::span<const Shaped> operands);

// Checks that a value can fill `target`: at build time, and at run time for input `i`.
void check_fills(std::string_view operation, const Var& value, const Dims& target);
void check_fills(std::string_view operation, const Frame& f, size_t i, const Dims& target);

// Adds leading axes of extent 1 up to this rank.
Var pad_left(const Var& x, int rank);

// The operands, with their first axes repeated to the extent that those broadcast to.
Vars spread_batch(Vars operands);

// Stands for one member of a batch, where only its shape matters.
Var batch_member(const Var& batch);

// The positions in a batch, as an index array of this rank.
Var batch_positions(const Var& batch, int rank);

// The same axes, once a batch axis has been put before them.
Dims behind_batch(Dims axes);

// The axes along which `operand` is repeated to make `result`.
Dims repeated_axes(const Type& operand, const Type& result);

// The adjoint of broadcasting a value of type `operand`.
Var sum_to(const Var& g, const Type& operand);

}  // namespace gnomon
