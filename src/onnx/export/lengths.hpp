#pragma once

#include <span>
#include <vector>

#include <nd/onnx.hpp>

#include "program/ir/program.hpp"
#include "trace/axis_finding.hpp"

namespace nd::detail::exporter {

/// The inputs' specs. One that may have any rank gets that of its example.
std::vector<InputSpec> inputSpecs(const Program& program, std::span<const Shape> shapes);

/// The outputs' specs, from the shape that each value has for the examples, and from a run with
/// each open length made longer. A length is stated if it stays, and is named if it follows a first
/// axis. Any doubt leaves it unknown, which is never wrong.
std::vector<InputSpec> outputSpecs(Program program, Device device, std::span<const Shape> shapes);

/// What `save` returns. The findings are empty for a loaded model.
std::vector<onnx::AxisLimit> limitsOf(const Program& program, const InputFindings& findings);

}  // namespace nd::detail::exporter
