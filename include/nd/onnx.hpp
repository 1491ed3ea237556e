#pragma once

// Loading and saving ONNX models. Link the target nd::onnx.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <nd/graph.hpp>

namespace nd::onnx {

struct LoadOptions {
    Device device{};  ///< where the model runs; only a trainable one can move afterwards

    /// As in the constructor of `Graph`.
    std::optional<WorkspaceConfiguration> workspace = WorkspaceConfiguration::planned();

    /// Whether the file's floating initializers become the graph's `parameters()`, under their
    /// names, so that it can be trained.
    bool trainable = false;

    /// Of inference. Unless the model is trainable, its weights are kept in that form alone.
    Precision precision = Precision::Float32;
};

/// Reads a model and its external data, and optimizes it.
///
/// Throws `Error` for a damaged model, and for one that needs what nd does not support, all of
/// which the message lists. docs/onnx.md has the operators and the limits.
ND_API Graph load(const std::filesystem::path& file, const LoadOptions& options = {});

/// The same for the bytes of a model without external data. They are not needed afterwards.
ND_API Graph parse(std::span<const std::byte> bytes, const LoadOptions& options = {});

/// An input or output of a model, as its file declares it.
struct Port {
    struct Dimension {
        std::optional<std::int64_t> length;  ///< nothing if it is open
        std::string name;                    ///< it may be empty
    };

    std::string name;
    DType dtype = DType::Float32;                        ///< float32 too for one that nd lacks
    std::optional<std::vector<Dimension>> dimensions{};  ///< nothing if even the rank is open
};

struct ModelInfo {
    std::int64_t opset = 0;
    std::vector<Port> inputs;
    std::vector<Port> outputs;
    std::map<std::string, std::int64_t> operators{};  ///< how many nodes there are of each type
    std::vector<std::string> unsupported{};           ///< all for which `load` would refuse it
};

/// Looks at a model without reading its large weights. Throws `Error` if it is damaged.
ND_API ModelInfo describe(const std::filesystem::path& file);

struct StepTime {
    std::string node;  ///< its name in the file; for fused nodes, that of one of them
    std::string op;    ///< such as "Conv, packed"
    Shape result;
    double seconds = 0;
};

/// The median time of each step of a loaded model, in order, over some runs. Shape arithmetic is
/// left out, since a loop skips it. Throws `Error` if the model is trainable or has further layers.
ND_API std::vector<StepTime> profile(const Graph& model, ArrayList inputs, std::int64_t runs = 10);

struct SaveOptions {
    /// By default the model of a graph with layers of your own takes only the lengths at which nd
    /// has checked them. Set this if no layer's C++ code branches on a length: open axes then have
    /// no bound.
    bool trustLengths = false;
};

/// An axis of an input along which a saved model does not take every length.
struct AxisLimit {
    std::string input;
    std::size_t axis = 0;
    std::int64_t least = 0;
    std::int64_t most = 0;  ///< it equals `least` if the axis is fixed
    std::string cause;      ///< for people, such as "the layers take no other length"
};

/// Writes the graph's inference as a model of standard operators. `examples` has one of each input.
/// Their lengths stay open wherever the graph works for others too, as it mostly does for axis 0.
/// Returns the axes that are fixed or bounded, in the order of the inputs.
///
/// Throws `Error` for a graph that has what ONNX cannot express, all of which the message lists,
/// and then leaves `file` as it was. docs/export.md has the limits.
ND_API std::vector<AxisLimit> save(const std::filesystem::path& file, const Graph& graph,
                                   ArrayList examples, const SaveOptions& options = {});

}  // namespace nd::onnx
