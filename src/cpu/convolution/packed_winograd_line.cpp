// Winograd's F(2, 3) along a line. Two outputs that lie one dilation apart share most of their
// inputs, so each three taps take them 4 products and not 6. Two taps that are left over take 3,
// and one takes 2. The products add up in four sums m0 to m3, the *points*, and the outputs are m0
// + m1 + m2 and m1 - m2 - m3. Neither has a term from outside its own window.

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "cpu/convolution/packed.hpp"
#include "cpu/threads/team.hpp"

#ifndef ND_CPU_WINOGRAD_LINE_ONCE
#define ND_CPU_WINOGRAD_LINE_ONCE
namespace nd::detail::cpu::winograd_line {
namespace {

constexpr std::size_t points = 4;

/// How many rows of `inputs` weights each point has: one for each three taps, and maybe one more.
std::array<std::int64_t, points> termsOf(const ConvolutionShape& shape) {
    const std::int64_t size = shape.window.axes[2].size;
    const std::int64_t ends = partsOf(size, 3);
    return {ends, (size + 1) / 3, size / 3, ends};
}

/// The pairs of all lines, in order. In each stretch of twice the dilation, the first half holds
/// the first outputs.
class PairCursor {
public:
    static std::int64_t countIn(const WindowAxis& axis) {
        return axis.out / (2 * axis.dilation) * axis.dilation +
               std::min(axis.out % (2 * axis.dilation), axis.dilation);
    }

    PairCursor(const WindowAxis& axis, std::int64_t pair)
        : line(pair / countIn(axis)), axis_(axis), phase_(pair % countIn(axis) % axis.dilation) {
        first = 2 * (pair % countIn(axis)) - phase_;
    }

    bool hasSecond() const { return first + axis_.dilation < axis_.out; }

    void advance() {
        phase_ = phase_ + 1 == axis_.dilation ? 0 : phase_ + 1;
        first += phase_ == 0 ? 1 + axis_.dilation : 1;
        if (first >= axis_.out) {
            first = phase_ = 0;
            ++line;
        }
    }

    std::int64_t line;
    std::int64_t first = 0;  ///< the position of the first output

private:
    const WindowAxis& axis_;
    std::int64_t phase_;
};

/// Where a block of pairs has a matrix for each point.
struct Block {
    Interval pairs;
    std::array<float*, points> inputs;   ///< (pairs, terms, channels)
    std::array<float*, points> outputs;  ///< (pairs, channels)
};

}  // namespace
}  // namespace nd::detail::cpu::winograd_line
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/convolution/packed_winograd_line.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace nd::detail::cpu::winograd_line::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
constexpr hn::CappedTag<float, winogradChannelUnit> d;
constexpr auto lanes = static_cast<std::int64_t>(hn::MaxLanes(d));

/// Writes the inputs of the points for so many taps, and moves past them.
template <std::size_t Taps>
HWY_INLINE void spread(const std::array<const float*, points>& pixels, std::int64_t channels,
                       std::array<float*, points>& to) {
    for (std::int64_t c = 0; c < channels; c += lanes) {
        const auto a = hn::LoadU(d, pixels[0] + c);
        const auto b = hn::LoadU(d, pixels[1] + c);
        if constexpr (Taps == 1) {
            hn::Store(a, d, to[0] + c);
            hn::Store(b, d, to[3] + c);
        } else if constexpr (Taps == 2) {
            const auto e = hn::LoadU(d, pixels[2] + c);
            hn::Store(hn::Sub(a, b), d, to[0] + c);
            hn::Store(b, d, to[1] + c);
            hn::Store(hn::Sub(b, e), d, to[3] + c);
        } else {
            const auto e = hn::LoadU(d, pixels[2] + c);
            const auto f = hn::LoadU(d, pixels[3] + c);
            hn::Store(hn::Sub(a, e), d, to[0] + c);
            hn::Store(hn::Add(b, e), d, to[1] + c);
            hn::Store(hn::Sub(e, b), d, to[2] + c);
            hn::Store(hn::Sub(b, f), d, to[3] + c);
        }
    }
    to = {to[0] + channels, to[1] + (Taps > 1 ? channels : 0), to[2] + (Taps > 2 ? channels : 0),
          to[3] + channels};
}

/// Returns whether any pair has a second output.
bool transformInput(const PackedCall& call, const Block& block) {
    static constexpr std::array<float, mostWinogradInputs> padding{};
    const WindowAxis axis = call.shape.window.axes[2];
    const std::int64_t channels = call.shape.inputs;
    std::array<float*, points> to = block.inputs;
    bool hasSeconds = false;
    PairCursor cursor{axis, block.pairs.begin};
    for (std::int64_t left = block.pairs.size(); left > 0; --left, cursor.advance()) {
        hasSeconds = hasSeconds || cursor.hasSecond();
        const float* const line = call.in + cursor.line * axis.in * channels;
        for (std::int64_t tap = 0; tap < axis.size; tap += 3) {
            const auto at = [&](std::int64_t i) {
                const std::int64_t x = cursor.first + (tap + i) * axis.dilation - axis.before;
                return x >= 0 && x < axis.in ? line + x * channels : padding.data();
            };
            const std::array pixels{at(0), at(1), at(2), at(3)};
            if (axis.size - tap >= 3) {
                spread<3>(pixels, channels, to);
            } else if (axis.size - tap == 2) {
                spread<2>(pixels, channels, to);
            } else {
                spread<1>(pixels, channels, to);
            }
        }
    }
    return hasSeconds;
}

void transformOutput(const PackedCall& call, const Block& block) {
    const WindowAxis axis = call.shape.window.axes[2];
    const std::int64_t channels = call.shape.outputs;
    const std::array<float*, points> from = block.outputs;
    PairCursor cursor{axis, block.pairs.begin};
    for (std::int64_t row = 0; row < block.pairs.size() * channels;
         row += channels, cursor.advance()) {
        float* const out = call.out + (cursor.line * axis.out + cursor.first) * channels;
        const bool hasSecond = cursor.hasSecond();
        for (std::int64_t c = 0; c < channels; c += lanes) {
            const auto at = [&](std::size_t point)
                                HWY_ATTR { return hn::Load(d, from[point] + row + c); };
            const auto b = at(1);
            const auto e = at(2);
            hn::StoreU(hn::Add(hn::Add(at(0), b), e), d, out + c);
            if (hasSecond) {
                hn::StoreU(hn::Sub(hn::Sub(b, e), at(3)), d, out + axis.dilation * channels + c);
            }
        }
    }
}

}  // namespace
}  // namespace nd::detail::cpu::winograd_line::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nd::detail::cpu::winograd_line {

HWY_EXPORT(transformInput);
HWY_EXPORT(transformOutput);

namespace {

PackedMatrix matrixOf(const ConvolutionShape& shape, std::int64_t terms) {
    return {{}, terms * shape.inputs, shape.outputs};
}

/// What the points multiply by, for up to three taps.
std::array<float, points> spreadWeights(const float* taps, std::int64_t count) {
    if (count < 3) {
        return count == 1 ? std::array{taps[0], 0.0f, 0.0f, -taps[0]}
                          : std::array{taps[0], taps[0] + taps[1], 0.0f, taps[1]};
    }
    const double ends = double{taps[0]} + taps[2];
    return {taps[0], static_cast<float>((ends + taps[1]) / 2),
            static_cast<float>((ends - taps[1]) / 2), taps[2]};
}

/// Applies the residual and the activation to the outputs of some pairs, in the longest runs.
void finish(const PackedCall& call, Interval pairs) {
    const WindowAxis& axis = call.shape.window.axes[2];
    const std::int64_t each = PairCursor::countIn(axis);
    while (pairs.size() > 0) {
        const PairCursor cursor{axis, pairs.begin};
        const std::int64_t phase = cursor.first % axis.dilation;
        std::int64_t count = std::min(pairs.size(), each - pairs.begin % each);
        const bool isWhole = phase == 0 && count >= axis.dilation;
        count = isWhole ? count / axis.dilation * axis.dilation
                        : std::min(count, axis.dilation - phase);
        const auto finishRun = [&](std::int64_t first, std::int64_t length) {
            if (const std::int64_t start = cursor.line * axis.out; first < axis.out) {
                finishPacked(call, {start + first, start + std::min(first + length, axis.out)},
                             {0, call.shape.outputs});
            }
        };
        finishRun(cursor.first, isWhole ? 2 * count : count);
        if (!isWhole) {
            finishRun(cursor.first + axis.dilation, count);
        }
        pairs.begin += count;
    }
}

// Both outputs have m1 in them once, so it takes the bias.
void convolveBlock(const PackedCall& call, Interval pairs, float* room) {
    const ConvolutionShape& shape = call.shape;
    const std::array terms = termsOf(shape);
    Block block{pairs};
    for (std::size_t point = 0; point < points; ++point) {
        block.inputs[point] = room;
        block.outputs[point] = room + pairs.size() * terms[point] * shape.inputs;
        room = block.outputs[point] + pairs.size() * shape.outputs;
    }
    const bool hasSeconds = HWY_DYNAMIC_DISPATCH(transformInput)(call, block);
    const std::byte* weights = call.packed;
    for (std::size_t point = 0; point < (hasSeconds ? points : points - 1); ++point) {
        const std::int64_t depth = terms[point] * shape.inputs;
        const PackedMatrix matrix = matrixOf(shape, terms[point]);
        matrix.multiply({.rows = pairs.size(),
                         .columns = shape.outputs,
                         .depth = depth,
                         .a = {block.inputs[point], depth, 1},
                         .out = block.outputs[point],
                         .outStride = shape.outputs,
                         .bias = point == 1 ? call.bias : nullptr},
                        weights, 0, nullptr);
        weights += matrix.bytes();
    }
    HWY_DYNAMIC_DISPATCH(transformOutput)(call, block);
    finish(call, pairs);
}

}  // namespace

// With fewer channels the transforms cost what the products save. With more, the weights, which
// grow by a third or more, are most of the cost.
bool suits(const ConvolutionShape& shape, WeightPacking packing) {
    constexpr std::int64_t fewestPairs = std::int64_t{32} * 32;
    constexpr std::int64_t mostPairs = std::int64_t{512} * 512;
    const auto isFlat = [](const WindowAxis& axis) {
        return axis.size == 1 && axis.stride == 1 && axis.before == 0 && axis.after == 0;
    };
    const auto& [depth, down, across] = shape.window.axes;
    return isFlat(depth) && isFlat(down) && across.size >= 3 && across.stride == 1 &&
           shape.groups == 1 && shape.inputs % winogradChannelUnit == 0 &&
           shape.outputs % winogradChannelUnit == 0 && shape.inputs <= mostWinogradInputs &&
           shape.inputs * shape.outputs >= fewestPairs &&
           shape.inputs * shape.outputs <= mostPairs && packing.format == WeightFormat::Float32;
}

std::int64_t packedBytes(const ConvolutionShape& shape) {
    std::int64_t bytes = 0;
    for (const std::int64_t terms : termsOf(shape)) {
        bytes += matrixOf(shape, terms).bytes();
    }
    return bytes;
}

void pack(const ConvolutionShape& shape, const float* weights, std::byte* packed) {
    const std::int64_t size = shape.window.axes[2].size;
    const std::int64_t width = gemmPanelWidth();
    const std::array terms = termsOf(shape);
    for (std::size_t point = 0; point < points; ++point) {
        const PackedMatrix matrix = matrixOf(shape, terms[point]);
        for (std::int64_t first = 0; first < shape.outputs; first += width) {
            std::vector<float> panel(static_cast<std::size_t>(terms[point] * shape.inputs * width));
            for (std::int64_t j = 0; j < std::min(width, shape.outputs - first); ++j) {
                const float* taps = weights + (first + j) * shape.inputs * size;
                for (std::int64_t input = 0; input < shape.inputs; ++input, taps += size) {
                    for (std::int64_t term = 0; term < terms[point]; ++term) {
                        panel.begin()[(term * shape.inputs + input) * width + j] =
                            spreadWeights(taps + 3 * term, size - 3 * term)[point];
                    }
                }
            }
            matrix.pack(first, {panel.data()}, packed);
        }
        packed += matrix.bytes();
    }
}

void convolvePacked(const PackedCall& call, Scratch& scratch) {
    const ConvolutionShape& shape = call.shape;
    const auto& [depth, down, across] = shape.window.axes;
    const std::int64_t pairs = call.images * depth.out * down.out * PairCursor::countIn(across);
    const std::array terms = termsOf(shape);
    const std::int64_t inputs = (terms[0] + terms[1] + terms[2] + terms[3]) * shape.inputs;
    const std::int64_t each = inputs + std::int64_t{points} * shape.outputs;
    // A block should stay in the level-2 cache, but each one reads all the weights.
    const std::int64_t most =
        std::max<std::int64_t>(elementsIn<float>(96 << 10) / each / gemmTileRows, 10) *
        gemmTileRows;
    const std::int64_t room = std::min(pairs, most) * each;
    const Team team{std::min(pairs, threadsForProducts(1, pairs, shape.outputs, inputs))};
    auto* const matrices = takeElements<float>(scratch, team.size() * room);
    if (matrices == nullptr) {
        return;
    }
    team.balance(pairs, evenPiece(partsOf(pairs, team.size()), most),
                 [&](std::int64_t begin, std::int64_t end, int member) {
                     const std::int64_t blocks = partsOf(end - begin, most);
                     for (std::int64_t i = 0; i < blocks; ++i) {
                         convolveBlock(call, partOf({begin, end}, gemmTileRows, i, blocks),
                                       matrices + member * room);
                     }
                 });
}

}  // namespace nd::detail::cpu::winograd_line
#endif
