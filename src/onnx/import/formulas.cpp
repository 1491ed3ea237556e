#include "onnx/import/formulas.hpp"

#include <numbers>

namespace nd::detail {

// (1 + tanh(u)) / 2 is sigmoid(2u).
Expression geluOf(const Expression& x, bool isApproximate) {
    constexpr double slope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    if (!isApproximate) {
        return x.map(MapOp::Gelu);
    }
    const Expression factor =
        x.map(MapOp::Square).map(MapOp::MultiplyAdd, {0.044715 * slope, slope});
    return x * (factor * x).map(MapOp::Sigmoid);
}

Expression swishOf(const Expression& x, float slope) {
    return slope == 1 ? x.map(MapOp::Silu) : x * (x * slope).map(MapOp::Sigmoid);
}

Expression rmsNormOf(const Expression& x, std::int64_t axis, float epsilon,
                     const Expression& scale) {
    const Expression wide = x.widened();
    const Expression squares = wide.through(
        prim::Reduce{ReduceOp::Squares, wide.dtype(), wide.dtype(), true, prim::Average{}},
        {axis == -1 ? x.node().list({-1}) : x.node().axesFrom(x, axis)});
    return (wide * (1 / (squares + epsilon).map(MapOp::Sqrt)) * scale).as(scale.dtype());
}

}  // namespace nd::detail
