#pragma once

#include <optional>
#include <string>
#include <vector>

#include <nd/ndarray.hpp>

#include "primitive/primitives.hpp"
#include "primitive/runner.hpp"
#include "program/ir/routine.hpp"

namespace nd::detail {

struct DimensionSpec {
    std::optional<std::int64_t> length;
    std::string name;  ///< dimensions of one name are equal
};

struct InputSpec {
    std::string name;
    DType dtype = DType::Float32;
    std::optional<std::vector<DimensionSpec>> dimensions;
};

/// What a step came from.
struct Origin {
    const char* op = "";  ///< a literal: an op, an ONNX operator, or the name of a fused form
    std::string name;     ///< of the ONNX node or the layer

    /// As `node "name" (op)`.
    std::string label() const { return "node \"" + name + "\" (" + op + ')'; }
};

/// A primitive on numbered values. An input or result that is left out is `absent`.
struct Step {
    Origin origin;
    std::string label;
    Primitive primitive;
    std::vector<ValueId> inputs;
    std::vector<ValueId> outputs;
    std::vector<ValueId> lastUses;
    bool followsShapes = false;  ///< whether its results depend on the inputs' shapes alone
    bool extendsCache = false;   ///< whether it appends to an input, and the result is an output
    std::shared_ptr<const Routine> routine{};  ///< null unless it takes the primitive's place
};

/// Primitives on typed values, whose lengths are open until a run. A `Draft` makes one, and it
/// never changes, so all threads share it, weights and all.
///
/// Values are numbered: first the inputs, then the constants, then the results of the steps.
struct Program {
    struct ValueSpec {
        std::string name;  ///< it may be empty
        DType dtype;
    };

    /// An axis of an input that must equal an earlier one, since the two have one name.
    struct Tie {
        std::size_t input;
        std::size_t axis;
        std::size_t firstInput;
        std::size_t firstAxis;
    };

    std::vector<ValueSpec> values;
    std::vector<InputSpec> inputs;
    std::vector<Tie> ties;
    Device device;

    /// On the host, and after `optimize` for a GPU, there. A large one is then only on the side
    /// that reads it.
    std::vector<NDArray> constants;
    std::vector<NDArray> deviceConstants;

    std::vector<Step> steps;
    std::vector<ValueId> outputs;
    std::vector<std::string> outputNames;

    bool hasCaches = false;

    /// Empty if every shape follows from those of the inputs. Otherwise it says where one does not.
    std::string unbounded;
};

}  // namespace nd::detail
