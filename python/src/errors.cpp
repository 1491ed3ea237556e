// C++ exceptions become those of nd/_errors.py.

#include <cstring>

#include "bindings/value.hpp"
#include "module.hpp"

namespace nd::python {
namespace {

nb::handle errorClasses;

void raiseAs(const char* name, const std::exception& error) {
    // A message may quote a file's bytes, which need not be text.
    const nb::object message = nb::steal(PyUnicode_DecodeUTF8(
        error.what(), static_cast<Py_ssize_t>(std::strlen(error.what())), "backslashreplace"));
    if (message.is_valid()) {
        PyErr_SetObject(errorClasses.attr(name).ptr(),
                        errorClasses.attr("reworded")(message).ptr());
    }
}

/// Throws any exception that is not nd's again.
void translate(const std::exception_ptr& thrown, void* /*payload*/) {
    try {
        std::rethrow_exception(thrown);
    } catch (const StaleArrayError& error) {
        raiseAs("StaleArrayError", error);
    } catch (const NoSuchWorkspaceError& error) {
        raiseAs("NoSuchWorkspaceError", error);
    } catch (const WorkspaceFullError& error) {
        raiseAs("WorkspaceFullError", error);
    } catch (const WorkspaceError& error) {
        raiseAs("WorkspaceError", error);
    } catch (const OutOfMemoryError& error) {
        raiseAs("OutOfMemoryError", error);
    } catch (const bindings::ArgumentError& error) {
        raiseAs("ArgumentError", error);
    } catch (const bindings::IndexingError& error) {
        raiseAs("IndexingError", error);
    } catch (const Error& error) {
        raiseAs("Error", error);
    }
}

}  // namespace

void bindErrors() {
    errorClasses = nb::module_::import_("nd._errors").release();
    nb::register_exception_translator(translate);
}

}  // namespace nd::python
