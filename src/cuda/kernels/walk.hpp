#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include <nd/shape.hpp>

#include "cuda/kernels/access.hpp"

namespace nd::detail::cuda {

/// Splits a number into its remainder, which it returns, and its quotient, which it keeps.
ND_DEVICE inline std::int64_t splitOff(std::int64_t& number, std::int64_t length) {
    // A GPU divides 32 bits several times as fast as 64.
    const std::int64_t quotient =
        ((number | length) >> 32) == 0
            ? static_cast<std::uint32_t>(number) / static_cast<std::uint32_t>(length)
            : number / length;
    const std::int64_t remainder = number - quotient * length;
    number = quotient;
    return remainder;
}

ND_DEVICE ND_NO_INLINE inline std::int64_t quotientOf(std::int64_t number, std::int64_t length) {
    return number / length;
}

/// A length that many numbers are divided by. For all but huge ones that takes one multiplication,
/// by Granlund and Montgomery's method.
class Divisor {
public:
    Divisor(std::int64_t length = 1) : length_(std::max<std::int64_t>(length, 1)) {
        const auto small = static_cast<std::uint64_t>(std::min<std::int64_t>(length_, 1U << 31));
        shift_ = static_cast<std::uint32_t>(std::bit_width(small - 1));
        factor_ =
            static_cast<std::uint32_t>((((std::uint64_t{1} << shift_) - small) << 32) / small + 1);
    }

    constexpr std::int64_t length() const { return length_; }

    /// As the function of this name.
    ND_DEVICE std::int64_t splitOff(std::int64_t& number) const {
        const std::int64_t whole = number;
        if (whole > INT32_MAX) {
            number = quotientOf(whole, length_);
            return whole - number * length_;
        }
        auto low = static_cast<std::uint32_t>(whole);
        const std::uint32_t remainder = splitOff(low);
        number = low;
        return remainder;
    }

    /// For a number below 2^31.
    ND_DEVICE std::uint32_t splitOff(std::uint32_t& number) const {
        const std::uint32_t whole = number;
        number =
            (static_cast<std::uint32_t>(std::uint64_t{whole} * factor_ >> 32) + whole) >> shift_;
        return whole - number * static_cast<std::uint32_t>(length_);
    }

private:
    std::int64_t length_;
    std::uint32_t factor_;
    std::uint32_t shift_;
};

/// Turns the number of a position, in row-major order, into an offset for each of some operands.
template <std::size_t operands>
struct Walk {
    using Offsets = std::array<std::int64_t, operands>;
    using AllStrides = std::array<const std::int64_t*, operands>;

    struct Dimension {
        Divisor divisor;
        Offsets strides;

        constexpr std::int64_t length() const { return divisor.length(); }
    };

    Walk() = default;

    /// Null strides count as zeros.
    Walk(Extents shape, const AllStrides& strides) {
        for (std::size_t axis = shape.size(); axis-- > 0;) {
            wrap(shape[axis], strides, axis);
        }
    }

    /// Adds an axis outside those so far. It joins the last if all operands step evenly.
    void wrap(std::int64_t length, const AllStrides& strides, std::size_t axis) {
        count *= length;
        if (length <= 1) {
            return;
        }
        Dimension next{length, {}};
        bool joins = rank > 0;
        for (std::size_t k = 0; k < operands; ++k) {
            next.strides[k] = strides[k] != nullptr ? strides[k][axis] : 0;
            joins = joins && next.strides[k] ==
                                 dimensions[rank - 1].strides[k] * dimensions[rank - 1].length();
        }
        if (joins) {
            dimensions[rank - 1].divisor = dimensions[rank - 1].length() * length;
        } else {
            dimensions[rank++] = next;
        }
    }

    /// Whether each operand repeats one element along a row, or has rows of aligned packs. Only a
    /// walk of one row may end in a part of a pack.
    bool canPack(std::int64_t size, const std::array<const void*, operands>& data) const {
        bool can = rank <= 1 || dimensions[0].length() % size == 0;
        for (std::size_t k = 0; k < operands; ++k) {
            const std::int64_t step = dimensions[0].strides[k];
            can = can && (step == 0 || (step == 1 && isAligned(data[k])));
            for (std::size_t d = 1; d < rank; ++d) {
                can = can && (step == 0 || dimensions[d].strides[k] % size == 0);
            }
        }
        return can;
    }

    ND_DEVICE Offsets at(std::int64_t number) const {
        Offsets offsets{};
        const auto advance = [&](const Dimension& dimension, std::int64_t index) {
            ND_UNROLL
            for (std::size_t k = 0; k < operands; ++k) {
                offsets[k] += index * dimension.strides[k];
            }
        };
        if (rank <= 1) {
            advance(dimensions[0], number);
            return offsets;
        }
        advance(dimensions[0], dimensions[0].divisor.splitOff(number));
        ND_NO_UNROLL
        for (int d = 1; d + 1 < static_cast<int>(rank); ++d) {
            advance(dimensions[d], dimensions[d].divisor.splitOff(number));
        }
        advance(dimensions[rank - 1], number);
        return offsets;
    }

    std::int64_t count = 1;
    std::size_t rank = 0;
    std::array<Dimension, maxRank> dimensions{};  ///< the innermost first
};

/// Loads the elements of a sequence by their numbers.
struct SequenceReader {
    explicit SequenceReader(const Sequence& in)
        : data(in.data), dtype(in.dtype), walk(in.shape, {in.strides}) {
        if (in.isAdjacent()) {
            walk.dimensions[0].strides[0] = 1;
        }
    }

    ND_DEVICE Bits at(std::int64_t number) const {
        return loadBits(data, walk.at(number)[0], dtype);
    }

    const void* data;
    DType dtype;
    Walk<1> walk;
};

}  // namespace nd::detail::cuda
