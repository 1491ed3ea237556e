#pragma once

#include "program/ir/program.hpp"

namespace nd::detail {

/// Runs a step's routine on all of its inputs. `runBody(number, inputs, outputs)` is how the caller
/// runs programs.
void runRoutine(const Step& step, Device device, ArrayList inputs, std::span<NDArray> results,
                const std::function<void(std::size_t, ArrayList, std::span<NDArray>)>& runBody);

}  // namespace nd::detail
