#pragma once

#include <functional>
#include <initializer_list>
#include <memory>
#include <vector>

#include <nd/operand.hpp>
#include <nd/replay_stats.hpp>
#include <nd/workspace.hpp>

namespace nd {

/// The body of a loop, compiled. `compile` makes one.
///
/// The function runs on every call, so it never goes stale. But its ops are only recorded, and then
/// run as a fused program that is kept for the next equal call. On a GPU that is one CUDA graph.
/// The results have the bits that the function alone would give. docs/compile.md has the rules.
class ND_API Replay {
public:
    /// A number among the arguments arrives as an array of no dimensions.
    using Function = std::function<std::vector<NDArray>(ArrayList arguments)>;

    /// As `compile`, but the function gets copies of its arguments on the device. It refuses one
    /// that requires a gradient.
    Replay(Device device, Function function,
           WorkspaceConfiguration configuration = WorkspaceConfiguration::planned());

    Replay(Replay&& other) noexcept;
    Replay& operator=(Replay&& other) noexcept;
    ~Replay();

    /// Returns copies of the results, in the current workspace. They carry no gradient, so call
    /// `backward` within the function. Several threads may call it at once if that allows it.
    std::vector<NDArray> operator()(std::initializer_list<Operand> arguments = {}) const;
    std::vector<NDArray> operator()(ArrayList arguments) const;

    /// The calling thread's. The workspace lasts until this object or the thread ends.
    Workspace& workspace() const;
    ReplayStats stats() const;

private:
    friend Replay compile(Function function, WorkspaceConfiguration configuration);
    struct State;

    explicit Replay(std::unique_ptr<State> state);

    State& state() const;

    std::unique_ptr<State> state_;
};

/// Compiles a function for the device of its arrays. It gets the arguments themselves, and runs in
/// a workspace of its own. To stay within the `memoryLimit` of that workspace or of the caller's,
/// it computes some results again instead of keeping them.
ND_API Replay compile(Replay::Function function,
                      WorkspaceConfiguration configuration = WorkspaceConfiguration::planned());

/// Runs a block of code as a compiled function, in a scope of the workspace, which keeps the
/// programs. Any arrays that it has made there are stale afterwards, unless the workspace was open.
ND_API void runCompiled(Workspace& workspace, Device device, const std::function<void()>& body);

}  // namespace nd
