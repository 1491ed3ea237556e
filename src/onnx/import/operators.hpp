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
        bool hasGaps = false;  ///< whether some of `many` may be left out
    };
    static constexpr std::size_t many = SIZE_MAX;

    const char* type;
    Value* (*compose)(OnnxNode& node);
    Range inputs{};  ///< those past the least may be left out, unless they are `many`
    std::string_view attributes{};  ///< all that it knows, with a space between them
    Range outputs{};
    std::int64_t oldestOpset = 1;  ///< before which it had another meaning

    bool knows(std::string_view attribute) const;
};

/// Null if nd has none of this type.
const Operator* findOperator(std::string_view type);

/// What `lower` makes of a SequenceAt whose sequence is from a SplitToSequence. It has the split's
/// attributes, and the inputs [x, position, split?].
inline constexpr const char* partOfSplit = "SequenceAt of SplitToSequence";

// One family to a file of the folder operators.
// clang-format off
namespace attention_operators { std::span<const Operator> table(); }
namespace bit_operators { std::span<const Operator> table(); }
namespace control_operators { std::span<const Operator> table(); }
namespace einsum_operators { std::span<const Operator> table(); }
namespace elementwise_operators { std::span<const Operator> table(); }
namespace fused_operators { std::span<const Operator> table(); }
namespace image_operators { std::span<const Operator> table(); }
namespace indexing_operators { std::span<const Operator> table(); }
namespace loss_operators { std::span<const Operator> table(); }
namespace matrix_operators { std::span<const Operator> table(); }
namespace movement_operators { std::span<const Operator> table(); }
namespace network_operators { std::span<const Operator> table(); }
namespace ngram_operators { std::span<const Operator> table(); }
namespace normalization_operators { std::span<const Operator> table(); }
namespace quantized_operators { std::span<const Operator> table(); }
namespace random_operators { std::span<const Operator> table(); }
namespace recurrent_operators { std::span<const Operator> table(); }
namespace reduction_operators { std::span<const Operator> table(); }
namespace region_operators { std::span<const Operator> table(); }
namespace sampling_operators { std::span<const Operator> table(); }
namespace search_operators { std::span<const Operator> table(); }
namespace sequence_operators { std::span<const Operator> table(); }
namespace signal_operators { std::span<const Operator> table(); }
namespace state_operators { std::span<const Operator> table(); }
namespace total_operators { std::span<const Operator> table(); }
namespace value_operators { std::span<const Operator> table(); }
// clang-format on

}  // namespace nd::detail
