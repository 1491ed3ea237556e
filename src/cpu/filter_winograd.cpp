// The transforms interpolate at 0, 1, -1, 2, -2 and infinity. Each is written for one dimension,
// and applied to the columns of a tile and then to its rows.

#include <algorithm>
#include <array>
#include <cstdint>

#include "cpu/filter.hpp"
#include "cpu/kernels.hpp"
#include "cpu/team.hpp"

#ifndef ND_CPU_FILTER_WINOGRAD_ONCE
#define ND_CPU_FILTER_WINOGRAD_ONCE
namespace nd::detail::cpu::winograd {
namespace {

constexpr std::int64_t outSide = 4;
constexpr std::int64_t inSide = 6;
constexpr std::int64_t points = inSide * inSide;

/// Both channel counts are multiples of this, the widest vector.
constexpr std::int64_t channelUnit = 16;
constexpr std::int64_t mostChannels = 1024;

/// Where a tile's first output lies. Tiles are numbered through all images.
struct Tile {
    Tile(const Window& window, std::int64_t number) {
        const std::int64_t down = partsOf(window.axes[1].out, outSide);
        const std::int64_t across = partsOf(window.axes[2].out, outSide);
        image = number / across / down;
        y = number / across % down * outSide;
        x = number % across * outSide;
    }

    std::int64_t image;
    std::int64_t y;
    std::int64_t x;
};

}  // namespace
}  // namespace nd::detail::cpu::winograd
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/filter_winograd.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace nd::detail::cpu::winograd::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
constexpr hn::CappedTag<float, channelUnit> d;
constexpr auto lanes = static_cast<std::int64_t>(hn::MaxLanes(d));
using V = hn::Vec<decltype(d)>;

HWY_INLINE V times(float factor, V x, V plus) {
    return hn::MulAdd(hn::Set(d, factor), x, plus);
}

HWY_INLINE std::array<V, inSide> spread(const std::array<V, inSide>& x) {
    const V even1 = times(-4, x[2], x[4]);
    const V odd1 = times(-4, x[1], x[3]);
    const V even2 = hn::Sub(x[4], x[2]);
    const V odd2 = hn::Sub(x[3], x[1]);
    return {times(4, x[0], times(-5, x[2], x[4])),
            hn::Add(even1, odd1),
            hn::Sub(even1, odd1),
            times(2, odd2, even2),
            times(-2, odd2, even2),
            times(4, x[1], times(-5, x[3], x[5]))};
}

HWY_INLINE std::array<V, outSide> collect(const std::array<V, inSide>& x) {
    const V sum1 = hn::Add(x[1], x[2]);
    const V gap1 = hn::Sub(x[1], x[2]);
    const V sum2 = hn::Add(x[3], x[4]);
    const V gap2 = hn::Sub(x[3], x[4]);
    return {hn::Add(hn::Add(x[0], sum1), sum2), times(2, gap2, gap1), times(4, sum2, sum1),
            times(8, gap2, hn::Add(gap1, x[5]))};
}

/// Writes the input channels of each point of a tile, `gap` elements after those of the last.
void transformInput(const FilterCall& call, const Tile& tile, float* to, std::int64_t gap) {
    static constexpr std::array<float, mostChannels> padding{};
    const WindowAxis& down = call.shape.window.axes[1];
    const WindowAxis& across = call.shape.window.axes[2];
    const std::int64_t channels = call.shape.inputs;
    std::array<std::array<const float*, inSide>, inSide> pixels;
    for (std::int64_t i = 0; i < inSide; ++i) {
        for (std::int64_t j = 0; j < inSide; ++j) {
            const std::int64_t y = tile.y + i - down.before;
            const std::int64_t x = tile.x + j - across.before;
            const bool inside = y >= 0 && y < down.in && x >= 0 && x < across.in;
            pixels[j][i] = inside
                               ? call.in + ((tile.image * down.in + y) * across.in + x) * channels
                               : padding.data();
        }
    }
    for (std::int64_t c = 0; c < channels; c += lanes) {
        std::array<std::array<V, inSide>, inSide> half;
        for (std::int64_t j = 0; j < inSide; ++j) {
            const auto at = [&](std::int64_t i) HWY_ATTR { return hn::LoadU(d, pixels[j][i] + c); };
            half[j] = spread({at(0), at(1), at(2), at(3), at(4), at(5)});
        }
        for (std::int64_t i = 0; i < inSide; ++i) {
            const auto row =
                spread({half[0][i], half[1][i], half[2][i], half[3][i], half[4][i], half[5][i]});
            HWY_UNROLL(6)
            for (std::int64_t j = 0; j < inSide; ++j) {
                hn::Store(row[j], d, to + (i * inSide + j) * gap + c);
            }
        }
    }
}

void transformOutput(const FilterCall& call, const Tile& tile, const float* from,
                     std::int64_t gap) {
    const std::int64_t height = call.shape.window.axes[1].out;
    const std::int64_t width = call.shape.window.axes[2].out;
    const std::int64_t channels = call.shape.outputs;
    const std::int64_t rows = std::min(outSide, height - tile.y);
    const std::int64_t columns = std::min(outSide, width - tile.x);
    const std::int64_t first = (tile.image * height + tile.y) * width + tile.x;
    for (std::int64_t c = 0; c < channels; c += lanes) {
        std::array<std::array<V, outSide>, inSide> half;
        for (std::int64_t j = 0; j < inSide; ++j) {
            const auto at = [&](std::int64_t i)
                                HWY_ATTR { return hn::Load(d, from + (i * inSide + j) * gap + c); };
            half[j] = collect({at(0), at(1), at(2), at(3), at(4), at(5)});
        }
        const V bias = hn::LoadU(d, call.bias + c);
        for (std::int64_t i = 0; i < rows; ++i) {
            const auto row =
                collect({half[0][i], half[1][i], half[2][i], half[3][i], half[4][i], half[5][i]});
            HWY_UNROLL(4)
            for (std::int64_t j = 0; j < outSide; ++j) {
                if (j < columns) {
                    hn::StoreU(hn::Add(row[j], bias), d,
                               call.out + (first + i * width + j) * channels + c);
                }
            }
        }
    }
    for (std::int64_t i = 0; i < rows; ++i) {
        finishFilter(call, {first + i * width, first + i * width + columns}, {0, channels});
    }
}

}  // namespace
}  // namespace nd::detail::cpu::winograd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nd::detail::cpu::winograd {

HWY_EXPORT(transformInput);
HWY_EXPORT(transformOutput);

namespace {

std::array<double, inSide> spreadWeights(double a, double b, double c) {
    return {a / 4,
            -(a + b + c) / 6,
            -(a - b + c) / 6,
            (a + 2 * b + 4 * c) / 24,
            (a - 2 * b + 4 * c) / 24,
            c};
}

/// The scratch of a block of tiles: for each point, a matrix of inputs and one of outputs.
struct Matrices {
    Matrices(const FilterShape& shape, std::int64_t tiles)
        : outputsAt(tiles * shape.inputs),
          // An odd number of cache lines keeps the 36 points of a tile in different cache sets.
          gap((tiles * (shape.inputs + shape.outputs)) | channelUnit) {}

    std::int64_t outputsAt;
    std::int64_t gap;
};

void filterTiles(const FilterCall& call, Interval tiles, float* scratch, const Team& team) {
    const FilterShape& shape = call.shape;
    const Matrices matrices{shape, tiles.size()};
    float* const outputs = scratch + matrices.outputsAt;
    team.share(tiles.size(), [&](std::int64_t begin, std::int64_t end, int /*member*/) {
        for (std::int64_t i = begin; i < end; ++i) {
            HWY_DYNAMIC_DISPATCH(transformInput)
            (call, {shape.window, tiles.begin + i}, scratch + i * shape.inputs, matrices.gap);
        }
    });
    const std::int64_t weights = Panels{shape.inputs, shape.outputs}.size();
    team.share(points, [&](std::int64_t begin, std::int64_t end, int /*member*/) {
        for (std::int64_t point = begin; point < end; ++point) {
            gemmOnPanels({.rows = tiles.size(),
                          .columns = shape.outputs,
                          .depth = shape.inputs,
                          .a = {scratch + point * matrices.gap, shape.inputs, 1},
                          .b = {call.packed + point * weights},
                          .out = outputs + point * matrices.gap,
                          .outStride = shape.outputs});
        }
    });
    team.share(tiles.size(), [&](std::int64_t begin, std::int64_t end, int /*member*/) {
        for (std::int64_t i = begin; i < end; ++i) {
            HWY_DYNAMIC_DISPATCH(transformOutput)
            (call, {shape.window, tiles.begin + i}, outputs + i * shape.outputs, matrices.gap);
        }
    });
}

}  // namespace

// The weights grow fourfold. Past this many, reading them costs more than the products saved,
// since layers that wide work on small images.
bool suits(const FilterShape& shape) {
    constexpr std::int64_t mostPairs = std::int64_t{256} * 256;
    const auto isPlain = [](const WindowAxis& axis, std::int64_t size) {
        return axis.size == size && axis.stride == 1 && axis.dilation == 1;
    };
    const auto& [depth, down, across] = shape.window.axes;
    return isPlain(down, 3) && isPlain(across, 3) && isPlain(depth, 1) && depth.before == 0 &&
           depth.after == 0 && shape.groups == 1 && shape.inputs % channelUnit == 0 &&
           shape.outputs % channelUnit == 0 && shape.inputs <= mostChannels &&
           shape.inputs * shape.outputs <= mostPairs;
}

std::int64_t packedSize(const FilterShape& shape) {
    return points * Panels{shape.inputs, shape.outputs}.size();
}

void pack(const FilterShape& shape, const float* weights, float* packed) {
    const Panels panels{shape.inputs, shape.outputs};
    const std::int64_t size = panels.size();
    std::fill_n(packed, points * size, 0.0f);
    for (std::int64_t output = 0; output < shape.outputs; ++output) {
        for (std::int64_t input = 0; input < shape.inputs; ++input, weights += 9) {
            const std::array columns{spreadWeights(weights[0], weights[3], weights[6]),
                                     spreadWeights(weights[1], weights[4], weights[7]),
                                     spreadWeights(weights[2], weights[5], weights[8])};
            float* const first = packed + panels.at(input, output);
            for (std::int64_t i = 0; i < inSide; ++i) {
                const auto row = spreadWeights(columns[0][i], columns[1][i], columns[2][i]);
                for (std::int64_t j = 0; j < inSide; ++j) {
                    first[(i * inSide + j) * size] = static_cast<float>(row[j]);
                }
            }
        }
    }
}

void filter(const FilterCall& call, Scratch& scratch) {
    const FilterShape& shape = call.shape;
    const auto& [depth, down, across] = shape.window.axes;
    const std::int64_t tiles =
        call.images * depth.out * partsOf(down.out, outSide) * partsOf(across.out, outSide);
    // Each block reads all the weights, which takes as long as multiplying a few tiles by them.
    constexpr std::int64_t mostTiles = 5 * gemmTileRows;
    const std::int64_t room = points * Matrices{shape, std::min(tiles, mostTiles)}.gap;
    const Team team{threadsForProducts(points, tiles, shape.outputs, shape.inputs)};
    // Weights that stay in each core's level-2 cache cost less to read than another core's tiles.
    const bool hasFewWeights = packedSize(shape) <= elementsIn<float>(512 << 10);
    const bool ownBlocks = tiles >= (hasFewWeights ? 1 : 3) * gemmTileRows * team.size();
    auto* const matrices = takeElements<float>(scratch, room * (ownBlocks ? team.size() : 1));
    const auto inBlocks = [&](Interval all, float* mine, const Team& helpers) {
        const std::int64_t blocks = partsOf(all.size(), mostTiles);
        for (std::int64_t i = 0; i < blocks; ++i) {
            const Interval part = partOf(all.size(), gemmTileRows, i, blocks);
            filterTiles(call, {all.begin + part.begin, all.begin + part.end}, mine, helpers);
        }
    };
    if (ownBlocks) {
        team.share(tiles, [&](std::int64_t begin, std::int64_t end, int member) {
            inBlocks({begin, end}, matrices + member * room, Team{1});
        });
    } else {
        inBlocks({0, tiles}, matrices, team);
    }
}

}  // namespace nd::detail::cpu::winograd
#endif
