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
void bindPickling(nb::class_<NDArray>& array);
void bindOps(nb::module_& module);
void bindScopes(nb::module_& module);
void bindFunctions(nb::module_& module);
void bindLayers(nb::module_& module);
void bindModels(nb::module_& module);

}  // namespace nd::python
