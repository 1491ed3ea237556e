#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

namespace nd::detail {

/// The lengths that a traced program takes along one axis of an input.
struct AxisFinding {
    enum class Kind : std::uint8_t {
        Open,
        Bounded,      ///< open up to `most`, as far as the code was checked
        Patchy,       ///< as that, but some lengths, or combinations of them, have failed the check
        Unchecked,    ///< fixed, since a check would take too long
        Differing,    ///< fixed, since no one program fits the code at other lengths
        Constrained,  ///< fixed, since the code throws at other lengths
    };

    Kind kind = Kind::Open;
    std::int64_t least = 0;
    std::optional<std::int64_t> most{};

    /// The first input and axis that it has to equal, which may be itself.
    std::pair<std::size_t, std::size_t> tiedTo{};

    bool isOpen() const noexcept { return kind <= Kind::Patchy; }
};

/// For each input, those of its axes.
using InputFindings = std::vector<std::vector<AxisFinding>>;

}  // namespace nd::detail
