// Slices and single positions: the indexing whose result is a view.
#pragma once

#include <optional>

#include "gnomon/graph/device.h"
#include "gnomon/graph/op.h"

namespace gnomon {

// Python's slice. A null bound is left open.
struct Slice {
  Var start{}, stop{}, step{};
};

// What is taken from one axis. The scalars that it has are among the node's inputs, in order.
struct Cut {
  bool position = false, start = false, stop = false, step = false;

  auto fields() const { return std::tuple{position, start, stop, step}; }
  bool operator==(const Cut&) const = default;
};

// A cut for every axis, with their scalars.
struct Window {
  std::vector<Cut> cuts;
  Vars scalars;

  void add(const Slice& slice);
  void add(const Var& position);
  bool is_whole() const { return scalars.empty(); }
};

class Subtensor final : public OpBase<Subtensor> {
 public:
  static constexpr OpInfo info{.name = "Subtensor",
                               .aliasing = Aliasing::view,
                               .parameters_from = 1,
                               .batches_parameters = true};

  explicit Subtensor(std::vector<Cut> cuts) : cuts_(std::move(cuts)) {}
  auto fields() const { return std::tie(cuts_); }

  const std::vector<Cut>& cuts() const { return cuts_; }

  std::string details() const override;
  Types infer(Inputs in) const override;
  Shapes shape(Inputs in) const override;
  Vars pullback(Inputs in, Inputs out, Inputs g) const override;
  Vars batched(Inputs in) const override;
  void run(const Device& device, Frame& f) const override;

 private:
  std::vector<Cut> cuts_;
};

// The inputs are a tensor, the values to write into a window of it, and the window's scalars.
class IncSubtensor final : public OpBase<IncSubtensor> {
 public:
  static constexpr OpInfo info{
      .name = "IncSubtensor", .parameters_from = 2, .batches_parameters = true};

  IncSubtensor(Write write, std::vector<Cut> cuts) : write_(write), cuts_(std::move(cuts)) {}
  auto fields() const { return std::tie(write_, cuts_); }

  std::string details() const override;
  Types infer(Inputs in) const override;
  Shapes shape(Inputs in) const override;
  Vars pullback(Inputs in, Inputs out, Inputs g) const override;
  Vars batched(Inputs in) const override;
  bool may_overwrite(const Node&, int, int input) const override { return input == 0; }
  void run(const Device& device, Frame& f) const override;

 private:
  Write write_;
  std::vector<Cut> cuts_;
};

inline std::string_view name_of(Write write) {
  return write == Write::set ? "set_subtensor" : "inc_subtensor";
}

Var subtensor(const Var& x, const Window& window);

// `values` has the window's rank and the dtype of `x`.
Var write_subtensor(Write write, const Var& x, const Window& window, const Var& values);

Var slice_along(const Var& x, int64_t axis, const Slice& slice);
inline Var flip(const Var& x, int64_t axis) { return slice_along(x, axis, {.step = -1}); }

// The positions that a slice takes from an axis of this length, by Python's rules.
struct Span {
  int64_t start, count, step;
};
Span resolve_slice(int64_t length, std::optional<int64_t> start, std::optional<int64_t> stop,
                   int64_t step);

}  // namespace gnomon
