#pragma once

#include "backend/backend.hpp"

namespace nd::detail {

/// Whether the operand's elements follow each other in row-major order, with no gap.
inline bool isOneRun(Extents shape, const Strided& operand) noexcept {
    std::int64_t step = 1;
    for (std::size_t axis = shape.size(); axis-- > 0; step *= shape[axis]) {
        if (shape[axis] > 1 && operand.strides[axis] != step) {
            return false;
        }
    }
    return true;
}

}  // namespace nd::detail
