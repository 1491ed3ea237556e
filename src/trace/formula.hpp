#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace nd::detail {

/// One number in each of several traces.
using Series = std::vector<std::int64_t>;

/// `floor((times * term + plus) / over)`. The term is the product of some lengths, or the sum or
/// the difference of two.
struct Formula {
    enum class Term : std::uint8_t { Product, Sum, Difference };

    Term term;
    std::vector<std::size_t> lengths;
    std::int64_t times = 1;
    std::int64_t plus = 0;
    std::int64_t over = 1;

    /// Its number for these lengths, one for each of `lengths`.
    std::int64_t at(std::span<const std::int64_t> given) const;
};

/// The simplest that gives exactly these numbers. It refers to the lengths by their positions.
std::optional<Formula> fitFormula(const Series& numbers, std::span<const Series> lengths);

}  // namespace nd::detail
