// Convolutions with plain and packed weights: which kernel or library takes each.

#include <algorithm>
#include <climits>

#include "cuda/kernels/products.hpp"
#include "cuda/kernels/rows.hpp"
#include "cuda/kernels/window.hpp"

namespace nd::detail::cuda {
namespace {

/// A dense layer on up to this many rows is bound by reading its weights.
constexpr std::int64_t fewRows = 4;

DType dtypeOf(WeightPacking packing) {
    if (packing.format == WeightFormat::BFloat16) {
        return DType::BFloat16;
    }
    return packing.format == WeightFormat::Float16 ? DType::Float16 : DType::Float32;
}

bool isDense(const ConvolutionShape& shape) {
    return shape.groups == 1 && std::ranges::all_of(shape.window.axes, [](const WindowAxis& axis) {
               return axis.size == 1 && axis.stride == 1 && axis.before == 0 && axis.in == axis.out;
           });
}

/// The first length, the channels and the pixels of one of a convolution's arrays.
using Lengths = std::array<std::int64_t, 3>;

/// Of the input, the weights and the output.
std::array<Lengths, 3> lengthsOf(const ConvolutionCall& call) {
    const ConvolutionShape& shape = call.shape;
    return {{{call.images, shape.groups * shape.inputs, shape.window.inPixels()},
             {shape.groups * shape.outputs, shape.inputs, shape.window.taps()},
             {call.images, shape.groups * shape.outputs, shape.window.outPixels()}}};
}

std::int64_t countOf(const Lengths& lengths) {
    return lengths[0] * lengths[1] * lengths[2];
}

Lengths stridesOf(const Lengths& lengths, ChannelOrder order) {
    const std::int64_t first = lengths[1] * lengths[2];
    return order == ChannelOrder::First ? Lengths{first, lengths[2], 1}
                                        : Lengths{first, 1, lengths[1]};
}

/// How an array lies.
struct Form {
    DType dtype;
    ChannelOrder order;
};

/// Has cuDNN convolve copies in the wanted form, if it can. Packed weights may have that already.
bool convolveCopies(const KernelStream& stream, const ConvolutionCall& call, ChannelOrder order,
                    Form wanted, bool hasWeightsSo, Scratch& scratch) {
    ConvolutionCall copies = call;
    copies.dtype = wanted.dtype;
    if (!stream.hasConvolution(copies, wanted.order)) {
        return false;
    }
    constexpr std::array arrays{&ConvolutionCall::in, &ConvolutionCall::weights,
                                &ConvolutionCall::out};
    constexpr std::array passes{ConvolutionPass::InputGradient, ConvolutionPass::WeightGradient,
                                ConvolutionPass::Output};
    const auto result =
        static_cast<std::size_t>(std::ranges::find(passes, call.pass) - passes.begin());
    const std::array lengths = lengthsOf(call);
    std::array<void*, 3> places{};
    const auto transfer = [&](std::size_t k) {
        const Lengths given = stridesOf(lengths.at(k), order);
        const Lengths turned = stridesOf(lengths.at(k), wanted.order);
        const Strided array{const_cast<void*>(call.arrays().at(k)), call.dtype, given.data()};
        const Strided copy{places.at(k), wanted.dtype, turned.data()};
        stream.copy(lengths.at(k), k == result ? copy : array, k == result ? array : copy);
    };
    for (std::size_t k = 0; k < arrays.size(); ++k) {
        if (hasWeightsSo && arrays[k] == &ConvolutionCall::weights) {
            continue;
        }
        copies.*arrays[k] = places.at(k) = takeAligned(
            scratch, static_cast<std::size_t>(countOf(lengths[k])) * itemSize(wanted.dtype));
        if (k != result) {
            transfer(k);
        }
    }
    copies.result = places.at(result);
    if (!stream.tryConvolution(copies, wanted.order, scratch)) {
        return false;
    }
    transfer(result);
    return true;
}

bool fitsDnn(const ConvolutionCall& call) {
    const auto [in, weights, out] = lengthsOf(call);
    const auto [least, most] = std::minmax({countOf(in), countOf(weights), countOf(out)});
    return least > 0 && most <= INT_MAX;
}

/// Has cuDNN convolve, if the work is not for nd's tiles and it can. Tensor cores want the channels
/// last.
bool convolveByLibrary(const KernelStream& stream, const ConvolutionCall& call, ChannelOrder order,
                       Scratch& scratch) {
    const ConvolutionShape& shape = call.shape;
    const ProductSizes sizes{shape.groups, call.images * shape.window.outPixels(), shape.outputs,
                             shape.depth()};
    if ((call.dtype == DType::Float32 && suitsTiles(sizes)) || !fitsDnn(call)) {
        return false;
    }
    const bool isNarrow =
        call.dtype == DType::Float32 && call.operands != call.dtype && !shape.isDepthwise();
    const ChannelOrder other =
        order == ChannelOrder::First ? ChannelOrder::Last : ChannelOrder::First;
    return (isNarrow && convolveCopies(stream, call, order, {call.operands, ChannelOrder::Last},
                                       false, scratch)) ||
           (isAligned(call.in, call.weights, call.out, call.result) &&
            stream.tryConvolution(call, order, scratch)) ||
           convolveCopies(stream, call, order, {call.dtype, other}, false, scratch);
}

/// A team takes four outputs of one row.
template <int width>
void denseByTeams(const KernelStream& stream, const PackedCall& call, std::int64_t rows) {
    using Item = Pack<float, width>;
    const std::int64_t outputs = call.shape.outputs;
    const std::int64_t items = call.shape.inputs / width;
    const Finisher<float> finisher{epilogueOf(call), {1, rows, outputs}};
    const Divisor ofRows{rows};
    const void* const in = call.in;
    const void* const weights = call.packed;
    forEachRow(stream, rows * partsOf(outputs, 4), teamsFor(items, 1, 1, blockThreads),
               [=] ND_DEVICE(const Team& team, std::int64_t quad) {
                   const std::int64_t row = ofRows.splitOff(quad);
                   Quad<float> sums{};

                   for (std::int64_t i = team.rank(); i < items; i += team.size()) {
                       const Item x = load<Item>(in, row * items + i);
                       const auto lines = packOf<4>([&](int k) {
                           return load<Item>(weights,
                                             std::min(4 * quad + k, outputs - 1) * items + i);
                       });
                       ND_UNROLL
                       for (int k = 0; k < 4 * width; ++k) {
                           sums.items[k % 4] += x.items[k / 4] * lines.items[k % 4].items[k / 4];
                       }
                   }
                   const Quad<float> total = team.combine(sums, Quad<float>{}, Plus{});
                   if (team.isFirst()) {
                       finisher.finish(0, row, 4 * quad, total);
                   }
               });
}

/// A thread takes four channels of one pixel.
void convolveDepthwise(const KernelStream& stream, const PackedCall& call) {
    const std::int64_t channels = call.shape.groups;
    const Window window = call.shape.window;
    const Finisher<float> finisher{epilogueOf(call), {call.images, window.outPixels(), channels}};
    const Divisor quads{partsOf(channels, 4)};
    const Divisor pixels{window.outPixels()};
    const bool isWide = channels % 4 == 0 && isAligned(call.in, call.packed);
    const void* const in = call.in;
    const void* const weights = call.packed;
    forEach(
        stream, call.images * pixels.length() * quads.length(), [=] ND_DEVICE(std::int64_t image) {
            const std::int64_t channel = 4 * quads.splitOff(image);
            const std::int64_t output = pixels.splitOff(image);
            const auto placeOf = [&](std::int64_t row) {
                return PackPlace<float, 4>{row * channels + channel, channels - channel, isWide};
            };
            Quad<float> sums{};
            forEachInput(
                window, output,
                [&](std::int64_t tap, std::int64_t pixel) {
                    return std::array{placeOf(image * window.inPixels() + pixel).read(in),
                                      placeOf(tap).read(weights)};
                },
                [&](std::int64_t /*pixel*/, const std::array<Quad<float>, 2>& x) {
                    sums = packOf<4>(
                        [&](int k) { return sums.items[k] + x[0].items[k] * x[1].items[k]; });
                });
            finisher.finish(image, output, channel, sums);
        });
}

}  // namespace

void KernelStream::convolve(const ConvolutionCall& call, Scratch& scratch) const {
    if (!convolveByLibrary(*this, call, ChannelOrder::First, scratch)) {
        convolveInTiles(*this, call, scratch);
    }
    if (call.bias != nullptr) {
        const std::array shape{call.images, call.shape.groups * call.shape.outputs,
                               call.shape.window.outPixels()};
        const std::array<std::int64_t, 3> compact{shape[1] * shape[2], shape[2], 1};
        const std::array<std::int64_t, 3> byChannel{0, 1, 0};
        const std::array operands{
            Strided{call.result, call.dtype, compact.data()},
            Strided{const_cast<void*>(call.bias), call.dtype, byChannel.data()}};
        map(MapOp::Add, call.dtype, shape, operands, operands[0]);
    }
}

std::int64_t KernelStream::packedBytes(const ConvolutionShape& shape, WeightPacking packing) const {
    return shape.groups * shape.outputs * shape.depth() *
           static_cast<std::int64_t>(itemSize(dtypeOf(packing)));
}

// (groups, outputs, taps, inputs), or for a depthwise convolution (taps, groups)
void KernelStream::packWeights(const ConvolutionShape& shape, WeightPacking packing,
                               const PlainWeights& weights, std::byte* packed) const {
    const std::int64_t taps = shape.window.taps();
    const std::int64_t inputs = shape.isDepthwise() ? shape.groups : shape.inputs;
    const std::int64_t outputs = shape.isDepthwise() ? 1 : shape.groups * shape.outputs;
    const auto write = [&]<class T>(T* to) {
        for (std::int64_t output = 0; output < outputs; ++output) {
            for (std::int64_t tap = 0; tap < taps; ++tap) {
                for (std::int64_t input = 0; input < inputs; ++input) {
                    *to++ = T{weights.values[(output * inputs + input) * taps + tap]};
                }
            }
        }
    };
    if (packing.format == WeightFormat::BFloat16) {
        write(reinterpret_cast<BFloat16*>(packed));
    } else if (packing.format == WeightFormat::Float16) {
        write(reinterpret_cast<Float16*>(packed));
    } else {
        write(reinterpret_cast<float*>(packed));
    }
}

void KernelStream::convolvePacked(const PackedCall& call, Scratch& scratch) const {
    constexpr DType dtype = DType::Float32;
    const ConvolutionShape& shape = call.shape;
    const std::int64_t rows = call.images * shape.window.outPixels();
    auto* const in = const_cast<float*>(call.in);
    auto* const weights = const_cast<std::byte*>(call.packed);
    const DType stored = dtypeOf(call.packing);
    const ConvolutionCall plain{
        ConvolutionPass::Output, dtype, call.images, shape, in, weights, nullptr, call.out};
    if (shape.isDepthwise()) {
        convolveDepthwise(*this, call);
    } else if (isDense(shape) && rows <= fewRows && stored == dtype) {
        (hasQuads({.length = shape.inputs}, in, weights) ? denseByTeams<4>
                                                         : denseByTeams<1>)(*this, call, rows);
    } else if (isDense(shape)) {
        const std::array<std::int64_t, 2> byRows{shape.inputs, 1};
        const std::array<std::int64_t, 2> byColumns{1, shape.inputs};
        matmulWithEpilogue(*this,
                           {{},
                            rows,
                            shape.outputs,
                            shape.inputs,
                            {in, dtype, byRows.data()},
                            {weights, stored, byColumns.data()},
                            {call.out, dtype},
                            nullptr,
                            false,
                            stored},
                           epilogueOf(call), scratch);
    } else if (stored == dtype ? convolveByLibrary(*this, plain, ChannelOrder::Last, scratch)
                               : fitsDnn(plain) &&
                                     convolveCopies(*this, plain, ChannelOrder::Last,
                                                    {stored, ChannelOrder::Last}, true, scratch)) {
        finishInPlace(*this, dtype, epilogueOf(call), rows, shape.groups * shape.outputs);
    } else if (stored == dtype) {
        convolvePackedInTiles(*this, call, scratch);
    } else {
        const std::array count{shape.groups * shape.outputs * shape.depth()};
        const std::int64_t step = 1;
        PackedCall widened = call;
        std::byte* const floats =
            takeAligned(scratch, static_cast<std::size_t>(count[0]) * sizeof(float));
        copy(count, {weights, stored, &step}, {floats, dtype, &step});
        widened.packed = floats;
        widened.packing = {};
        convolvePacked(widened, scratch);
    }
}

}  // namespace nd::detail::cuda
