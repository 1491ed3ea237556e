#pragma once

#include <nd/workspace_configuration.hpp>

#include "module.hpp"

namespace nd::python {

/// From the fields of `nd._typing.WorkspaceOptions`.
WorkspaceConfiguration configurationFrom(const nb::kwargs& options);

}  // namespace nd::python
