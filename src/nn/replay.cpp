#include <nd/creation.hpp>
#include <nd/replay.hpp>

#include "array/copy.hpp"
#include "array/grad_mode.hpp"
#include "array/value_table.hpp"
#include "compile/compiled_call.hpp"
#include "compile/compiler.hpp"
#include "core/fail.hpp"
#include "nn/graph_workspaces.hpp"
#include "workspace/workspace_core.hpp"

namespace nd {

using namespace detail;

namespace {

/// Without `compile`, an array that the function keeps would outlast the call too.
WorkspaceConfiguration lettingArraysOut(WorkspaceConfiguration configuration) {
    if (configuration.policyReset != ResetPolicy::EndOfBufferReached) {
        configuration.policyEscape = EscapePolicy::Detach;
    }
    return configuration;
}

}  // namespace

struct [[gnu::visibility("hidden")]] Replay::State {
    State(const char* op, std::optional<Device> where, Function body,
          WorkspaceConfiguration configuration)
        : device(where),
          function(std::move(body)),
          workspaces(lettingArraysOut(std::move(configuration)), "compile") {
        if (!function) {
            fail("{}: the function is empty", op);
        }
    }

    std::optional<Device> device;
    Function function;
    GraphWorkspaces workspaces;
};

Replay::Replay(Device device, Function function, WorkspaceConfiguration configuration)
    : state_(std::make_unique<State>("Replay", device, std::move(function),
                                     std::move(configuration))) {
    directBackendFor(device);
}

Replay compile(Replay::Function function, WorkspaceConfiguration configuration) {
    return Replay{std::make_unique<Replay::State>("compile", std::nullopt, std::move(function),
                                                  std::move(configuration))};
}

void runCompiled(Workspace& workspace, Device device, const std::function<void()>& body) {
    if (!body) {
        fail("runCompiled: the function is empty");
    }
    directBackendFor(device);
    const WorkspaceScope scope = workspace.notifyScopeEntered();
    WorkspaceCore& core = WorkspaceCore::of(workspace);
    Compiler::of(core)->run({core, device}, body);
}

Replay::Replay(std::unique_ptr<State> state) : state_(std::move(state)) {}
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
    // A number goes where the arrays are, unless it is copied there anyway.
    Device place;
    for (const Operand& argument : arguments) {
        const NDArray* const array = ArrayAccess::array(argument);
        if (array != nullptr && !state().device && place == Device::cpu()) {
            place = bufferOf("Replay", *array).device();
        }
    }
    ValueTable arrays{0};
    for (const Operand& argument : arguments) {
        const NDArray* const array = ArrayAccess::array(argument);
        arrays.values().push_back(array != nullptr ? *array
                                                   : full({}, ArrayAccess::value(argument), place));
    }
    return (*this)(arrays.values());
}

std::vector<NDArray> Replay::operator()(ArrayList arguments) const {
    constexpr const char* op = "Replay";
    for (std::size_t i = 0; i < arguments.size() && state().device; ++i) {
        if (tracks(arguments[i])) {
            fail(
                "{}: argument {} requires a gradient, which cannot pass through. Let the function "
                "refer to that array instead",
                op, i);
        }
    }
    std::vector<NDArray> copies;
    CompiledCall{.workspace = WorkspaceCore::of(workspace()),
                 .device = state().device,
                 .body =
                     [this](ArrayList given, std::vector<NDArray>& results) {
                         for (NDArray& result : state().function(given)) {
                             results.push_back(std::move(result));
                         }
                     },
                 .deliver =
                     [&](std::span<NDArray> results) {
                         copies.reserve(results.size());
                         for (const NDArray& result : results) {
                             copies.push_back(compactCopy(op, result, result.dtype()));
                         }
                     }}(arguments);
    return copies;
}

Workspace& Replay::workspace() const {
    return *state().workspaces.forThisThread();
}

ReplayStats Replay::stats() const {
    return Compiler::of(WorkspaceCore::of(workspace()))->stats();
}

}  // namespace nd
