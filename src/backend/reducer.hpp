#pragma once

#include <cstdint>

// What the kernels along an axis compute.

namespace nd::detail {

/// Min and Max give NaN if there is one. ArgMin and ArgMax give the first NaN, or else the first
/// extreme. Squares is the sum of the squares, and Norm its root; both are for floats.
enum class ReduceOp : std::uint8_t { Sum, Prod, Squares, Norm, Min, Max, ArgMin, ArgMax };

constexpr bool givesPositions(ReduceOp op) noexcept {
    return op == ReduceOp::ArgMin || op == ReduceOp::ArgMax;
}

constexpr bool sumsSquares(ReduceOp op) noexcept {
    return op == ReduceOp::Squares || op == ReduceOp::Norm;
}

/// Whether the result is made from all elements, and is not one of them or its position.
constexpr bool givesTotal(ReduceOp op) noexcept {
    return op != ReduceOp::Min && op != ReduceOp::Max && !givesPositions(op);
}

struct Reducer {
    constexpr Reducer(ReduceOp kind, double by = 1) noexcept : op(kind), divisor(by) {}

    ReduceOp op;
    double divisor;  ///< of a floating Sum, of Squares, and of the sum under Norm's root
};

enum class SoftmaxKind : std::uint8_t { Plain, Log };

}  // namespace nd::detail
