// Convolutions and packed filters: what goes to which library, and what follows it.

#include <algorithm>
#include <climits>

#include "cuda/kernels/functions.hpp"
#include "cuda/kernels/walk.hpp"

namespace nd::detail::cuda {
namespace {

/// A dense layer on up to this many rows is bound by reading its weights, and by its launches.
constexpr std::int64_t fewRows = 4;

/// Whether the padding in front, taken for both sides, gives the same outputs.
bool canPadEvenly(WindowAxis axis) {
    axis.after = axis.before;
    return axis.isValid() && axis.wholeWindows() == axis.out;
}

/// Gives the images the padding at their far end that the near end lacks.
void padFarEnds(const KernelStream& stream, ConvolutionCall& call, ChannelOrder order,
                Scratch& scratch) {
    const std::int64_t channels = call.shape.groups * call.shape.inputs;
    const bool isLast = order == ChannelOrder::Last;
    using Sizes = std::array<std::int64_t, Window::rank + 2>;
    Sizes shape{isLast ? call.images : call.images * channels, 1, 1, 1, isLast ? channels : 1};
    Sizes padded = shape;
    for (std::size_t d = 0; d < Window::rank; ++d) {
        WindowAxis& axis = call.shape.window.axes[d];
        shape[d + 1] = axis.in;
        axis.in = std::max(axis.in, (axis.out - 1) * axis.stride + axis.span() - 2 * axis.before);
        padded[d + 1] = axis.in;
    }
    const auto stridesOf = [](const Sizes& sizes) {
        return Sizes{sizes[1] * sizes[2] * sizes[3] * sizes[4], sizes[2] * sizes[3] * sizes[4],
                     sizes[3] * sizes[4], sizes[4], 1};
    };
    const Sizes from = stridesOf(shape);
    const Sizes to = stridesOf(padded);
    const Strided room{
        scratch.take(static_cast<std::size_t>(padded[0] * to[0]) * itemSize(call.dtype)),
        call.dtype, to.data()};
    double zero = 0;
    stream.copy(padded, {&zero, DType::Float64, nullptr, true}, room);
    stream.copy(shape, {call.in, call.dtype, from.data()}, room);
    call.in = room.data;
}

void convolveIn(const KernelStream& stream, ConvolutionCall call, ChannelOrder order,
                Scratch& scratch) {
    const FilterShape& shape = call.shape;
    const auto isEven = [&] { return std::ranges::all_of(shape.window.axes, canPadEvenly); };
    if (call.pass == ConvolutionPass::Output && !isEven()) {
        padFarEnds(stream, call, order, scratch);
    }
    const auto [least, most] =
        std::minmax({call.images * shape.groups * shape.inputs * shape.window.inPixels(),
                     call.images * shape.groups * shape.outputs * shape.window.outPixels(),
                     shape.groups * shape.outputs * shape.inputs * shape.window.taps()});
    const bool suitsLibrary = isEven() && least > 0 && most <= INT_MAX && isAligned(call.in) &&
                              isAligned(call.weights) && isAligned(call.out);
    if (!suitsLibrary || !stream.tryLibrary(call, order, scratch)) {
        convolveDirectly(stream, call, order);
    }
}

/// What follows the sum of products in a `FilterCall`.
struct Epilogue {
    explicit Epilogue(const FilterCall& call)
        : bias(call.bias),
          residual(call.residual),
          out(call.out),
          channels(call.shape.groups * call.shape.outputs),
          activates(call.activation.has_value()),
          activation(call.activation.value_or(Pointwise{})) {}

    ND_DEVICE void finish(std::int64_t i, float sum) const {
        std::int64_t rest = i;
        sum += load<float>(bias, splitOff(rest, channels));
        sum += residual != nullptr ? load<float>(residual, i) : 0;
        store(out, i, activates ? apply(activation, sum) : sum);
    }

    const float* bias;
    const float* residual;
    float* out;
    std::int64_t channels;
    bool activates;
    Pointwise activation;
};

void finishAll(const KernelStream& stream, std::int64_t rows, Epilogue epilogue) {
    forEach(stream, rows * epilogue.channels,
            [=] ND_DEVICE(std::int64_t i) { epilogue.finish(i, load<float>(epilogue.out, i)); });
}

void denseInOneKernel(const KernelStream& stream, std::int64_t rows, std::int64_t depth,
                      const float* in, const float* weights, Epilogue epilogue) {
    forEachRow(
        stream, rows * epilogue.channels, depth, [=] ND_DEVICE(const Team& team, std::int64_t i) {
            std::int64_t row = i;
            const std::int64_t channel = splitOff(row, epilogue.channels);
            const float sum = team.sum(depth, [&](std::int64_t k) {
                return load<float>(in, row * depth + k) * load<float>(weights, channel * depth + k);
            });
            if (team.isFirst()) {
                epilogue.finish(i, sum);
            }
        });
}

}  // namespace

void KernelStream::convolve(const ConvolutionCall& call, Scratch& scratch) const {
    convolveIn(*this, call, ChannelOrder::First, scratch);
    if (call.bias != nullptr) {
        const std::array shape{call.images, call.shape.groups * call.shape.outputs,
                               call.shape.window.outPixels()};
        const std::array<std::int64_t, 3> compact{shape[1] * shape[2], shape[2], 1};
        const std::array<std::int64_t, 3> byChannel{0, 1, 0};
        const std::array operands{
            Strided{call.out, call.dtype, compact.data()},
            Strided{const_cast<void*>(call.bias), call.dtype, byChannel.data()}};
        map(MapOp::Add, call.dtype, shape, operands, operands[0]);
    }
}

std::int64_t KernelStream::packedSize(const FilterShape& shape) const {
    return shape.groups * shape.outputs * shape.inputs * shape.window.taps();
}

// (groups, outputs, taps, inputs)
void KernelStream::packFilter(const FilterShape& shape, const float* weights, float* packed) const {
    const std::int64_t taps = shape.window.taps();
    for (std::int64_t output = 0; output < shape.groups * shape.outputs; ++output) {
        for (std::int64_t tap = 0; tap < taps; ++tap) {
            for (std::int64_t input = 0; input < shape.inputs; ++input) {
                *packed++ = weights[(output * shape.inputs + input) * taps + tap];
            }
        }
    }
}

void KernelStream::filter(const FilterCall& call, Scratch& scratch) const {
    constexpr DType dtype = DType::Float32;
    const FilterShape& shape = call.shape;
    const std::int64_t rows = call.images * shape.window.outPixels();
    auto* const in = const_cast<float*>(call.in);
    auto* const weights = const_cast<float*>(call.packed);
    const bool isDense =
        shape.groups == 1 && std::ranges::all_of(shape.window.axes, [](const WindowAxis& axis) {
            return axis.size == 1 && axis.stride == 1 && axis.before == 0 && axis.in == axis.out;
        });
    if (isDense && rows <= fewRows) {
        denseInOneKernel(*this, rows, shape.inputs, in, weights, Epilogue{call});
        return;
    }
    if (isDense) {
        const std::array<std::int64_t, 2> byRows{shape.inputs, 1};
        const std::array<std::int64_t, 2> byColumns{1, shape.inputs};
        matmul({{},
                rows,
                shape.outputs,
                shape.inputs,
                {in, dtype, byRows.data()},
                {weights, dtype, byColumns.data()},
                {call.out, dtype}},
               scratch);
    } else {
        convolveIn(*this,
                   {ConvolutionPass::Output, dtype, call.images, shape, in, weights, call.out},
                   ChannelOrder::Last, scratch);
    }
    finishAll(*this, rows, Epilogue{call});
}

}  // namespace nd::detail::cuda
