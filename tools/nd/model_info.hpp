#pragma once

#include <filesystem>

namespace nd::tool {

/// What `nd info MODEL.onnx` prints.
void printModelInfo(const std::filesystem::path& model, bool json);

}  // namespace nd::tool
