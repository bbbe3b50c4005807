// The expression graph: an immutable, reference-counted DAG of nodes and their variables.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "gnomon/graph/site.h"
#include "gnomon/types/array.h"
#include "gnomon/types/hash.h"
#include "gnomon/types/type.h"

namespace gnomon {

class Node;
class Op;
using NodePtr = std::shared_ptr<const Node>;
using OpPtr = std::shared_ptr<const Op>;

// One output of a node, which it keeps alive. `==` is identity.
class Var {
 public:
  Var() = default;
  Var(NodePtr node, int index) : node_(std::move(node)), index_(index) {}

  // A number is a weak constant: as in NumPy 2, it takes the dtype of what it is combined with.
  template <class T>
    requires std::is_arithmetic_v<T>
  Var(T number) {
    if constexpr (std::is_floating_point_v<T>) {
      *this = weak(scalar_array<double>(number));
    } else if constexpr (std::is_same_v<T, bool>) {
      *this = weak(scalar_array(number));
    } else {
      *this = weak(std::in_range<int64_t>(number) ? scalar_array<int64_t>(number)
                                                  : scalar_array<uint64_t>(number));
    }
  }

  explicit operator bool() const { return node_ != nullptr; }
  const NodePtr& node() const {
    if (!node_) refuse_null();
    return node_;
  }
  int index() const { return index_; }

  const Type& type() const;
  DType dtype() const { return type().dtype; }
  int rank() const { return type().rank(); }

  // The name is a label for people, and the one thing about a variable that may change.
  const std::string& name() const;
  void set_name(std::string name) const;

  // The op that makes this variable, if it is a `T`.
  template <class T>
  const T* made_by() const;
  const Var& operand(size_t i) const;

  size_t hash() const { return mix(reinterpret_cast<uintptr_t>(node_.get()), index_); }
  bool operator==(const Var&) const = default;

 private:
  static Var weak(Array value);
  [[noreturn]] static void refuse_null();

  NodePtr node_;
  int index_ = 0;
};

using Vars = std::vector<Var>;
using VarPairs = std::vector<std::pair<Var, Var>>;
using Inputs = const Vars&;
using Types = std::vector<Type>;

// An op applied to inputs. Inputs, constants and shared variables are nodes too, with no inputs.
class Node {
 public:
  Node(OpPtr op, Vars inputs, Types types, Site site);
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  const Op& op() const { return *op_; }
  const OpPtr& op_ptr() const { return op_; }
  const Vars& inputs() const { return inputs_; }
  const Types& types() const { return types_; }
  int output_count() const { return static_cast<int>(types_.size()); }
  Site site() const { return site_; }
  bool is_leaf() const { return inputs_.empty(); }

  // The same op, types, names and site over other inputs, whose types must broadcast alike.
  NodePtr with_inputs(Vars inputs) const;

 private:
  friend class Var;

  OpPtr op_;
  Vars inputs_;
  Types types_;
  Site site_;
  mutable std::vector<std::string> names_;  // Empty until an output is named.
};

inline const Type& Var::type() const { return node()->types()[index_]; }
inline const Var& Var::operand(size_t i) const { return node()->inputs()[i]; }

Vars outputs_of(const NodePtr& node);

// Builds a node, after the op has checked its inputs.
Vars apply_op(OpPtr op, Vars inputs);

}  // namespace gnomon
