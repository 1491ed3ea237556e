#pragma once

#include <nd/ndarray.hpp>

namespace nd::detail {

// Each runs from a state of zeros, and returns the outputs (steps, batch, width), with a gradient.
// `terms` is (steps, batch, gates * width): what the inputs and biases add to the gates, in the
// order of `Cell`. `weights` is (width, gates * width).

NDArray lstm(const NDArray& terms, const NDArray& weights);
NDArray gru(const NDArray& terms, const NDArray& weights, const NDArray& candidateBias);

}  // namespace nd::detail
