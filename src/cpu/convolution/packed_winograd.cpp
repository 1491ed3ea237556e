// The transforms interpolate at 0, 1, -1 and infinity. Each is written for one dimension,
// and applied to the columns of a tile and then to its rows.

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "cpu/block.hpp"
#include "cpu/convolution/packed.hpp"
#include "cpu/elementwise/row_map.hpp"
#include "cpu/kernels.hpp"
#include "cpu/threads/team.hpp"

#ifndef ND_CPU_FILTER_WINOGRAD_ONCE
#define ND_CPU_FILTER_WINOGRAD_ONCE
namespace nd::detail::cpu::winograd {
namespace {

constexpr std::int64_t outSide = 2;
constexpr std::int64_t inSide = 4;
constexpr std::int64_t points = inSide * inSide;

/// Neighbouring tiles of one row, and where the first output of the first lies.
struct Run {
    /// As many of these tiles as the row has. They are numbered through all images.
    Run(const Window& window, Interval tiles) {
        const std::int64_t down = partsOf(window.axes[1].out, outSide);
        const std::int64_t across = partsOf(window.axes[2].out, outSide);
        image = tiles.begin / across / down;
        y = tiles.begin / across % down * outSide;
        x = tiles.begin % across * outSide;
        count = std::min(tiles.size(), across - tiles.begin % across);
    }

    std::int64_t image;
    std::int64_t y;
    std::int64_t x;
    std::int64_t count;
};

}  // namespace
}  // namespace nd::detail::cpu::winograd
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/convolution/packed_winograd.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace nd::detail::cpu::winograd::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
constexpr hn::CappedTag<float, winogradChannelUnit> d;
constexpr auto lanes = static_cast<std::int64_t>(hn::MaxLanes(d));
using V = hn::Vec<decltype(d)>;

HWY_INLINE std::array<V, inSide> spread(V a, V b, V c, V e) {
    return {hn::Sub(a, c), hn::Add(b, c), hn::Sub(c, b), hn::Sub(b, e)};
}

/// The first result does not read the last point, nor the second the first. That is what keeps each
/// output to its own window.
HWY_INLINE std::array<V, outSide> collect(V a, V b, V c, V e) {
    return {hn::Add(hn::Add(a, b), c), hn::Sub(hn::Sub(b, c), e)};
}

/// Writes a row of input channels for each tile and point. Points lie `gap` elements apart.
void transformInput(const PackedCall& call, const Run& run, float* to, std::int64_t gap) {
    static constexpr std::array<float, mostWinogradInputs> padding{};
    const WindowAxis& down = call.shape.window.axes[1];
    const WindowAxis& across = call.shape.window.axes[2];
    const std::int64_t channels = call.shape.inputs;
    for (std::int64_t tile = 0; tile < run.count; ++tile, to += channels) {
        std::array<std::array<const float*, inSide>, inSide> pixels;
        for (std::int64_t i = 0; i < inSide; ++i) {
            for (std::int64_t j = 0; j < inSide; ++j) {
                const std::int64_t y = run.y + i - down.before;
                const std::int64_t x = run.x + tile * outSide + j - across.before;
                const bool inside = y >= 0 && y < down.in && x >= 0 && x < across.in;
                pixels[j][i] =
                    inside ? call.in + ((run.image * down.in + y) * across.in + x) * channels
                           : padding.data();
            }
        }
        for (std::int64_t c = 0; c < channels; c += lanes) {
            std::array<std::array<V, inSide>, inSide> half;
            HWY_UNROLL(4)
            for (std::int64_t j = 0; j < inSide; ++j) {
                const auto at = [&](std::int64_t i)
                                    HWY_ATTR { return hn::LoadU(d, pixels[j][i] + c); };
                half[j] = spread(at(0), at(1), at(2), at(3));
            }
            HWY_UNROLL(4)
            for (std::int64_t i = 0; i < inSide; ++i) {
                const auto row = spread(half[0][i], half[1][i], half[2][i], half[3][i]);
                HWY_UNROLL(4)
                for (std::int64_t j = 0; j < inSide; ++j) {
                    hn::Store(row[j], d, to + (i * inSide + j) * gap + c);
                }
            }
        }
    }
}

/// Bounds that change no result.
constexpr Clamp unbounded{-std::numeric_limits<float>::infinity(),
                          std::numeric_limits<float>::infinity()};

/// `first` is the place of the tile's first output, of which `size` lie in the image.
HWY_INLINE void collectTile(const PackedCall& call, const float* from, std::int64_t gap,
                            BlockSize size, std::int64_t first, Clamp clamp) {
    const std::int64_t channels = call.shape.outputs;
    const std::int64_t rowStride = call.shape.window.axes[2].out * channels;
    const float* const biases = call.bias;
    const float* const residual = call.residual;
    float* const out = call.out;
    for (std::int64_t c = 0; c < channels; c += lanes) {
        std::array<std::array<V, outSide>, inSide> half;
        HWY_UNROLL(4)
        for (std::int64_t j = 0; j < inSide; ++j) {
            const auto at = [&](std::int64_t i)
                                HWY_ATTR { return hn::Load(d, from + (i * inSide + j) * gap + c); };
            half[j] = collect(at(0), at(1), at(2), at(3));
        }
        const V bias = hn::LoadU(d, biases + c);
        HWY_UNROLL(2)
        for (std::int64_t i = 0; i < outSide; ++i) {
            const auto row = collect(half[0][i], half[1][i], half[2][i], half[3][i]);
            HWY_UNROLL(2)
            for (std::int64_t j = 0; j < outSide; ++j) {
                if (i < size.rows && j < size.columns) {
                    const std::int64_t place = first + i * rowStride + j * channels + c;
                    V sum = hn::Add(row[j], bias);
                    sum = residual != nullptr ? hn::Add(sum, hn::LoadU(d, residual + place)) : sum;
                    sum = cpu::HWY_NAMESPACE::notBelow(sum, hn::Set(d, clamp.low));
                    hn::StoreU(cpu::HWY_NAMESPACE::notAbove(sum, hn::Set(d, clamp.high)), d,
                               out + place);
                }
            }
        }
    }
}

void transformOutput(const PackedCall& call, const Run& run, const float* from, std::int64_t gap) {
    const std::int64_t height = call.shape.window.axes[1].out;
    const std::int64_t width = call.shape.window.axes[2].out;
    const std::int64_t channels = call.shape.outputs;
    const std::int64_t rows = std::min(outSide, height - run.y);
    const std::int64_t columns = std::min(run.count * outSide, width - run.x);
    const std::int64_t first = (run.image * height + run.y) * width + run.x;
    const std::optional<Clamp> clamp = clampOf(call);
    for (std::int64_t tile = 0; tile < run.count; ++tile) {
        collectTile(call, from + tile * channels, gap, {rows, columns - tile * outSide},
                    (first + tile * outSide) * channels, clamp.value_or(unbounded));
    }
    for (std::int64_t i = 0; !clamp && i < rows; ++i) {
        activatePacked(call, {first + i * width, first + i * width + columns}, {0, channels});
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
    return {a, (a + b + c) / 2, (a - b + c) / 2, c};
}

/// The scratch of a block of tiles: for each point, a matrix of inputs and one of outputs.
struct Matrices {
    Matrices(const ConvolutionShape& shape, std::int64_t tiles)
        : outputsAt(tiles * shape.inputs),
          // An odd number of cache lines keeps the points of a tile in different cache sets.
          gap((tiles * (shape.inputs + shape.outputs)) | winogradChannelUnit) {}

    std::int64_t outputsAt;
    std::int64_t gap;
};

/// The weights of one point.
PackedMatrix matrixOf(const ConvolutionShape& shape, WeightPacking packing) {
    return {packing, shape.inputs, shape.outputs};
}

/// The team's work areas for products lie `work.stride` apart.
void convolveTiles(const PackedCall& call, Interval tiles, float* scratch, RowsOf<std::byte> work,
                   const Team& team) {
    const ConvolutionShape& shape = call.shape;
    const Matrices matrices{shape, tiles.size()};
    float* const outputs = scratch + matrices.outputsAt;
    const auto forEachRun = [&](const auto& transform) {
        team.share(tiles.size(), [&](std::int64_t begin, std::int64_t end, int /*member*/) {
            while (begin < end) {
                const Run run{shape.window, {tiles.begin + begin, tiles.begin + end}};
                transform(run, begin);
                begin += run.count;
            }
        });
    };
    forEachRun([&](const Run& run, std::int64_t i) {
        HWY_DYNAMIC_DISPATCH(transformInput)(call, run, scratch + i * shape.inputs, matrices.gap);
    });
    const PackedMatrix matrix = matrixOf(shape, call.packing);
    const std::int64_t bytes = matrix.bytes();
    team.balance(points, 1, [&](std::int64_t begin, std::int64_t end, int member) {
        for (std::int64_t point = begin; point < end; ++point) {
            matrix.multiply({.rows = tiles.size(),
                             .columns = shape.outputs,
                             .depth = shape.inputs,
                             .a = {scratch + point * matrices.gap, shape.inputs, 1},
                             .out = outputs + point * matrices.gap,
                             .outStride = shape.outputs},
                            call.packed + point * bytes, 0, work.from(member).data);
        }
    });
    forEachRun([&](const Run& run, std::int64_t i) {
        HWY_DYNAMIC_DISPATCH(transformOutput)(call, run, outputs + i * shape.outputs, matrices.gap);
    });
}

}  // namespace

// The weights grow by 16 / 9. Past this many, reading them costs more than the products saved,
// since layers that wide work on small images.
bool suits(const ConvolutionShape& shape, WeightPacking packing) {
    constexpr std::int64_t mostPairs = std::int64_t{512} * 512;
    const auto isPlain = [](const WindowAxis& axis, std::int64_t size) {
        return axis.size == size && axis.stride == 1 && axis.dilation == 1;
    };
    const auto& [depth, down, across] = shape.window.axes;
    return isPlain(down, 3) && isPlain(across, 3) && isPlain(depth, 1) && depth.before == 0 &&
           depth.after == 0 && shape.groups == 1 && shape.inputs % winogradChannelUnit == 0 &&
           shape.outputs % winogradChannelUnit == 0 && shape.inputs <= mostWinogradInputs &&
           shape.inputs * shape.outputs <= mostPairs && !packing.isExact;
}

std::int64_t packedBytes(const ConvolutionShape& shape, WeightPacking packing) {
    return points * matrixOf(shape, packing).bytes();
}

void pack(const ConvolutionShape& shape, WeightPacking packing, const float* weights,
          std::byte* packed) {
    const PackedMatrix matrix = matrixOf(shape, packing);
    const std::int64_t width = gemmPanelWidth();
    const std::int64_t gap = shape.inputs * width + winogradChannelUnit;
    std::vector<float> panels(static_cast<std::size_t>(points * gap));
    for (std::int64_t first = 0; first < shape.outputs; first += width) {
        std::ranges::fill(panels, 0.0f);
        const std::int64_t count = std::min(width, shape.outputs - first);
        for (std::int64_t pair = 0; pair < shape.inputs * count; ++pair) {
            const std::int64_t input = pair / count;
            const float* const taps = weights + ((first + pair % count) * shape.inputs + input) * 9;
            const std::array columns{spreadWeights(taps[0], taps[3], taps[6]),
                                     spreadWeights(taps[1], taps[4], taps[7]),
                                     spreadWeights(taps[2], taps[5], taps[8])};
            float* const to = panels.data() + input * width + pair % count;
            for (std::int64_t i = 0; i < inSide; ++i) {
                const auto row = spreadWeights(columns[0][i], columns[1][i], columns[2][i]);
                for (std::int64_t j = 0; j < inSide; ++j) {
                    to[(i * inSide + j) * gap] = static_cast<float>(row[j]);
                }
            }
        }
        for (std::int64_t point = 0; point < points; ++point) {
            matrix.pack(first, {panels.data() + point * gap}, packed + point * matrix.bytes());
        }
    }
}

void convolvePacked(const PackedCall& call, Scratch& scratch) {
    const ConvolutionShape& shape = call.shape;
    const auto& [depth, down, across] = shape.window.axes;
    const std::int64_t tiles =
        call.images * depth.out * partsOf(down.out, outSide) * partsOf(across.out, outSide);
    // Each block reads all the weights, which takes as long as multiplying a few tiles by them.
    constexpr std::int64_t mostTiles = 5 * gemmTileRows;
    const std::int64_t room = points * Matrices{shape, std::min(tiles, mostTiles)}.gap;
    const Team team{threadsForProducts(points, tiles, shape.outputs, shape.inputs)};
    // Weights that stay in each core's level-2 cache cost less to read than another core's tiles.
    const bool hasFewWeights = packedBytes(shape, call.packing) <= 512 << 10;
    const bool ownBlocks = tiles >= (hasFewWeights ? 1 : 3) * gemmTileRows * team.size();
    const std::int64_t floats = room * (ownBlocks ? team.size() : 1);
    const std::int64_t workBytes =
        matrixOf(shape, call.packing).workBytes(std::min(tiles, mostTiles));
    auto* const matrices =
        takeElements<float>(scratch, floats + elementsIn<float>(team.size() * workBytes));
    if (matrices == nullptr) {
        return;
    }
    const RowsOf<std::byte> work{reinterpret_cast<std::byte*>(matrices + floats), workBytes};
    const auto inBlocks = [&](Interval all, int member, const Team& helpers) {
        const std::int64_t blocks = partsOf(all.size(), mostTiles);
        for (std::int64_t i = 0; i < blocks; ++i) {
            convolveTiles(call, partOf(all, gemmTileRows, i, blocks), matrices + member * room,
                          work.from(member), helpers);
        }
    };
    if (ownBlocks) {
        team.balance(tiles, evenPiece(partsOf(tiles, team.size()), mostTiles),
                     [&](std::int64_t begin, std::int64_t end, int member) {
                         inBlocks({begin, end}, member, Team{1});
                     });
    } else {
        inBlocks({0, tiles}, 0, team);
    }
}

}  // namespace nd::detail::cpu::winograd
#endif
