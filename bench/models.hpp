#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

#include <nd/ndarray.hpp>

#include "timing.hpp"

// The models benchmark is built twice, on nd and on ONNX Runtime.

namespace bench {

using Inputs = std::map<std::string, nd::NDArray>;

/// How nd runs a model. A peer has one way.
enum class Mode : std::uint8_t { Workspaces, Heap, Realtime };

/// Sets up what the engine needs once in a process, which no model's memory is charged for.
void startEngine();

/// Returns a call that runs the model into outputs that were made beforehand. The inputs must
/// outlive it.
Body loadModel(const std::filesystem::path& model, const Inputs& inputs, int threads, Mode mode);

}  // namespace bench
