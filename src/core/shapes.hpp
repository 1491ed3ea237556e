#pragma once

#include <cstddef>
#include <cstdint>

#include <nd/dtype.hpp>
#include <nd/shape.hpp>

namespace nd::detail {

/// The number of elements of a shape that `checkedByteSize` has accepted.
inline std::int64_t elementCount(const Shape& shape) noexcept {
    std::int64_t count = 1;
    for (const std::int64_t length : shape) {
        count *= length;
    }
    return count;
}

/// The bytes of a compact array. Throws, naming `op`, for a negative length or an overflow.
std::size_t checkedByteSize(const char* op, const Shape& shape, DType dtype);

/// The strides of a compact array in row-major order.
Strides compactStrides(const Shape& shape);

/// The same, built where they will stay: copying what was only just written stalls the CPU.
/// `strides` starts empty.
inline void setCompactStrides(const Shape& shape, Strides& strides) {
    while (strides.size() < shape.size()) {
        strides.append(1);
    }
    for (std::size_t axis = shape.size(); axis > 1; --axis) {
        strides[axis - 2] = strides[axis - 1] * (shape[axis - 1] > 0 ? shape[axis - 1] : 1);
    }
}

/// Whether the elements lie side by side in row-major order.
bool isCompact(std::span<const std::int64_t> shape, const std::int64_t* strides) noexcept;

inline bool isCompact(const Shape& shape, const Strides& strides) noexcept {
    return isCompact(shape, strides.data());
}

/// The shape to which both broadcast. Throws, naming `op`, if there is none.
Shape broadcastShapes(const char* op, const Shape& a, const Shape& b);

/// The strides that present an array as one of the shape `target`. Throws if it does not broadcast.
Strides broadcastStrides(const char* op, const Shape& shape, const Strides& strides,
                         const Shape& target);

/// The axis as a number from 0 to `rank - 1`. Throws, naming `op`, if it is out of range.
std::size_t checkedAxis(const char* op, std::int64_t axis, std::size_t rank);

/// A set of axes: bit i stands for axis i.
using AxisSet = std::uint32_t;

constexpr bool contains(AxisSet axes, std::size_t axis) noexcept {
    return ((axes >> axis) & 1U) != 0;
}

/// Throws, naming `op`, if an axis is out of range or repeated.
AxisSet checkedAxes(const char* op, const Axes& axes, std::size_t rank);

/// What is left after a reduction over these axes. If they are kept, they have the length 1.
Shape reducedShape(const Shape& shape, AxisSet axes, bool keeps);

/// 0, 1, ... `rank - 1`.
Axes allAxes(std::size_t rank);

/// The lengths of the axes in [begin, end).
inline Shape axesOf(const Shape& shape, std::size_t begin, std::size_t end) {
    Shape part;
    for (std::size_t axis = begin; axis < end; ++axis) {
        part.append(shape[axis]);
    }
    return part;
}

}  // namespace nd::detail
