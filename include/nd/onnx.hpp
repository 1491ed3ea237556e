#pragma once

// Loading ONNX models. Link the target nd::onnx.

#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>

#include <nd/graph.hpp>

namespace nd::onnx {

struct LoadOptions {
    Device device{};  ///< for good, since the weights are laid out for its kernels

    /// As in the constructor of `Graph`.
    std::optional<WorkspaceConfiguration> workspace = WorkspaceConfiguration::planned();
};

/// Reads a model and its external data, and optimizes it.
///
/// Throws `Error` for a damaged model, and for one that needs what nd does not support, all of
/// which the message lists. docs/onnx.md has the operators and the limits.
ND_API Graph load(const std::filesystem::path& file, const LoadOptions& options = {});

/// The same for the bytes of a model without external data. They are not needed afterwards.
ND_API Graph parse(std::span<const std::byte> bytes, const LoadOptions& options = {});

}  // namespace nd::onnx
