#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "backend/network_calls.hpp"
#include "cpu/matmul/gemm.hpp"
#include "cpu/matmul/gemm_panels.hpp"
#include "cpu/narrow/instructions.hpp"

// Products of 8-bit integers. A weight is an unsigned level, and an input a signed one. Without
// VNNI both are widened to 16 bits, since the instruction that multiplies bytes would saturate.

namespace nd::detail::cpu {

/// 256 evenly spaced levels, of which one stands for 0: value = (level - zero) * scale.
struct ByteGrid {
    float scale = 1;
    std::int32_t zero = 0;

    /// The finest that reaches from `least` to `greatest`, which lie on either side of 0.
    static ByteGrid over(float least, float greatest) {
        const float step =
            std::max(greatest / 255 - least / 255, std::numeric_limits<float>::min());
        // NOLINTNEXTLINE(bugprone-incorrect-roundings): it is small, and not negative
        return {step, static_cast<std::int32_t>(0.5f - least / step)};
    }
};

/// A panel starts with three numbers for each column: the scale, the zero, and the sum of its
/// levels' distances from the zero. Then each step has `joined` levels of each column.
struct BytePanel {
    explicit BytePanel(std::int64_t depth) : steps(partsOf(depth, joined)) {}

    std::int64_t headBytes() const { return 12 * width; }
    std::int64_t bytes() const { return partsOf(headBytes() + steps * joined * width, 64) * 64; }

    /// What a row of the input takes as levels: a word for each step, and three more numbers.
    std::int64_t rowBytes() const { return 4 * (steps + 3); }

    std::int64_t width = gemmPanelWidth();
    std::int64_t joined = hasByteDots() ? 4 : 2;
    std::int64_t steps;
};

/// Turns the rows of `a`, which are compact, into levels in `work`, and multiplies them by the
/// panels. Without a given grid each row gets its own, and one that is not finite gives NaN.
void gemmOnBytes(const Product<float>& product, const std::byte* panels, const InputGrid& given,
                 std::byte* work);

}  // namespace nd::detail::cpu
