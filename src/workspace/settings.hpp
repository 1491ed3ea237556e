#pragma once

#include <nd/workspace_manager.hpp>

// The settings that hold for the workspaces of all threads.

namespace nd::detail {

WorkspaceConfiguration defaultConfiguration();
void setDefaultConfiguration(const WorkspaceConfiguration& configuration);

/// Takes the debug mode from `ND_DEBUG_MODE`, unless one is set. Throws for an unknown name.
void loadDebugMode();
DebugMode debugMode() noexcept;
void setDebugMode(DebugMode mode) noexcept;

}  // namespace nd::detail
