// Each node has a stream of its own, which goes on from run to run.

#include <atomic>
#include <bit>
#include <random>

#include <nd/random.hpp>
#include <nd/views.hpp>

#include "onnx/import/expression.hpp"
#include "onnx/import/operators.hpp"

namespace nd::detail::random_operators {
namespace {

/// `draw(generator, shape, device)` takes one position of the stream for each element.
template <class Draw>
Expression drawn(const OnnxNode& node, const Expression& shape, DType dtype, const Draw& draw) {
    const auto* const given = node.find<float>("seed");
    std::random_device entropy;
    const std::uint64_t seed = given != nullptr
                                   ? std::bit_cast<std::uint32_t>(*given)
                                   : std::uniform_int_distribution<std::uint64_t>{}(entropy);
    const auto compute = [seed, draw, position = std::make_shared<std::atomic<std::uint64_t>>()](
                             const RoutineCall& call) {
        const NDArray& like = call.inputs[0];
        Generator generator{seed, position->fetch_add(static_cast<std::uint64_t>(like.size()))};
        return draw(generator, like.shape(), call.device);
    };
    return {node, node.addRoutine(compute, {valueOf(node, 0).expanded({shape})}, dtype)};
}

Expression uniformly(const OnnxNode& node, const Expression& shape, DType dtype, double low = 0,
                     double high = 1) {
    return drawn(node, shape, dtype,
                 [=](Generator& generator, const Shape& lengths, Device device) {
                     return generator.uniform(lengths, low, high, dtype, device);
                 });
}

/// Of the attribute, or of the input.
std::pair<Expression, DType> shapeAndType(const OnnxNode& node) {
    const bool isLike = node.inputCount() > 0;
    const DType dtype = node.dtype("dtype", isLike ? node.in(0)->dtype : DType::Float32);
    if (!isFloating(dtype)) {
        fail("it cannot give {}", dtype);
    }
    return {isLike ? input(node, 0).shape() : Expression{node, node.list(node.integers("shape"))},
            dtype};
}

Value* uniform(OnnxNode& node) {
    const auto [shape, dtype] = shapeAndType(node);
    return uniformly(node, shape, dtype, node.number("low", 0), node.number("high", 1));
}

Value* normal(OnnxNode& node) {
    const auto [shape, dtype] = shapeAndType(node);
    return drawn(node, shape, dtype,
                 [type = dtype, mean = node.number("mean", 0), scale = node.number("scale", 1)](
                     Generator& generator, const Shape& lengths, Device device) {
                     return generator.normal(lengths, mean, scale, type, device);
                 });
}

Value* bernoulli(OnnxNode& node) {
    const Expression chances = input(node, 0, Kinds::Floats);
    return (uniformly(node, chances.shape(), DType::Float64) < chances)
        .as(node.dtype("dtype", chances.dtype()));
}

Value* multinomial(OnnxNode& node) {
    const Expression logits = wideInput(node, 0);
    const Expression shape = vectorOf(node, {logits.length(0), node.count("sample_size", 1)});
    const auto pick = [](const RoutineCall& call) {
        const NDArray& draws = call.inputs[1];
        return categorical(
            broadcastTo(expandDims(call.inputs[0], 1),
                        {draws.shape()[0], draws.shape()[1], call.inputs[0].shape()[-1]}),
            draws);
    };
    return node.cast(
        node.addRoutine(pick, {logits, uniformly(node, shape, logits.dtype())}, DType::Int64),
        node.dtype("dtype", DType::Int32));
}

constexpr auto operators = std::to_array<Operator>({
    {"RandomUniform", uniform, {0, 0}, "dtype high low seed shape"},
    {"RandomUniformLike", uniform, {}, "dtype high low seed"},
    {"RandomNormal", normal, {0, 0}, "dtype mean scale seed shape"},
    {"RandomNormalLike", normal, {}, "dtype mean scale seed"},
    {"Bernoulli", bernoulli, {}, "dtype seed"},
    {"Multinomial", multinomial, {}, "dtype sample_size seed"},
});

}  // namespace

std::span<const Operator> table() {
    return operators;
}

}  // namespace nd::detail::random_operators
