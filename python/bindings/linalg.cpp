// The builders behind gnomon.tensor.linalg.
#include "gnomon/graph/ops/linalg.h"

#include "bindings.h"

namespace gnomon::python {

void bind_linalg(py::module_& m) {
  const auto def = [&](const char* name, auto builder) {
    m.def(name, builder, py::call_guard<AtUserSite>());
  };
  def("det", det);
  def("slogdet", slogdet);
  def("inv", inv);
  def("solve", solve);
  def("solve_triangular", solve_triangular);
  def("cholesky", cholesky);
  def("qr", qr);
  def("eigh", eigh);
  def("svd", svd);
  def("pinv", pinv);
  def("expm", expm);
  def("require_square", require_square);
  def("require_same_rows", require_same_rows);
}

}  // namespace gnomon::python
