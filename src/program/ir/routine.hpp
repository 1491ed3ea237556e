#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include <nd/ndarray.hpp>

namespace nd::detail {

struct Program;

/// One run of a routine.
class RoutineCall {
public:
    ArrayList inputs;  ///< without the captured ones; one that is left out is undefined
    std::span<NDArray> results;
    Device device;

    /// Runs a body on these inputs and the captured ones.
    virtual void runBody(std::size_t body, ArrayList own, std::span<NDArray> outputs) const = 0;

protected:
    ~RoutineCall() = default;
};

/// A step that is C++ code on arrays, because elements decide what it does: a branch, a loop, or a
/// result whose length has to be counted. It gets its gradient from the ops that it calls. It
/// cannot run in real time, or be exported.
struct Routine {
    /// It sets every result, and writes to no input. Any number of threads may call it at once.
    std::function<void(const RoutineCall&)> run;

    std::vector<std::shared_ptr<const Program>> bodies{};

    /// How many of the step's last inputs are also the last of each body.
    std::size_t captured = 0;
};

}  // namespace nd::detail
