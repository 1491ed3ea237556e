#include "module.hpp"

#include <nd/threads.hpp>

namespace nd::python {
namespace {

/// nanobind's functions have no `__signature__`, and Python cannot add one to their type. With
/// `NB_DOMAIN`, that type is this module's alone.
void giveSignaturesToTypeOf(nb::handle function, bool isBound) {
    const nb::object property =
        nb::module_::import_("builtins")
            .attr("property")(nb::cpp_function([isBound](nb::handle self) {
                return nb::module_::import_("nd._signatures").attr("signature_of")(self, isBound);
            }));
    PyTypeObject* const type = Py_TYPE(function.ptr());
    nb::borrow<nb::dict>(type->tp_dict)["__signature__"] = property;
    PyType_Modified(type);
}

}  // namespace
}  // namespace nd::python

NB_MODULE(_core, module) {
    using namespace nd::python;
    // Handles may last until the process ends, in threads and in workspaces.
    nb::set_leak_warnings(false);
    bindErrors();
    bindTypes(module);
    bindArray(module);
    bindOps(module);
    bindScopes(module);
    bindFunctions(module);
    bindLayers(module);
    bindModels(module);
    giveSignaturesToTypeOf(module.attr("add"), false);
    giveSignaturesToTypeOf(module.attr("Device").attr("__str__"), false);
    giveSignaturesToTypeOf(module.attr("Device")().attr("__str__"), true);
    module.attr("_version") = ND_VERSION;
    module.def("set_num_threads", nd::setNumThreads, nb::arg("count"),
               "Sets the most threads that one op may use, for the whole process.");
    module.def("num_threads", nd::numThreads, "The most threads that one op may use.");
}
