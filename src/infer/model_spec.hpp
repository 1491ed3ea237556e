#pragma once

// A model as plain data, with ONNX's operators. It is how nd::onnx, which is a library of its own,
// hands a model to the core.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include <nd/ndarray.hpp>

namespace nd::detail {

/// The first alternative stands for a kind of attribute that no supported operator has.
using Attribute =
    std::variant<std::monostate, std::int64_t, float, std::string, std::vector<std::int64_t>,
                 std::vector<float>, std::vector<std::string>, NDArray>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

/// An input or output that is left out has an empty name.
struct NodeSpec {
    std::string name;
    std::string type;
    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
    Attributes attributes;
};

struct DimensionSpec {
    std::optional<std::int64_t> length;
    std::string name;  ///< dimensions of one name are equal
};

struct InputSpec {
    std::string name;
    DType dtype = DType::Float32;
    std::optional<std::vector<DimensionSpec>> dimensions;
};

struct ModelSpec {
    std::int64_t opset = 0;
    std::vector<InputSpec> inputs;
    std::vector<std::string> outputs;
    std::map<std::string, NDArray> constants;  ///< compact, on the heap, and never written again
    std::vector<NodeSpec> nodes;               ///< in any order
    std::vector<std::string> unsupported;      ///< what the reader could not express
};

/// The dtype for a number of ONNX's `TensorProto.DataType`, if nd has it.
ND_API std::optional<DType> dtypeOfOnnx(std::int64_t number) noexcept;

}  // namespace nd::detail
