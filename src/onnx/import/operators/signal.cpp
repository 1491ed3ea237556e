// Transforms, windows and filter banks. The last axis of a signal has its real and imaginary parts.

#include <algorithm>
#include <numbers>

#include <nd/assembly.hpp>
#include <nd/complex.hpp>
#include <nd/fft.hpp>
#include <nd/views.hpp>

#include "onnx/import/expression.hpp"
#include "onnx/import/operators.hpp"

namespace nd::detail::signal_operators {
namespace {

struct Transform {
    bool isInverse = false;
    bool isOneSided = false;  ///< whether the spectrum is half of that of a real signal

    /// Of (..., steps, parts), which are cut or padded to the length.
    NDArray of(const NDArray& signals, std::int64_t length) const {
        const std::int64_t parts = signals.shape()[-1];
        if (length < 1 || length > INT32_MAX || parts < 1 || parts > 2) {
            fail("it cannot transform the shape {} with the length {}", signals.shape(), length);
        }
        const NDArray given = signals.to(Device::cpu());
        const NDArray x =
            parts == 1 ? given(ellipsis, 0) : makeComplex(given(ellipsis, 0), given(ellipsis, 1));
        const fft::Options options{.length = length};
        const NDArray y =
            isInverse ? (isOneSided ? fft::irfft : fft::ifft)(x, options)
            : isOneSided && parts == 1
                ? fft::rfft(x, options)
                : slice(fft::fft(x, options), {0, isOneSided ? length / 2 + 1 : length}, -1);
        const NDArray result =
            isComplex(y.dtype()) ? stack({real(y), imag(y)}, -1) : expandDims(y, -1);
        return astype(result, signals.dtype()).to(signals.device());
    }
};

Value* addTransform(const OnnxNode& node, Transform transform, Value* signal, Value* length,
                    Value* axis) {
    const auto compute = [transform](const RoutineCall& call) {
        const NDArray& x = call.inputs[0];
        const auto along = call.inputs[2].item<std::int64_t>();
        if (along == -1 || along == std::ssize(x.shape()) - 1) {
            fail("the last axis holds the parts of numbers, and cannot be transformed");
        }
        const NDArray lines = moveAxis(x, along, -2);
        const std::int64_t steps = lines.shape()[-2];
        const std::int64_t whole =
            transform.isInverse && transform.isOneSided ? 2 * (steps - 1) : steps;
        return moveAxis(
            transform.of(lines,
                         call.inputs[1].defined() ? call.inputs[1].item<std::int64_t>() : whole),
            -2, along);
    };
    return node.addRoutine(compute, {signal, length, axis}, signal->dtype);
}

Value* dft(OnnxNode& node) {
    Value* const axis = node.in(2, Kinds::Integers);
    return addTransform(
        node, {node.flag("inverse"), node.flag("onesided")}, node.in(0, Kinds::Floats),
        node.in(1, Kinds::Integers),
        axis != nullptr ? axis : node.scalar(node.integer("axis", node.opset() < 20 ? 1 : -2)));
}

Value* stft(OnnxNode& node) {
    const Expression given = wideInput(node, 0);
    const Expression signal = given.reshaped({given.shape(0, 2), given.size(2)});
    const Expression window = inputLike(node, 2);
    const Expression hop = numberIn(node, 1, DType::Int64);
    const Expression length = node.in(3) != nullptr ? numberIn(node, 3, DType::Int64)
                              : window != nullptr   ? window.length(0)
                                                    : signal.length(1);
    const Expression count =
        ((signal.length(1) - length) / hop + 1)
            .requiring((0 < hop) & (length <= signal.length(1)),
                       "it needs a positive step, and a signal of at least one frame");
    Expression frames =
        signal.take((rangeTo(node, count) * hop).unsqueezed({1}) + rangeTo(node, length), 1);
    frames = window != nullptr ? frames * window.reshaped({length, 1}) : frames;
    return node.cast(addTransform(node, {.isOneSided = node.flag("onesided", true)}, frames,
                                  nullptr, node.scalar(2)),
                     node.in(0)->dtype);
}

Value* cosineWindow(OnnxNode& node) {
    const Expression size = numberIn(node, 0, DType::Int64);
    const Expression angles = rangeTo(node, size).as(DType::Float64) * (2 * std::numbers::pi) /
                              (size - (node.flag("periodic", true) ? 0 : 1));
    const Expression cosines = angles.map(MapOp::Cos);
    const bool isExact = node.opset() < 29;
    const Expression window = node.is("HannWindow") ? 0.5 - 0.5 * cosines
                              : node.is("HammingWindow")
                                  ? node.number("alpha", isExact ? 25.0f / 46 : 0.54f) -
                                        node.number("beta", isExact ? 21.0f / 46 : 0.46f) * cosines
                                  : 0.42 - 0.5 * cosines + 0.08 * (2 * angles).map(MapOp::Cos);
    return window.as(node.dtype("output_datatype", DType::Float32));
}

/// Triangles between edges that are evenly spaced in mel, and are rounded down to bins.
Value* melWeights(OnnxNode& node) {
    constexpr DType wide = DType::Float64;
    const Expression count = numberIn(node, 0, DType::Int64) + 2;
    const Expression length = numberIn(node, 1, DType::Int64);
    const auto pitch = [&](std::size_t hertz) {
        return (numberIn(node, hertz, wide) / 700).map(MapOp::Log1p);
    };
    const Expression pitches =
        rangeTo(node, count).as(wide) * ((pitch(4) - pitch(3)) / count) + pitch(3);
    const Expression edges =
        (700 * pitches.map(MapOp::Expm1) * (length + 1) / numberIn(node, 2, wide))
            .map(MapOp::Floor);
    const Expression low = edges.sliced(0, 0, -2);
    const Expression peak = edges.sliced(0, 1, -1);
    const Expression high = edges.sliced(0, 2);
    const Expression bins = rangeTo(node, length / 2 + 1).as(wide).unsqueezed({1});
    const Expression slopes =
        (bins < peak).select((bins - low) / (peak - low), (high - bins) / (high - peak));
    return equals(bins, peak)
        .select(1, slopes.map(MapOp::Maximum, {0}))
        .as(node.dtype("output_datatype", DType::Float32));
}

constexpr auto operators = std::to_array<Operator>({
    {"DFT", dft, {1, 3}, "axis inverse onesided"},
    {"STFT", stft, {2, 4}, "onesided"},
    {"HannWindow", cosineWindow, {}, "output_datatype periodic"},
    {"HammingWindow", cosineWindow, {}, "alpha beta output_datatype periodic"},
    {"BlackmanWindow", cosineWindow, {}, "output_datatype periodic"},
    {"MelWeightMatrix", melWeights, {5, 5}, "output_datatype"},
});

}  // namespace

std::span<const Operator> table() {
    return operators;
}

}  // namespace nd::detail::signal_operators
