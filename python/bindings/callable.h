#pragma once

#include "bindings.h"
#include "gnomon/linker/function.h"

namespace gnomon::python {

// The base class of Python's `Function`. It is called through the vectorcall slot, at a sixth of
// the cost of pybind11's dispatch. Whatever is out of the ordinary goes to the subclass's methods:
//   _bind(args, kwargs)  puts the arguments in order and fills in defaults,
//   _filter(i, value)    makes an array of argument i, and
//   _package(outputs)    arranges the outputs, under `Packaging::custom`.
py::object make_callable_type();

enum class Packaging : uint8_t { single, list, custom };

// `strict` says which inputs refuse a Python number.
void attach(py::handle callable, Function function, Packaging packaging, std::vector<bool> strict);

}  // namespace gnomon::python
