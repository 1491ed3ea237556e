#include "module.hpp"

#include <nd/threads.hpp>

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
    module.attr("_version") = ND_VERSION;
    module.def("set_num_threads", nd::setNumThreads, nb::arg("count"),
               "Sets the most threads that one op may use, for the whole process.");
    module.def("num_threads", nd::numThreads, "The most threads that one op may use.");
}
