#pragma once

#include <string>

#include <nd/export.hpp>

namespace nd::detail {

/// Ends all of this thread's scopes, after which their guards do nothing. Returns the workspaces
/// that were open as "[A, B]", or an empty string if none was.
ND_API std::string closeAllScopes();

}  // namespace nd::detail
