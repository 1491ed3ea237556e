// Copies within one dtype, for which only the size of an element matters. T is the unsigned integer
// of that size, and since it is not the elements' real type, single ones move by memcpy.

#include <algorithm>
#include <array>
#include <cstring>

#include "cpu/copy/copy.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/copy/copy_move.cpp"
#include <hwy/foreach_target.h>

#include "cpu/copy/transpose_inl.hpp"
#include "cpu/simd_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace nd::detail::cpu::HWY_NAMESPACE {
namespace {

// Rows shorter than this cost more to start than to run.
constexpr std::int64_t shortRow = 8;

template <class T>
HWY_NOINLINE void moveEach(BlockSize size, const Plane& inPlane, const Plane& outPlane) {
    Plane in = inPlane;
    Plane out = outPlane;
    if (size.columns < std::min(shortRow, size.rows)) {
        std::swap(size.rows, size.columns);
        std::swap(in.rowStride, in.columnStride);
        std::swap(out.rowStride, out.columnStride);
    }
    for (std::int64_t row = 0; row < size.rows; ++row) {
#pragma GCC unroll 4
        for (std::int64_t column = 0; column < size.columns; ++column) {
            std::memcpy(out.at(row, column), in.at(row, column), sizeof(T));
        }
    }
}

void moveRows(BlockSize size, const Plane& in, const Plane& out) {
    const auto bytes = static_cast<std::size_t>(size.columns * out.columnStride);
    for (std::int64_t row = 0; row < size.rows; ++row) {
        std::memcpy(out.at(row), in.at(row), bytes);
    }
}

template <class T>
void fillRows(BlockSize size, const Plane& in, const Plane& out) {
    const hn::ScalableTag<T> d;
    const std::int64_t width = widthOf(d);
    for (std::int64_t row = 0; row < size.rows; ++row) {
        T value;
        std::memcpy(&value, in.at(row), sizeof(T));
        const auto values = hn::Set(d, value);
        T* to = out.at<T>(row);
        std::int64_t i = 0;
        for (; i + width <= size.columns; i += width) {
            hn::StoreU(values, d, to + i);
        }
        if (i < size.columns) {
            storeFirst(values, d, to + i, size.columns - i);
        }
    }
}

#if HWY_TARGET == HWY_SCALAR || HWY_HAVE_SCALABLE

template <class T>
void transpose(BlockSize size, const Plane& in, const Plane& out) {
    moveEach<T>(size, in, out);
}

#else

// The input is contiguous down columns and the output along rows. A tile that would cross an edge
// is moved back to end there, and copies some elements a second time.
template <class T, class D = hn::CappedTag<T, 2 * blockLanes<T>>>
void transpose(BlockSize size, const Plane& inPlane, const Plane& outPlane) {
    const D d;
    const Plane in = inPlane;
    const Plane out = outPlane;
    const std::int64_t width = widthOf(d);
    if (size.rows < blockLanes<T> || size.columns < width) {
        if constexpr (hn::MaxLanes(D{}) > blockLanes<T>) {
            transpose<T, hn::Half<D>>(size, in, out);
        } else {
            moveEach<T>(size, in, out);
        }
        return;
    }
    // Going down a band uses up the input's cache lines at once. With a stride that is a power of
    // two they all compete for one cache set, and would be gone by a second visit.
    constexpr std::int64_t band = 64 / sizeof(T);
    for (std::int64_t top = 0; top < size.rows; top += band) {
        const std::int64_t bottom = std::min(top + band, size.rows);
        for (std::int64_t left = 0; left < size.columns; left += width) {
            const std::int64_t column = std::min(left, size.columns - width);
            for (std::int64_t next = top; next < bottom; next += blockLanes<T>) {
                const std::int64_t row = std::min(next, size.rows - blockLanes<T>);
                transposeTile(d, reinterpret_cast<const T*>(in.at(row, column)),
                              elementsIn<T>(in.columnStride),
                              reinterpret_cast<T*>(out.at(row, column)),
                              elementsIn<T>(out.rowStride));
            }
        }
    }
}

#endif

template <class T>
CopyKernel moveOf(const Plane& in, const Plane& out) {
    constexpr std::int64_t item = sizeof(T);
    if (out.columnStride != item) {
        return moveEach<T>;
    }
    if (in.columnStride == item) {
        return moveRows;
    }
    if (in.columnStride == 0) {
        return fillRows<T>;
    }
    if (in.rowStride == item) {
        return transpose<T>;
    }
    return moveEach<T>;
}

CopyKernel moveFor(DType dtype, const Plane& in, const Plane& out) {
    switch (itemSize(dtype)) {
        case 1:
            return moveOf<std::uint8_t>(in, out);
        case 2:
            return moveOf<std::uint16_t>(in, out);
        case 4:
            return moveOf<std::uint32_t>(in, out);
        case 8:
            return moveOf<std::uint64_t>(in, out);
        default:
            return in.columnStride == 16 && out.columnStride == 16
                       ? moveRows
                       : moveEach<std::array<std::uint64_t, 2>>;
    }
}

}  // namespace
}  // namespace nd::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nd::detail::cpu {

HWY_EXPORT(moveFor);

CopyKernel findMove(DType dtype, const Plane& in, const Plane& out) {
    return HWY_DYNAMIC_DISPATCH(moveFor)(dtype, in, out);
}

}  // namespace nd::detail::cpu
#endif
