#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include <nd/export.hpp>

namespace nd {

/// The most dimensions that an array can have.
inline constexpr std::size_t maxRank = 8;

/// Any integer type but `bool`.
template <class T>
concept Integer = std::is_integral_v<T> && !std::is_same_v<T, bool>;

/// A size, position or axis. It converts from any integer type, and not from `bool` or a float.
class Index {
public:
    /// An unsigned value past the signed range saturates, so that it is never taken as negative.
    template <Integer T>
    constexpr Index(T value) noexcept : value_(static_cast<std::int64_t>(+value)) {
        if (std::is_unsigned_v<T> && value_ < 0) {
            value_ = INT64_MAX;
        }
    }

    constexpr operator std::int64_t() const noexcept { return value_; }

private:
    std::int64_t value_;
};

namespace detail {

[[noreturn]] ND_API void throwRankTooLarge();
[[noreturn]] ND_API void throwNoSuchEntry(std::span<const std::int64_t> values, std::int64_t index);
ND_API std::string tupleText(std::span<const std::int64_t> values);
ND_API std::ostream& printTuple(std::ostream& out, std::span<const std::int64_t> values);

/// Up to `maxRank` integers, stored inline. The tag keeps shapes, strides and axes apart.
template <class Tag>
class Dims {
public:
    using value_type = std::int64_t;
    using iterator = const std::int64_t*;
    using const_iterator = iterator;

    constexpr Dims() = default;

    template <class... Ts>
        requires(sizeof...(Ts) >= 1 && sizeof...(Ts) <= maxRank &&
                 (std::is_convertible_v<Ts, Index> && ...))
    constexpr Dims(Ts... values) noexcept : values_{Index{values}...}, size_(sizeof...(Ts)) {}

    /// Throws `Error` if there are more than `maxRank` values.
    template <Integer T>
    Dims(const std::vector<T>& values) {
        for (const T value : values) {
            append(value);
        }
    }

    constexpr std::size_t size() const noexcept { return size_; }
    constexpr bool empty() const noexcept { return size_ == 0; }
    constexpr const std::int64_t* data() const noexcept { return values_.data(); }
    constexpr iterator begin() const noexcept { return data(); }
    constexpr iterator end() const noexcept { return data() + size_; }

    /// A negative index counts from the end. Throws `Error` if it is out of range.
    constexpr std::int64_t operator[](Index index) const { return values_[position(index)]; }
    constexpr std::int64_t& operator[](Index index) { return values_[position(index)]; }

    /// Throws `Error` if there are `maxRank` values already.
    constexpr void append(Index value) {
        if (size_ == maxRank) {
            throwRankTooLarge();
        }
        values_[size_++] = value;
    }

    friend constexpr bool operator==(const Dims& a, const Dims& b) noexcept {
        bool equal = a.size_ == b.size_;
        for (std::size_t i = 0; equal && i < a.size_; ++i) {
            equal = a.values_[i] == b.values_[i];
        }
        return equal;
    }

    /// As Python prints a tuple: "(2, 3)", "(5,)", "()".
    friend std::string toString(const Dims& dims) { return tupleText(dims); }
    friend std::ostream& operator<<(std::ostream& out, const Dims& dims) {
        return printTuple(out, dims);
    }

private:
    constexpr std::size_t position(std::int64_t index) const {
        const auto wrapped = static_cast<std::size_t>(index) + (index < 0 ? size_ : 0);
        if (wrapped >= size_ || wrapped >= maxRank) {  // the second is for the optimizer's sake
            throwNoSuchEntry({data(), size_}, index);
        }
        return wrapped;
    }

    std::array<std::int64_t, maxRank> values_{};
    std::size_t size_ = 0;
};

struct ShapeTag;
struct StridesTag;
struct AxesTag;

}  // namespace detail

/// The length of each dimension. `{}` is the shape of a single number.
using Shape = detail::Dims<detail::ShapeTag>;

/// The distance between neighbours along each dimension, in elements.
using Strides = detail::Dims<detail::StridesTag>;

/// A list of axes. A negative axis counts from the last.
using Axes = detail::Dims<detail::AxesTag>;

}  // namespace nd
