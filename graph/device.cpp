#include "gnomon/graph/device.h"

#include "gnomon/graph/scalar/maths.h"

namespace gnomon {

void Device::copy(Frame& f, const Array& from, const Array& to) const {
  if (from.buffer() == to.buffer() && from.offset() == to.offset() && from.same_layout(to)) return;
  KernelBuilder builder;
  builder.store(cast(builder.input(from.dtype()), to.dtype()));
  map(f, builder.finish(), to.shape(), {from.broadcast_to(to.shape())}, {to});
}

Array Device::reshape(Frame& f, const Array& x, const Dims& shape) const {
  if (const auto view = x.reshaped(shape)) return *view;
  return pack(f, x).reshaped(shape).value();
}

Array Device::pack(Frame& f, const Array& x) const {
  Array dense = f.scratch(x.dtype(), x.shape());
  copy(f, x, dense);
  return dense;
}

}  // namespace gnomon
