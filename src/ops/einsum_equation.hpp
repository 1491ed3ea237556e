#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include <nd/ndarray.hpp>

namespace nd::detail {

/// A number for each axis of a term. Those of an ellipsis come first, aligned at their end, and
/// then the letters in alphabetical order, with capitals first.
using EinsumLabels = Dims<struct LabelsTag>;
inline constexpr std::size_t einsumLabelCount = maxRank + 52;
inline constexpr std::size_t mostEinsumOperands = 32;

/// A set of labels, as bits.
using LabelSet = std::uint64_t;

constexpr LabelSet setOfLabels(const EinsumLabels& labels) noexcept {
    LabelSet set = 0;
    for (const std::int64_t label : labels) {
        set |= LabelSet{1} << label;
    }
    return set;
}

/// One term as it is written.
struct EinsumTerm {
    EinsumLabels letters{};
    std::optional<std::size_t> dots{};  ///< the place of its ellipsis among the letters
};

/// Writes the term of each operand, and returns that of the result, be it written or implied.
/// Throws `Error` if the equation is malformed, or has another number of terms.
ND_API EinsumTerm parseEinsum(std::string_view equation, std::span<EinsumTerm> terms);

/// Writes the labels of each operand's axes, and returns those of the result's. Throws `Error` as
/// `parseEinsum` does, or if the equation does not suit the operands' ranks.
EinsumLabels labelAxes(std::string_view equation, ArrayList operands,
                       std::span<EinsumLabels> labels);

}  // namespace nd::detail
