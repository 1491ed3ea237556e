#include <algorithm>
#include <array>
#include <complex>
#include <cstring>
#include <limits>

#include "cpu/kernels.hpp"
#include "cpu/strided_loop.hpp"

namespace nd::detail::cpu {
namespace {

// Elements for each thread. Each costs a load of its index and often a cache miss.
constexpr std::int64_t indexedGrain = 16384;

// The axis that indices address.
struct Axis {
    std::int64_t length;
    std::int64_t stride;  // in bytes

    explicit Axis(const Indexed& indexed)
        : length(indexed.axisLength), stride(indexed.axisStride * bytesOf(indexed.array.dtype)) {}

    std::int64_t offsetOf(std::int64_t index) const {
        return (index < 0 ? index + length : index) * stride;
    }
};

template <std::int64_t bytes>
struct Assign {
    static constexpr std::int64_t item = bytes;
    static void apply(const std::byte* from, std::byte* to, std::int64_t count) {
        std::memcpy(to, from, static_cast<std::size_t>(count * item));
    }
};

template <class T>
struct Add {
    static constexpr std::int64_t item = sizeof(T);
    static void apply(const std::byte* from, std::byte* to, std::int64_t count) {
        const auto* __restrict terms = reinterpret_cast<const T*>(from);
        auto* __restrict sums = reinterpret_cast<T*>(to);
        for (std::int64_t i = 0; i < count; ++i) {
            sums[i] += terms[i];
        }
    }
};

enum class IndexedSide : std::uint8_t { Input, Output };

// The block's first input holds the values, and its second the indices.
template <class Op, IndexedSide side>
void transfer(const Block& block, Axis axis) {
    const auto [rows, columns] = block.size;
    const Plane in = block.in[0];
    const Plane index = block.in[1];
    const Plane out = block.out;
    const auto apply = [&](std::int64_t row, std::int64_t column, std::int64_t count) {
        const std::int64_t offset = axis.offsetOf(*index.at<std::int64_t>(row, column));
        Op::apply(in.at(row, column) + (side == IndexedSide::Input ? offset : 0),
                  out.at(row, column) + (side == IndexedSide::Output ? offset : 0), count);
    };
    const bool hasWholeRows =
        index.columnStride == 0 && in.columnStride == Op::item && out.columnStride == Op::item;
    for (std::int64_t row = 0; row < rows; ++row) {
        if (hasWholeRows) {
            apply(row, 0, columns);
        } else {
            for (std::int64_t column = 0; column < columns; ++column) {
                apply(row, column, 1);
            }
        }
    }
}

using Transfer = void (*)(const Block&, Axis);

template <IndexedSide side>
Transfer findAssign(DType dtype) {
    switch (itemSize(dtype)) {
        case 1:
            return transfer<Assign<1>, side>;
        case 2:
            return transfer<Assign<2>, side>;
        case 4:
            return transfer<Assign<4>, side>;
        case 8:
            return transfer<Assign<8>, side>;
        default:
            return transfer<Assign<16>, side>;
    }
}

Transfer findAdd(DType dtype) {
    switch (dtype) {
        case DType::Float32:
            return transfer<Add<float>, IndexedSide::Output>;
        case DType::Float64:
            return transfer<Add<double>, IndexedSide::Output>;
        case DType::Complex64:
            return transfer<Add<std::complex<float>>, IndexedSide::Output>;
        case DType::Complex128:
            return transfer<Add<std::complex<double>>, IndexedSide::Output>;
        default:  // unsigned, so that it wraps
            return transfer<Add<std::uint64_t>, IndexedSide::Output>;
    }
}

Strided advanced(Strided operand, std::size_t dimension, std::int64_t steps) {
    operand.data = static_cast<std::byte*>(operand.data) +
                   steps * operand.strides[dimension] * bytesOf(operand.dtype);
    return operand;
}

void scatterInOrder(Transfer kernel, Extents shape, const Strided& in, const Indexed& target) {
    constexpr std::int64_t neverSplit = std::numeric_limits<std::int64_t>::max();
    const std::array inputs{in, target.index};
    const Axis axis{target};
    StridedLoop loop{shape, inputs, target.array, LoopOrder::RowMajor};
    loop.forEachBlock(directBlockElements, neverSplit,
                      [&](const Block& block) { kernel(block, axis); });
}

}  // namespace

void gather(Extents shape, const Indexed& source, Strided out) {
    const Transfer kernel = findAssign<IndexedSide::Input>(out.dtype);
    const std::array inputs{source.array, source.index};
    const Axis axis{source};
    StridedLoop loop{shape, inputs, out};
    loop.forEachBlock(directBlockElements, indexedGrain,
                      [&](const Block& block) { kernel(block, axis); });
}

void scatter(ScatterMode mode, Extents shape, Strided in, const Indexed& target) {
    if (std::ranges::find(shape, 0) != shape.end()) {
        return;
    }
    const Transfer kernel =
        mode == ScatterMode::Add ? findAdd(in.dtype) : findAssign<IndexedSide::Output>(in.dtype);

    // Positions that differ along one of the target's own dimensions never meet, so threads can
    // share such a dimension and still keep the order in which each element is written.
    std::int64_t elements = 1;
    std::size_t shared = 0;
    std::int64_t widestSpan = 0;
    for (std::size_t i = 0; i < shape.size(); ++i) {
        elements *= shape[i];
        const std::int64_t span = shape[i] > 1 ? shape[i] * std::abs(target.array.strides[i]) : 0;
        if (span > widestSpan) {
            shared = i;
            widestSpan = span;
        }
    }
    // Narrower parts than this would have the threads fight over the cache lines at their edges.
    constexpr std::int64_t narrowestPart = 256;
    const std::int64_t parts = std::min(elements / indexedGrain, widestSpan / narrowestPart);
    if (parts < 2) {
        scatterInOrder(kernel, shape, in, target);
        return;
    }
    const std::int64_t grain = std::max<std::int64_t>(shape[shared] / parts, 1);
    parallelFor(shape[shared], grain, [&](std::int64_t begin, std::int64_t end) {
        std::array<std::int64_t, maxRank> part{};
        std::ranges::copy(shape, part.begin());
        part[shared] = end - begin;
        scatterInOrder(
            kernel, {part.data(), shape.size()}, advanced(in, shared, begin),
            {advanced(target.array, shared, begin), advanced(target.index, shared, begin),
             target.axisLength, target.axisStride});
    });
}

}  // namespace nd::detail::cpu
