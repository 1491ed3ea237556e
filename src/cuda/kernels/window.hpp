#pragma once

#include "cuda/kernels/walk.hpp"

namespace nd::detail::cuda {

/// Calls `visit(tap, pixel)` for each input pixel in the window of an output pixel, in order.
template <class Visit>
ND_DEVICE void forEachInput(const Window& window, std::int64_t output, const Visit& visit) {
    const WindowAxis& deep = window.axes[0];
    const WindowAxis& high = window.axes[1];
    const WindowAxis& wide = window.axes[2];
    const std::int64_t left = splitOff(output, wide.out) * wide.stride - wide.before;
    const std::int64_t top = splitOff(output, high.out) * high.stride - high.before;
    const std::int64_t front = output * deep.stride - deep.before;
    for (std::int64_t i = 0; i < deep.size; ++i) {
        const std::int64_t z = front + i * deep.dilation;
        for (std::int64_t j = 0; j < high.size && z >= 0 && z < deep.in; ++j) {
            const std::int64_t y = top + j * high.dilation;
            for (std::int64_t k = 0; k < wide.size && y >= 0 && y < high.in; ++k) {
                if (const std::int64_t x = left + k * wide.dilation; x >= 0 && x < wide.in) {
                    visit((i * high.size + j) * wide.size + k, (z * high.in + y) * wide.in + x);
                }
            }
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
