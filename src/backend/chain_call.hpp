#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "backend/map_op.hpp"
#include "backend/operands.hpp"
#include "backend/reducer.hpp"

namespace nd::detail {

/// What a link of a chain reads or writes: an array, a number, or a result that never reaches
/// memory. The last has no data, and lies in one of the kernel's registers.
struct ChainValue {
    Strided array;
    std::uint8_t reg = 0;

    /// Whether it has one element for each row. An array then has the stride 0 along the row.
    bool isPerRow = false;
    bool isResult = false;
};

/// One call of `copy`, `map`, `reduce` or `softmax`, on values of a chain.
struct ChainLink {
    enum class Kind : std::uint8_t { Copy, Map, Reduce, Softmax };

    Kind kind = Kind::Copy;
    MapOp op = MapOp::Add;
    DType compute = DType::Float32;
    SoftmaxKind softmax = SoftmaxKind::Plain;
    std::uint8_t inputCount = 1;
    std::array<std::uint8_t, 3> inputs{};
    std::uint8_t result = 0;
    Reducer reducer = ReduceOp::Sum;

    bool takesWholeRows() const noexcept { return kind == Kind::Reduce || kind == Kind::Softmax; }
};

/// A reduction of rows of any length, which reads one of a chain's registers. Its op is none that
/// sums squares or gives positions. The links may then run twice, so none writes over an input.
struct ChainTotal {
    Reducer reducer = ReduceOp::Sum;
    Lanes lanes;
    std::uint8_t value = 0;
    void* out = nullptr;  ///< null if there is no such reduction
};

/// Several kernels in one pass over memory, with the bits that they would give one after another.
///
/// The links run in order on each part of the shape, which has two axes or more and is not empty. A
/// row is its last axis. An array that is written overlaps no other, unless the two are equal.
struct ChainCall {
    Extents shape;
    std::span<const ChainValue> values;
    std::span<const ChainLink> links;
    std::size_t registers = 0;
    ChainTotal total{};

    static constexpr std::size_t mostLinks = 48;
    static constexpr std::size_t mostArrays = 12;
    static constexpr std::size_t mostRegisters =
        mostArrays + 1;  ///< and as many for values per row
    static constexpr std::size_t mostValues = 96;

    /// The longest row for a link that takes whole rows. Only the host has such links, or a total.
    static constexpr std::int64_t longestRow = 8192;

    /// The host has so much room for the registers of a thread, and takes scratch if they need
    /// more.
    static constexpr std::size_t registerBytesOnStack = 52 << 10;

    bool takesWholeRows() const { return std::ranges::any_of(links, &ChainLink::takesWholeRows); }

    /// The size of an element in a register.
    std::size_t widestItem() const {
        std::size_t item = 1;
        for (const ChainValue& value : values) {
            item = std::max(item, value.array.isNumber ? 1 : itemSize(value.array.dtype));
        }
        return item;
    }

    /// For each thread of the host.
    std::size_t scratchBytes() const {
        const std::size_t row =
            (static_cast<std::size_t>(shape.back()) * widestItem() + 63) / 64 * 64;
        return takesWholeRows() && row * registers > registerBytesOnStack ? row * registers : 0;
    }

    /// A GPU is fast on a chain that computes in float32 alone, on values of these dtypes.
    static constexpr bool isFastOnGpu(DType dtype) {
        return dtype == DType::Float32 || dtype == DType::Bool;
    }
};

}  // namespace nd::detail
