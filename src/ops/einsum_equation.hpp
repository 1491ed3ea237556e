#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include <nd/ndarray.hpp>

namespace nd::detail {

/// A number for each axis of a term. Those of an ellipsis come first, aligned at their end, and
/// then the letters in alphabetical order, with capitals first.
using EinsumLabels = Dims<struct LabelsTag>;
inline constexpr std::size_t einsumLabelCount = maxRank + 52;

/// A set of labels, as bits.
using LabelSet = std::uint64_t;

constexpr LabelSet setOfLabels(const EinsumLabels& labels) noexcept {
    LabelSet set = 0;
    for (const std::int64_t label : labels) {
        set |= LabelSet{1} << label;
    }
    return set;
}

/// Writes the labels of each operand, and returns those of the result. Throws `Error` if the
/// equation is malformed, or does not suit the operands' ranks.
EinsumLabels parseEinsum(std::string_view equation, ArrayList operands,
                         std::span<EinsumLabels> labels);

}  // namespace nd::detail
