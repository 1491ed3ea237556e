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

namespace detail {
struct ArrayAccess;
enum class SubscriptKind : std::uint8_t { Position, Range, NewAxis, Ellipsis };
}  // namespace detail

/// One entry between the brackets of `x[...]` in NumPy: a position, a `Slice`, `newAxis` or
/// `ellipsis`.
class Subscript {
    using Kind = detail::SubscriptKind;

public:
    template <Integer T>
    constexpr Subscript(T position) noexcept : kind_(Kind::Position), range_{position} {}
    constexpr Subscript(const Slice& slice) noexcept : kind_(Kind::Range), range_(slice) {}
    constexpr explicit Subscript(Kind special) noexcept : kind_(special) {}

private:
    friend struct detail::ArrayAccess;

    Kind kind_;
    Slice range_{};  // a position is its start
};

/// Inserts a dimension of length 1.
inline constexpr Subscript newAxis{detail::SubscriptKind::NewAxis};

/// Stands for all the dimensions that the other subscripts leave.
inline constexpr Subscript ellipsis{detail::SubscriptKind::Ellipsis};

}  // namespace nd
