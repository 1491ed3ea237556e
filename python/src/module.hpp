#pragma once

// The parts of the extension module nd._core.

#include <nanobind/nanobind.h>

#include <nd/ndarray.hpp>

namespace nd::python {

namespace nb = nanobind;

void bindErrors();
void bindTypes(nb::module_& module);
void bindArray(nb::module_& module);
void bindExchange(nb::module_& module, nb::class_<NDArray>& array);
void bindSubscripts(nb::class_<NDArray>& array);
void bindOps(nb::module_& module);
void bindScopes(nb::module_& module);
void bindFunctions(nb::module_& module);
void bindLayers(nb::module_& module);
void bindModels(nb::module_& module);

/// The slots of `Array` for the buffer protocol.
int getBuffer(PyObject* self, Py_buffer* view, int flags) noexcept;

/// Sets Python's error to the exception that is being handled, for code that nanobind does not
/// call.
void raiseCurrentException() noexcept;

}  // namespace nd::python
