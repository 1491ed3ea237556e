#pragma once

#include <optional>

#include "infer/operators/window_spec.hpp"

namespace nd::detail::infer {

/// The kernel of a convolution or a product whose weights are packed. Its inputs are the images or
/// rows, the packed weights, a bias, and maybe a residual. A convolution's result has its channels
/// last in memory, which is how the next one wants them.
struct PackedFilter {
    enum Input : std::uint8_t { X, Packed, Bias, Residual };

    FilterShape shape;
    Shape weightsShape;                ///< (outputs, inputs of a group, taps...)
    std::optional<WindowSpec> window;  ///< none for a product
    bool needsMatrix = false;          ///< as Gemm does
    std::optional<Pointwise> activation;

    void operator()(const Call& call) const;
};

}  // namespace nd::detail::infer
