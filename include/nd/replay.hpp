#pragma once

#include <functional>
#include <initializer_list>
#include <memory>
#include <vector>

#include <nd/operand.hpp>
#include <nd/replay_stats.hpp>
#include <nd/workspace.hpp>

namespace nd {

/// The body of a loop. It runs in a workspace of its own, and on a GPU a steady call launches all
/// its kernels as one CUDA graph, without running the function.
///
/// So whatever changes from call to call must be an argument, the elements of an array, or the
/// state of a `Generator` or an `Optimizer`. A number or a branch of your own code is recorded
/// once. If the function reads an array on the host, or does anything else that nd cannot repeat,
/// it keeps being called. docs/cuda.md has the rules.
class ND_API Replay {
public:
    /// It gets copies of the arguments on the device, with a number as an array of no dimensions.
    using Function = std::function<std::vector<NDArray>(ArrayList arguments)>;

    Replay(Device device, Function function);
    Replay(Replay&& other) noexcept;
    Replay& operator=(Replay&& other) noexcept;
    ~Replay();

    /// Returns copies of the results, in the current workspace. Gradients pass through neither the
    /// arguments nor the results. Several threads may call it at once if the function allows that.
    std::vector<NDArray> operator()(std::initializer_list<Operand> arguments = {}) const;

    /// The calling thread's. The workspace lasts until this object or the thread ends.
    Workspace& workspace() const;
    ReplayStats stats() const;

private:
    struct State;

    State& state() const;

    std::unique_ptr<State> state_;
};

}  // namespace nd
