#pragma once

#include <functional>
#include <map>
#include <tuple>

#include <nd/ndarray.hpp>
#include <nd/precision.hpp>

#include "backend/network_calls.hpp"

namespace nd::detail {

struct PackedWeights {
    NDArray bytes;
    WeightPacking packing;
};

/// A large constant of float32 whose elements are still in a model's file. Weights go from there
/// into their packed form piece by piece, and so are never in memory twice.
struct UnreadConstant {
    /// Equally spaced runs of elements.
    struct Runs {
        std::int64_t first = 0;
        std::int64_t length = 0;
        std::int64_t count = 1;
        std::int64_t step = 0;
    };

    Shape shape;

    /// Gives the runs as the rows of a matrix on the heap. Throws `Error` if the file has changed.
    std::function<NDArray(const Runs&)> read;

    // What has been made of it, for the branches of a model to share.

    NDArray whole{};

    /// By whether its first two axes were swapped, and by what else packing depends on.
    std::map<std::tuple<bool, ConvolutionShape, Precision>, PackedWeights> packed{};
};

}  // namespace nd::detail
