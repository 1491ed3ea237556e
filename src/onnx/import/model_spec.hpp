#pragma once

// A model's file as plain data.

#include <filesystem>
#include <istream>
#include <set>

#include "onnx/import/onnx_node.hpp"

namespace nd::detail {

/// An input or output that is left out has an empty name.
struct NodeSpec {
    std::string name;
    std::string type;  ///< with its domain, unless that is the default one, and with any overload
    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
    Attributes attributes;

    /// Within a function: the attributes that are those of the call, with their names there.
    std::map<std::string, std::string> references{};

    /// The names that its graphs use and do not define.
    std::vector<std::string> captured{};
};

struct GraphSpec {
    std::vector<InputSpec> inputs;  ///< only those of the model's own graph have dtypes
    std::vector<InputSpec> outputs;
    std::map<std::string, NDArray> constants;  ///< compact, and on the heap
    std::map<std::string, std::shared_ptr<UnreadConstant>> unread;
    std::vector<NodeSpec> nodes;  ///< in any order
};

struct FunctionSpec {
    std::int64_t opset = 0;
    GraphSpec graph;
    Attributes defaults;
};

struct ModelSpec {
    std::int64_t opset = 0;
    GraphSpec graph;
    std::map<std::string, FunctionSpec> functions;  ///< by the type of the nodes that call them
    std::map<std::string, std::string> metadata;
    std::set<std::string> unsupported;  ///< what the reader could not express
};

struct ModelSource {
    std::shared_ptr<std::istream> stream;
    std::uint64_t bytes = 0;
    std::optional<std::filesystem::path> file;  ///< beside which its external data may be
};

/// With `defersWeights`, large initializers of float32 stay unread. Throws `Error` for damage.
ModelSpec readModel(const ModelSource& source, bool defersWeights);

/// Why a model cannot run.
struct Faults {
    std::set<std::string> unsupported;
    std::string damage;  ///< the first, which may only follow from what is unsupported
};

/// Writes the model to an empty draft, as primitives. The draft is of no use if there are faults.
Faults lower(ModelSpec model, Draft& draft);

/// Rewrites each SequenceAt of a SplitToSequence as a slice, which needs no sequence.
void dissolveSplits(GraphSpec& graph);

}  // namespace nd::detail
