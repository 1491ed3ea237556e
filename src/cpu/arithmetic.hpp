#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>

namespace nd::detail::cpu {

/// The positions from `begin` up to, but without, `end`.
struct Interval {
    std::int64_t begin = 0;
    std::int64_t end = 0;

    constexpr std::int64_t size() const { return end - begin; }
};

/// The number of parts of size `part` that cover `count` items.
constexpr std::int64_t partsOf(std::int64_t count, std::int64_t part) noexcept {
    return (count + part - 1) / part;
}

/// Part `index` of `count` nearly equal parts of [0, size), cut at multiples of `unit`.
constexpr Interval partOf(std::int64_t size, std::int64_t unit, std::int64_t index,
                          std::int64_t count) {
    const std::int64_t units = partsOf(size, unit);
    return {std::min(units * index / count * unit, size),
            std::min(units * (index + 1) / count * unit, size)};
}

/// The same of any interval, with the cuts counted from its start.
constexpr Interval partOf(Interval whole, std::int64_t unit, std::int64_t index,
                          std::int64_t count) {
    const Interval part = partOf(whole.size(), unit, index, count);
    return {whole.begin + part.begin, whole.begin + part.end};
}

/// The number of elements of type `T` in `bytes`.
template <class T>
constexpr std::int64_t elementsIn(std::int64_t bytes) noexcept {
    return bytes / static_cast<std::int64_t>(sizeof(T));
}

/// The type in which sums and products of `T` are defined for all values: int64 wraps as uint64.
template <class T>
using Wrapping = std::conditional_t<std::is_same_v<T, std::int64_t>, std::uint64_t, T>;

}  // namespace nd::detail::cpu
