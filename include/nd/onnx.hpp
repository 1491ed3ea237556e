#pragma once

// Loading ONNX models. Link the target nd::onnx.

#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>

#include <nd/graph.hpp>

namespace nd::onnx {

/// Reads a model and its external data, and optimizes it. The configuration is that of `Graph`.
///
/// Throws `Error` for a damaged model, and for one that needs what nd does not support, all of
/// which the message lists. docs/onnx.md has the operators and the limits.
ND_API Graph
load(const std::filesystem::path& file,
     std::optional<WorkspaceConfiguration> configuration = WorkspaceConfiguration::planned());

/// The same for the bytes of a model without external data. They are not needed afterwards.
ND_API Graph
parse(std::span<const std::byte> bytes,
      std::optional<WorkspaceConfiguration> configuration = WorkspaceConfiguration::planned());

}  // namespace nd::onnx
