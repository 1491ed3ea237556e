#pragma once

#include <optional>

#include "infer/operators/window_spec.hpp"

namespace nd::detail::infer {

/// The kernel of a ConvTranspose of one group whose weights are packed. A dense layer gives what
/// each input pixel adds under each tap, and those parts are summed where they overlap. The result
/// has its channels last in memory.
struct PackedTranspose {
    /// `Zeros` is the bias of the dense layer.
    enum Input : std::uint8_t { X, Packed, Bias, Zeros };

    FilterShape dense;   ///< whose outputs are (taps, channels)
    Shape weightsShape;  ///< (channels, inputs, taps...)
    WindowSpec spec;
    std::optional<Pointwise> activation;

    void operator()(const Call& call) const;
};

}  // namespace nd::detail::infer
