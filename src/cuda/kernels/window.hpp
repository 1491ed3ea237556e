#pragma once

#include "cuda/kernels/rows.hpp"

namespace nd::detail::cuda {

/// Calls `visit(pixel, read(tap, pixel))` for each input pixel in the window of an output pixel, in
/// order. It reads a few before it visits them, so that their loads are under way together.
template <class Read, class Visit>
ND_DEVICE void forEachInput(const Window& window, std::int64_t output, const Read& read,
                            const Visit& visit) {
    const WindowAxis& deep = window.axes[0];
    const WindowAxis& high = window.axes[1];
    const WindowAxis& wide = window.axes[2];
    const std::int64_t left = splitOff(output, wide.out) * wide.stride - wide.before;
    const std::int64_t top = splitOff(output, high.out) * high.stride - high.before;
    const std::int64_t front = output * deep.stride - deep.before;
    const auto isInside = [](std::int64_t at, const WindowAxis& axis) {
        return static_cast<std::uint64_t>(at) < static_cast<std::uint64_t>(axis.in);
    };
    // A size or a dilation has at most 21 bits.
    const auto distance = [](int tap, const WindowAxis& axis) {
        return std::int64_t{tap} * static_cast<int>(axis.dilation);
    };
    for (int i = 0; i < static_cast<int>(deep.size); ++i) {
        const std::int64_t z = front + distance(i, deep);
        for (int j = 0; j < static_cast<int>(high.size) && isInside(z, deep); ++j) {
            const std::int64_t y = top + distance(j, high);
            const std::int64_t row = (z * high.in + y) * wide.in + left;
            const std::int64_t taps = (i * high.size + j) * wide.size;
            forEachItem<3>(
                0, isInside(y, high) ? static_cast<int>(wide.size) : 0, 1,
                [&](int k) {
                    return isInside(left + distance(k, wide), wide)
                               ? read(taps + k, row + distance(k, wide))
                               : decltype(read(0, 0)){};
                },
                [&](int k, const auto& item) {
                    if (isInside(left + distance(k, wide), wide)) {
                        visit(row + distance(k, wide), item);
                    }
                });
        }
    }
}

/// The output whose tap reads this input, or -1.
ND_DEVICE inline std::int64_t readerOf(const WindowAxis& axis, std::int64_t input,
                                       std::int64_t tap) {
    std::int64_t output = input + axis.before - tap * axis.dilation;
    return output >= 0 && splitOff(output, axis.stride) == 0 && output < axis.out ? output : -1;
}

/// Calls `visit(tap, pixel)` for each output pixel whose window has an input pixel.
template <class Visit>
ND_DEVICE void forEachOutput(const Window& window, std::int64_t input, const Visit& visit) {
    const WindowAxis& deep = window.axes[0];
    const WindowAxis& high = window.axes[1];
    const WindowAxis& wide = window.axes[2];
    const std::int64_t column = splitOff(input, wide.in);
    const std::int64_t row = splitOff(input, high.in);
    for (std::int64_t i = 0; i < deep.size; ++i) {
        const std::int64_t z = readerOf(deep, input, i);
        for (std::int64_t j = 0; j < high.size && z >= 0; ++j) {
            const std::int64_t y = readerOf(high, row, j);
            for (std::int64_t k = 0; k < wide.size && y >= 0; ++k) {
                if (const std::int64_t x = readerOf(wide, column, k); x >= 0) {
                    visit((i * high.size + j) * wide.size + k, (z * high.out + y) * wide.out + x);
                }
            }
        }
    }
}

}  // namespace nd::detail::cuda
