#pragma once

#include <cstdint>
#include <optional>

#include <nd/shape.hpp>

namespace nd {

/// Python's `start:stop:step`. `Slice{}` is `:`, and `Slice{.step = -1}` is `::-1`.
struct Slice {
    std::optional<Index> start{};
    std::optional<Index> stop{};
    Index step = 1;
};

/// One entry between the brackets of `x[...]` in NumPy: a position, a `Slice`, `newAxis` or
/// `ellipsis`.
struct Subscript {
    enum class Kind : std::uint8_t { Position, Range, NewAxis, Ellipsis };

    template <Integer T>
    constexpr Subscript(T position) noexcept : kind(Kind::Position), range{position} {}
    constexpr Subscript(const Slice& slice) noexcept : kind(Kind::Range), range(slice) {}
    constexpr explicit Subscript(Kind special) noexcept : kind(special) {}

    Kind kind;
    Slice range{};
};

/// Inserts a dimension of length 1.
inline constexpr Subscript newAxis{Subscript::Kind::NewAxis};

/// Stands for all the dimensions that the other subscripts leave.
inline constexpr Subscript ellipsis{Subscript::Kind::Ellipsis};

}  // namespace nd
