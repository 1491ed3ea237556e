#include <nd/creation.hpp>
#include <nd/replay.hpp>

#include "array/copy.hpp"
#include "array/grad_mode.hpp"
#include "array/replayer.hpp"
#include "core/fail.hpp"
#include "nn/graph_workspaces.hpp"
#include "workspace/workspace_core.hpp"

namespace nd {

using namespace detail;

struct [[gnu::visibility("hidden")]] Replay::State {
    State(Device where, Function body) : device(where), function(std::move(body)) {}

    Device device;
    Function function;
    GraphWorkspaces workspaces{WorkspaceConfiguration::planned()};
};

Replay::Replay(Device device, Function function)
    : state_(std::make_unique<State>(device, std::move(function))) {
    backendFor(device);
    if (!state_->function) {
        fail("Replay: the function is empty");
    }
}

Replay::Replay(Replay&& other) noexcept = default;
Replay& Replay::operator=(Replay&& other) noexcept = default;
Replay::~Replay() = default;

Replay::State& Replay::state() const {
    if (state_ == nullptr) {
        fail("Replay: it was moved from");
    }
    return *state_;
}

std::vector<NDArray> Replay::operator()(std::initializer_list<Operand> arguments) const {
    constexpr const char* op = "Replay";
    std::vector<NDArray> arrays;
    arrays.reserve(arguments.size());
    for (const Operand& argument : arguments) {
        const NDArray* const array = ArrayAccess::array(argument);
        // Within a capture, a number on the host would end it.
        const Device place = activeCapture != nullptr ? state().device : Device::cpu();
        arrays.push_back(array != nullptr ? *array : full({}, ArrayAccess::value(argument), place));
        checkUsable(op, arrays.back());
        if (tracks(arrays.back())) {
            fail(
                "{}: argument {} requires a gradient, which cannot pass through. Let the function "
                "refer to that array instead",
                op, arrays.size() - 1);
        }
    }
    std::vector<NDArray> copies;
    WorkspaceCore& own = WorkspaceCore::of(workspace());
    Replayer::of(own)->run(
        {.device = state().device,
         .workspace = own,
         .body = [this](ArrayList given,
                        std::vector<NDArray>& results) { results = state().function(given); },
         .deliver =
             [&](std::span<NDArray> results) {
                 for (const NDArray& result : results) {
                     copies.push_back(compactCopy(op, result, result.dtype()));
                 }
             }},
        arrays);
    return copies;
}

Workspace& Replay::workspace() const {
    return *state().workspaces.forThisThread();
}

ReplayStats Replay::stats() const {
    return Replayer::of(WorkspaceCore::of(workspace()))->stats();
}

}  // namespace nd
