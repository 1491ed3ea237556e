#include "compile/compiled_call.hpp"

#include <algorithm>

#include "array/copy.hpp"
#include "array/value_table.hpp"
#include "compile/compiler.hpp"
#include "workspace/scopes/thread_state.hpp"

namespace nd::detail {
namespace {

constexpr const char* compiledOp = "compile";

std::optional<Device> gpuOf(ArrayList arrays) {
    const auto found =
        std::ranges::find_if(arrays, [](const NDArray& x) { return x.device() != Device::cpu(); });
    return found != arrays.end() ? std::optional{found->device()} : std::nullopt;
}

}  // namespace

// On the host the copies in and out are part of the program, which mostly drops them. A CUDA graph
// fixes all addresses, so there they stay outside.
void CompiledCall::operator()(ArrayList arguments) const {
    for (const NDArray& argument : arguments) {
        checkUsable(compiledOp, argument);
    }
    WorkspaceCore* const callers = currentWorkspace();
    const WorkspaceScope scope = workspace.notifyScopeEntered();
    ValueTable copies{0};
    ValueTable results{0};
    const auto copyArguments = [&](Device to) {
        for (const NDArray& x : arguments) {
            copyInto(compiledOp, x,
                     copies.values().emplace_back(allocate(compiledOp, x.shape(), x.dtype(), to)));
        }
    };
    const auto deliverResults = [&] {
        const WorkspaceScope there = ThreadState::get().scopes().push(callers);
        deliver(results.values());
        results.values().clear();
    };
    if (device && *device != Device::cpu()) {
        copyArguments(*device);
    }
    bool isDelivered = false;
    const auto work = [&] {
        if (device == Device::cpu()) {
            copyArguments(Device::cpu());
        }
        body(device ? ArrayList{copies.values()} : arguments, results.values());
        copies.values().clear();
        for (NDArray& result : results.values()) {
            checkUsable(compiledOp, result);
            ArrayAccess::node(result) = {};
        }
        if (isDelivered = !gpuOf(results.values()); isDelivered) {
            deliverResults();
        }
    };
    Compiler::of(workspace)->run({workspace, device ? device : gpuOf(arguments), callers},
                                 std::cref(work));
    if (!isDelivered) {
        deliverResults();
    }
}

}  // namespace nd::detail
