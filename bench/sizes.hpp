#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <random>
#include <utility>

namespace bench {

/// The bytes of the buffers that one cycle of an allocation benchmark holds at once.
using Sizes = std::array<std::size_t, 64>;

/// From 64 B to 1 MiB, evenly spread over the logarithm of the size, in a fixed random order.
inline Sizes mixedSizes() {
    Sizes sizes{};
    std::minstd_rand random;
    for (std::size_t i = 0; i < sizes.size(); ++i) {
        const double share = static_cast<double>(i) / static_cast<double>(sizes.size() - 1);
        sizes[i] = static_cast<std::size_t>(std::exp2(6 + 14 * share));
        std::swap(sizes[i], sizes[random() % (i + 1)]);
    }
    return sizes;
}

}  // namespace bench
