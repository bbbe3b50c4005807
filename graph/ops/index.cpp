#include "gnomon/graph/ops/index.h"

#include "gnomon/graph/ops/broadcast.h"
#include "gnomon/graph/ops/elemwise.h"
#include "gnomon/graph/ops/gather.h"
#include "gnomon/graph/ops/layout.h"

namespace gnomon {
namespace {

struct Address {
  Window window;
  int window_rank = 0;
  Dims order;    // Of the window's axes: those that arrays address, then the rest and new ones.
  Vars arrays;   // Padded to one rank.
  Dims placing;  // Moves the arrays' axes from the front to where NumPy puts them.
};

// How many axes the ellipsis stands for. Without one, they are at the end.
int unmentioned_axes(const Var& x, const Subscript& subscript) {
  int mentioned = 0;
  int ellipses = 0;
  for (const auto& item : subscript) {
    mentioned += std::holds_alternative<Var>(item) || std::holds_alternative<Slice>(item) ? 1 : 0;
    ellipses += std::holds_alternative<Ellipsis>(item) ? 1 : 0;
  }
  if (ellipses > 1) throw IndexError("an index can have only one ellipsis");
  if (mentioned > x.rank()) {
    throw IndexError("too many indices: ", mentioned, " were given for a ", x.type());
  }
  return x.rank() - mentioned;
}

Address parse(const Var& x, const Subscript& subscript) {
  Address address;
  Dims others;
  const auto keep = [&](const Slice& slice, Dims& list) {
    address.window.add(slice);
    list.push_back(address.window_rank++);
  };
  // Beside an array, a scalar counts as one too. If they all stand together, so do their axes.
  int place = -1;
  const Var* previous = nullptr;
  const int unmentioned = unmentioned_axes(x, subscript);
  for (const auto& item : subscript) {
    const Var* const var = std::get_if<Var>(&item);
    if (var) {
      if (!is_integer(var->dtype())) {
        throw IndexError("an index must have an integer dtype, not ", var->dtype());
      }
      if (!previous) place = place < 0 ? others.size() : 0;
      if (var->rank() == 0) {
        address.window.add(*var);
      } else {
        keep({}, address.order);
        address.arrays.push_back(*var);
      }
    } else if (const auto* slice = std::get_if<Slice>(&item)) {
      keep(*slice, others);
    } else if (std::holds_alternative<NewAxis>(item)) {
      others.push_back(new_axis);
    } else {
      for (int i = 0; i < unmentioned; ++i) keep({}, others);
    }
    previous = var;
  }
  while (std::ssize(address.window.cuts) < x.rank()) keep({}, others);

  int rank = 0;
  for (const Var& array : address.arrays) rank = std::max(rank, array.rank());
  for (Var& array : address.arrays) array = pad_left(array, rank);
  place = std::max(place, 0);
  address.order = address.order + others;
  address.placing = Dims::range(rank, rank + place) + Dims::range(0, rank) +
                    Dims::range(rank + place, rank + others.size());
  return address;
}

Var window_of(const Var& x, const Address& address) {
  return dimshuffle(address.window.is_whole() ? x : subtensor(x, address.window), address.order);
}

Var write(Write how, const Var& x, const Subscript& subscript, const Var& given) {
  const Address address = parse(x, subscript);
  const int rank = address.placing.size();
  if (given.rank() > rank) {
    throw TypeError(name_of(how), ": a ", given.type(), " has more axes than the ", rank,
                    " that it is written to");
  }
  if (how == Write::add && is_float(given.dtype()) && !is_float(x.dtype())) {
    throw TypeError("inc_subtensor: cannot add ", given.dtype(), " to a tensor of ", x.dtype());
  }
  Var values = unshuffle(pad_left(astype(given, x.dtype()), rank), address.placing, rank);
  if (!address.arrays.empty()) {
    values = scatter(how, window_of(x, address), address.arrays, values);
    how = Write::set;
  }
  values = unshuffle(values, address.order, address.window_rank);
  if (!address.arrays.empty() && address.window.is_whole()) return values;
  return write_subtensor(how, x, address.window, values);
}

}  // namespace

Var index(const Var& x, const Subscript& subscript) {
  const Address address = parse(x, subscript);
  Var result = window_of(x, address);
  if (!address.arrays.empty()) result = dimshuffle(gather(result, address.arrays), address.placing);
  // Even x[:] is a variable of its own, which set_subtensor can tell from x.
  return result == x ? subtensor(x, address.window) : result;
}

Var set_subtensor(const Var& x, const Subscript& subscript, const Var& values) {
  return write(Write::set, x, subscript, values);
}

Var inc_subtensor(const Var& x, const Subscript& subscript, const Var& values) {
  return write(Write::add, x, subscript, values);
}

}  // namespace gnomon
