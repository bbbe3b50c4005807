#include "gnomon/types/dims.h"

#include "gnomon/types/error.h"

namespace gnomon {

Dims Dims::filled(int count, int64_t value) {
  Dims dims;
  for (int i = 0; i < count; ++i) dims.push_back(value);
  return dims;
}

Dims Dims::range(int first, int last) {
  Dims dims;
  for (int i = first; i < last; ++i) dims.push_back(i);
  return dims;
}

Dims Dims::without(const Dims& positions) const {
  Dims rest;
  for (int i = 0; i < size_; ++i) {
    if (!positions.contains(i)) rest.push_back(items_[i]);
  }
  return rest;
}

void Dims::refuse_rank() { throw ValueError("a tensor can have at most ", max_rank, " axes"); }

std::ostream& operator<<(std::ostream& out, const Dims& dims) {
  out << '(';
  for (int i = 0; i < dims.size(); ++i) out << (i ? ", " : "") << dims[i];
  return out << (dims.size() == 1 ? ",)" : ")");
}

int64_t element_count(const Dims& shape) {
  // Empty axes are left out of the limit, so that the strides of an empty array cannot overflow.
  int64_t count = 1;
  for (const int64_t extent : shape) {
    if (extent < 0) throw ValueError("the shape ", shape, " has a negative extent");
    if (extent > 0 && (__builtin_mul_overflow(count, extent, &count) || count > max_elements)) {
      throw ValueError("the shape ", shape, " is too large: the limit is 2**40 elements");
    }
  }
  return shape.contains(0) ? 0 : count;
}

int normalise_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    throw AxisError("axis ", axis, " is out of bounds for a tensor of rank ", rank);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Dims normalise_axes(const Dims& axes, int rank) {
  Dims result;
  for (const int64_t axis : axes) {
    const int position = normalise_axis(axis, rank);
    if (result.contains(position)) throw ValueError("the axes ", axes, " repeat axis ", position);
    result.push_back(position);
  }
  std::ranges::sort(result);
  return result;
}

}  // namespace gnomon
