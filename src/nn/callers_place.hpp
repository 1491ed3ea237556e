#pragma once

#include <nd/layer_workspace_manager.hpp>

namespace nd::detail {

/// The manager that leaves every type of array in whichever workspace is current.
const LayerWorkspaceManager& callersPlace();

}  // namespace nd::detail
