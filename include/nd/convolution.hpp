#pragma once

#include <cstdint>

#include <nd/ndarray.hpp>

// Images have the shape (batch, channels, pixels...), with one, two or three axes of pixels. Each
// list of options has a value for each of those axes, or one for all.

namespace nd {

namespace detail {

/// As a first member, it keeps `{2, 3}` from setting two options where one list was meant.
struct ByName {};

}  // namespace detail

struct ConvOptions {
    detail::ByName byName{};
    Shape stride{1};
    Shape padding{0};  ///< zeros, on both sides
    Shape dilation{1};
    Index groups = 1;
};

/// What networks call a convolution: the window is not flipped. The weight has the shape (outputs,
/// inputs / groups, window...). The bias has one value for each output, or is `{}`.
ND_API NDArray conv(const NDArray& x, const NDArray& weight, const NDArray& bias = {},
                    const ConvOptions& options = {});

struct PoolOptions {
    detail::ByName byName{};
    Shape size{2};
    Shape stride{};    ///< the size, unless it is given
    Shape padding{0};  ///< on both sides, and at most half the size
};

/// The largest value in each window, or NaN if there is one. The first such gets the gradient.
ND_API NDArray maxPool(const NDArray& x, const PoolOptions& options = {});

/// The mean of each window, in which the padding counts as zeros.
ND_API NDArray averagePool(const NDArray& x, const PoolOptions& options = {});

}  // namespace nd
