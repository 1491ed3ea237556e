#include "cuda/kernels/tiling.hpp"

#include <limits>

#include "cuda/kernels/products.hpp"

namespace nd::detail::cuda {
namespace {

// Costs are in a multiprocessor's cycles.
constexpr std::int64_t multiprocessors = 128;
constexpr double loadLatency = 700;
constexpr double tileOverhead = 600;
constexpr double meetingOfParts = 2500;
constexpr double partialsPerCycle = 12;  // that one team loads

static_assert(4 * multiprocessors <= KernelStream::mostArrivals, "a tile in parts takes one");

/// Beyond this many multiplications, a product keeps a GPU busy for longer than a few launches
/// take, and the libraries' larger tiles pay.
constexpr double mostTermsInTiles = 1 << 27;

/// For a team to load a panel of each operand and multiply them.
constexpr double panelCost(int side) {
    return side == 64 ? 1000 : (side == 32 ? 600 : 400);
}

}  // namespace

Tiling chooseTiling(ProductSizes sizes, int leastSide) {
    Tiling best;
    double least = std::numeric_limits<double>::infinity();
    for (int side = leastSide; side <= 64; side *= 2) {
        const std::int64_t tiles =
            sizes.batch * partsOf(sizes.rows, side) * partsOf(sizes.columns, side);
        const auto results = static_cast<double>(std::min<std::int64_t>(sizes.rows, side) *
                                                 std::min<std::int64_t>(sizes.columns, side));
        const std::int64_t panels =
            std::max<std::int64_t>(partsOf(sizes.depth, panelElements / side), 1);
        // More parts than this would only have to wait for a free multiprocessor.
        const std::int64_t mostParts = std::min(panels, partsOf(4 * multiprocessors, tiles));
        for (std::int64_t wanted = 1; wanted <= mostParts; wanted += 1 + wanted / 8) {
            const std::int64_t each = partsOf(panels, wanted);
            const std::int64_t parts = partsOf(panels, each);
            const auto turns = static_cast<double>(partsOf(tiles * parts, multiprocessors));
            const double cost =
                static_cast<double>(each) * std::max(loadLatency, turns * panelCost(side)) +
                turns * tileOverhead +
                (parts > 1
                     ? meetingOfParts + static_cast<double>(parts) * results / partialsPerCycle
                     : 0);
            if (cost < least) {
                least = cost;
                best = {side, parts, each * (panelElements / side)};
            }
        }
    }
    return best;
}

bool suitsTiles(ProductSizes sizes) {
    // The smallest tile costs the same however little of it is used.
    const auto padded = [](std::int64_t length) {
        return static_cast<double>(std::max<std::int64_t>(length, 16));
    };
    return static_cast<double>(sizes.batch) * padded(sizes.rows) * padded(sizes.columns) *
               padded(sizes.depth) <=
           mostTermsInTiles;
}

}  // namespace nd::detail::cuda
