#pragma once

#include <vector>

#include <nlohmann/json_fwd.hpp>

#include <nd/onnx.hpp>

namespace nd::tool {

/// A line for each step, and then one for each kind of step, with the slowest first.
void printProfile(const std::vector<onnx::StepTime>& steps);

nlohmann::ordered_json profileAsJson(const std::vector<onnx::StepTime>& steps);

}  // namespace nd::tool
