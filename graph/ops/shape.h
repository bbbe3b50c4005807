// Shapes as values.
#pragma once

#include <optional>

#include "gnomon/graph/op.h"

namespace gnomon {

class Shape final : public OpBase<Shape> {
 public:
  static constexpr OpInfo info{.name = "Shape", .reads_only_shapes = true};

  Types infer(Inputs in) const override { return {{DType::int64, {in[0].rank()}}}; }
  Shapes shape(Inputs in) const override;
  void run(const Device& device, Frame& f) const override;
};

class Shape_i final : public OpBase<Shape_i> {  // NOLINT(readability-identifier-naming): Theano's.
 public:
  static constexpr OpInfo info{.name = "Shape_i", .reads_only_shapes = true};

  explicit Shape_i(int64_t axis) : axis_(axis) {}
  auto fields() const { return std::tuple{axis_}; }

  int64_t axis() const { return axis_; }

  Types infer(Inputs) const override { return {scalar_of(DType::int64)}; }
  Shapes shape(Inputs) const override { return {Vars{}}; }
  void run(const Device& device, Frame& f) const override;

 private:
  int64_t axis_;
};

// A vector of scalars that have one dtype.
class MakeVector final : public OpBase<MakeVector> {
 public:
  static constexpr OpInfo info{.name = "MakeVector"};

  Types infer(Inputs in) const override { return {{in[0].dtype(), {std::ssize(in)}}}; }
  Shapes shape(Inputs in) const override;
  Vars pullback(Inputs in, Inputs out, Inputs g) const override;
  Vars batched(Inputs in) const override;
  void run(const Device& device, Frame& f) const override;
};

// The inputs are a tensor and the int64 vector that its shape must equal.
class SpecifyShape final : public OpBase<SpecifyShape> {
 public:
  static constexpr OpInfo info{
      .name = "SpecifyShape", .aliasing = Aliasing::identity, .parameters_from = 1};

  Types infer(Inputs in) const override;
  Shapes shape(Inputs in) const override;
  Vars pullback(Inputs, Inputs, Inputs g) const override { return g; }
  Vars batched(Inputs in) const override;
  void run(const Device& device, Frame& f) const override;
};

Var shape(const Var& x);
Var specify_shape(const Var& x, const Var& shape);
Var make_vector(Inputs scalars);

// Extents as int64 scalars: constants where the type knows them.
Var extent(int64_t value);
Var dim(const Var& x, int64_t axis);
Vars dims(const Var& x);
Var product_of(Inputs extents);

// The first `count` elements of a vector, as scalars.
Vars entries(const Var& vector, int64_t count);

// Converts integer scalars to int64, and refuses anything else.
Vars as_integers(std::string_view operation, Vars scalars);

// The value of an integer scalar, where constants or types give it.
std::optional<int64_t> known_integer(const Var& scalar);

}  // namespace gnomon
