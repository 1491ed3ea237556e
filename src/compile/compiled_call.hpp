#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include <nd/ndarray.hpp>

namespace nd::detail {

class WorkspaceCore;

/// One call of a compiled function on arrays, which is one cycle of its workspace.
struct CompiledCall {
    WorkspaceCore& workspace;

    /// If there is one, the body gets copies of the arguments there.
    std::optional<Device> device;

    /// Appends its results.
    std::function<void(ArrayList arguments, std::vector<NDArray>& results)> body;

    /// Copies the results, with the caller's workspace current. They last only for that call.
    std::function<void(std::span<NDArray> results)> deliver;

    void operator()(ArrayList arguments) const;
};

}  // namespace nd::detail
