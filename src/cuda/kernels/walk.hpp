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

/// Turns the number of a position, in row-major order, into an offset for each of some operands.
template <std::size_t operands>
struct Walk {
    using Offsets = std::array<std::int64_t, operands>;
    using AllStrides = std::array<const std::int64_t*, operands>;

    struct Dimension {
        std::int64_t length;
        Offsets strides;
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
                                 dimensions[rank - 1].strides[k] * dimensions[rank - 1].length;
        }
        if (joins) {
            dimensions[rank - 1].length *= length;
        } else {
            dimensions[rank++] = next;
        }
    }

    /// Whether each operand repeats one element along a row, or has rows of whole, aligned packs.
    bool canPack(std::int64_t size, const std::array<const void*, operands>& data) const {
        bool can = rank > 0 && dimensions[0].length % size == 0;
        for (std::size_t k = 0; k < operands; ++k) {
            const std::int64_t step = dimensions[0].strides[k];
            can = can && (step == 0 || (step == 1 && isAligned(data[k])));
            for (std::size_t d = 1; d < rank; ++d) {
                can = can && (step == 0 || dimensions[d].strides[k] % size == 0);
            }
        }
        return can;
    }

    /// The same walk, to the first element of each pack.
    Walk packed(std::int64_t size) const {
        Walk walk = *this;
        walk.count /= size;
        walk.dimensions[0].length /= size;
        for (std::int64_t& stride : walk.dimensions[0].strides) {
            stride *= size;
        }
        return walk;
    }

    ND_DEVICE Offsets at(std::int64_t number) const {
        Offsets offsets{};
        ND_UNROLL
        for (std::size_t d = 0; d < maxRank; ++d) {
            if (d >= rank) {
                break;
            }
            const std::int64_t index =
                d + 1 == rank ? number : splitOff(number, dimensions[d].length);
            ND_UNROLL
            for (std::size_t k = 0; k < operands; ++k) {
                offsets[k] += index * dimensions[d].strides[k];
            }
        }
        return offsets;
    }

    std::int64_t count = 1;
    std::size_t rank = 0;
    std::array<Dimension, maxRank> dimensions{};  ///< the innermost first
};

}  // namespace nd::detail::cuda
