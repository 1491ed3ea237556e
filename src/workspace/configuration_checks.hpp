#pragma once

#include <string_view>

#include <nd/workspace_configuration.hpp>

namespace nd::detail {

/// Throws `WorkspaceError`, naming the fields, if the configuration cannot work.
void checkConfiguration(const WorkspaceConfiguration& configuration);

/// Throws `WorkspaceError`, naming the first field in which the two differ.
void checkSameConfiguration(std::string_view id, const WorkspaceConfiguration& existing,
                            const WorkspaceConfiguration& given);

}  // namespace nd::detail
