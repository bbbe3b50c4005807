// Sorting, searching, counting, and running sums and products.
#include "bindings.h"
#include "gnomon/graph/ops/order.h"
#include "gnomon/graph/ops/prefix.h"

namespace gnomon::python {

void bind_ordering(py::module_& m) {
  const auto def = [&](const char* name, auto builder) {
    m.def(name, builder, py::call_guard<AtUserSite>());
  };
  def("sort", sort);
  def("argsort", argsort);
  def("searchsorted", searchsorted);
  def("row_keys", row_keys);
  def("nonzero", nonzero);
  def("bincount", bincount);
  def("cumsum", cumsum);
  def("cumprod", cumprod);
}

}  // namespace gnomon::python
