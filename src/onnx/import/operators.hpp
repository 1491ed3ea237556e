#pragma once

#include <array>
#include <span>

#include "onnx/import/onnx_node.hpp"

namespace nd::detail {

/// One of ONNX's operators, in all of its forms that nd takes.
struct Operator {
    struct Range {
        std::size_t least = 1;
        std::size_t most = 1;
    };
    static constexpr std::size_t many = SIZE_MAX;

    const char* type;
    Value* (*compose)(OnnxNode& node);
    Range inputs{};  ///< those past the least may be left out, unless they are `many`
    std::string_view attributes{};  ///< all that it knows, with a space between them
    Range outputs{};
    std::int64_t oldestOpset = 1;  ///< before which it had another meaning
};

/// What `lower` makes of a SequenceAt whose sequence is from a SplitToSequence. It has the split's
/// attributes, and the inputs [x, position, split?].
inline constexpr const char* partOfSplit = "SequenceAt of SplitToSequence";

/// The attributes of a convolution that is not transposed.
inline constexpr const char* convolutionAttributes =
    "auto_pad dilations group kernel_shape pads strides";

/// What the attributes of any convolution say.
prim::Convolution convolutionOf(const OnnxNode& node);

// One family to a file.
std::span<const Operator> elementwiseOperators();
std::span<const Operator> movementOperators();
std::span<const Operator> networkOperators();
std::span<const Operator> quantizedOperators();
std::span<const Operator> recurrentOperators();
std::span<const Operator> reductionOperators();
std::span<const Operator> valueOperators();

}  // namespace nd::detail
