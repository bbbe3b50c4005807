// The memory behind `gnomon.Array`, and the work that is done on it at once. Python checks the
// positions and axes that it asks for.
#include "bindings.h"
#include "gnomon/backends/cpu/cpu.h"
#include "gnomon/graph/ops/elemwise.h"
#include "gnomon/graph/ops/leaves.h"
#include "gnomon/graph/ops/upsample.h"
#include "gnomon/graph/ops/view.h"
#include "gnomon/graph/scalar/maths.h"

namespace gnomon::python {
namespace {

// Smaller work is not worth giving up the interpreter's lock for.
constexpr int64_t many_elements = 1 << 15;

// An Array that does not turn into NumPy's on its way to Python.
struct Strided {
  Array array;
};

Strided held(Array array) {
  array.buffer()->lent = true;
  return {std::move(array)};
}

// Runs the commands that `record` puts in a frame, to write to `target`.
template <class Record>
void write_now(const Array& target, Record record) {
  if (!target.buffer()->may_write()) throw ValueError("the array is read-only");
  if (target.may_overlap_itself()) {
    throw ValueError("cannot write to an array whose elements may share memory: it has shape ",
                     target.shape(), " and strides ", target.strides());
  }
  const Var written = input({}, tensor_of(target.dtype(), target.rank()));
  Frame f(*written.node(), {});
  record(cpu::device(), f);
  PythonCaller caller;
  if (target.size() > many_elements) caller.will_block();
  f.finish();
}

// `source` in the shape of `target`, where writing one element cannot change another's operand.
Array operand_for(const Device& device, Frame& f, const Array& source, const Array& target) {
  const int added = target.rank() - source.rank();
  bool fits = added >= 0;
  for (int axis = 0; fits && axis < source.rank(); ++axis)
    fits = source.extent(axis) == 1 || source.extent(axis) == target.extent(added + axis);
  if (!fits) {
    throw ShapeError("a value of shape ", source.shape(), " cannot be broadcast to the shape ",
                     target.shape(), " of the array");
  }
  const auto [low, high] = source.bounds();
  const auto [first, last] = target.bounds();
  const bool clashes = low < last && first < high && !source.same_view(target);
  return (clashes ? device.pack(f, source) : source).broadcast_to(target.shape());
}

void assign(const Strided& target, const Strided& source) {
  write_now(target.array, [&](const Device& device, Frame& f) {
    device.copy(f, operand_for(device, f, source.array, target.array), target.array);
  });
}

// target = function(target, operand), computed in `dtype`.
void update(const Strided& target, std::string_view function, DType dtype, const Strided& operand) {
  const Array& out = target.array;
  KernelBuilder builder;
  const std::array operands{cast(builder.input(out.dtype()), dtype),
                            cast(builder.input(operand.array.dtype()), dtype)};
  builder.store(cast(Elemwise(&scalar_fn(function), dtype).emit(operands), out.dtype()));
  write_now(out, [&](const Device& device, Frame& f) {
    device.map(f, builder.finish(), out.shape(), {out, operand_for(device, f, operand.array, out)},
               {out});
  });
}

// The same bytes as another dtype. The last axis makes up for a change of item size.
Strided reinterpreted(const Strided& self, DType dtype) {
  const Array& x = self.array;
  const int64_t from = item_size(x.dtype());
  const int64_t to = item_size(dtype);
  Dims shape = x.shape();
  Dims strides = x.strides();
  if (const int last = x.rank() - 1; from != to) {
    if (last < 0 || (shape[last] > 1 && strides[last] != from) || shape[last] * from % to != 0) {
      throw ValueError("view: to see ", x.dtype(), " as ", dtype, ", the last axis must be ",
                       "contiguous and a multiple of ", to, " bytes long, but the shape is ", shape,
                       " and the strides are ", strides);
    }
    shape[last] = shape[last] * from / to;
    strides[last] = to;
  }
  bool aligned = reinterpret_cast<uintptr_t>(x.data()) % to == 0;
  for (int axis = 0; axis < x.rank(); ++axis)
    aligned = aligned && (shape[axis] <= 1 || strides[axis] % to == 0);
  if (!aligned) throw ValueError("view: the array's memory is not aligned for ", dtype);
  return {Array(x.buffer(), dtype, shape, strides, x.offset())};
}

std::optional<Strided> reshaped(const Strided& self, const Dims& shape) {
  GNOMON_ASSERT(element_count(shape) == self.array.size());
  const auto view = self.array.reshaped(shape);
  return view ? std::optional(Strided{*view}) : std::nullopt;
}

}  // namespace

void bind_array(py::module_& m) {
  py::class_<Strided>(m, "Strided")
      .def_static("of", held)
      .def_static("empty",
                  [](DType dtype, const Dims& shape) { return held(Array::empty(dtype, shape)); })
      .def_property_readonly("dtype", [](const Strided& x) { return x.array.dtype(); })
      .def_property_readonly("shape", [](const Strided& x) { return x.array.shape(); })
      .def_property_readonly("strides", [](const Strided& x) { return x.array.strides(); })
      .def("is_dense", [](const Strided& x) { return x.array.is_dense(); })
      .def("may_write", [](const Strided& x) { return x.array.buffer()->may_write(); })
      .def("to_numpy", [](const Strided& x) { return x.array; })
      .def("sliced", [](const Strided& x, int axis, int64_t start, int64_t count,
                        int64_t step) { return Strided{x.array.sliced(axis, start, count, step)}; })
      .def("shuffled",
           [](const Strided& x, const Dims& order) { return Strided{x.array.shuffled(order)}; })
      .def("reshaped", reshaped)
      .def("reinterpreted", reinterpreted)
      .def("assign", assign)
      .def("update", update);
  m.def("set_view", set_view, py::call_guard<AtUserSite>());
  m.def(
      "upsample",
      [](const Var& x, int first_axis, const std::vector<double>& scales, uint8_t mode,
         bool corners) { return upsample(x, first_axis, scales, Interpolation{mode}, corners); },
      py::call_guard<AtUserSite>());
}

}  // namespace gnomon::python
