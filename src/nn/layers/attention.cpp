#include <cmath>

#include <nd/assembly.hpp>
#include <nd/creation.hpp>
#include <nd/elementwise.hpp>
#include <nd/matmul.hpp>
#include <nd/normalization.hpp>
#include <nd/views.hpp>

#include "core/fail.hpp"
#include "nn/layers/setup.hpp"
#include "nn/model_writer.hpp"

namespace nd {

using namespace detail;

namespace {

constexpr const char* layer = "MultiHeadAttention";

/// The score of what may not be seen. It is finite even twice over, so that a row which sees
/// nothing gets no NaN.
NDArray hiddenScore(DType dtype, Device device = {}) {
    return full({}, dtype == DType::Float16 ? -2e4 : -1e30, dtype, device);
}

double scaleFor(std::int64_t depth) {
    return 1 / std::sqrt(static_cast<double>(depth));
}

}  // namespace

MultiHeadAttention::MultiHeadAttention(Index width, Index heads, AttentionOptions options,
                                       LayerStream stream, DType dtype)
    : BuiltInLayer(options.masked ? 2 : 1), heads_(heads), options_(options) {
    const LayerSetup setup{layer, {width, heads}, dtype};
    if (width % heads != 0) {
        fail("{}: {} heads do not divide a width of {}", layer, +heads, +width);
    }
    inWeight_ = addParameter("in_weight", setup.uniform(stream, {width, 3 * width}, width));
    inBias_ = addParameter("in_bias", setup.uniform(stream, {3 * width}, width));
    outWeight_ = addParameter("out_weight", setup.uniform(stream, {width, width}, width));
    outBias_ = addParameter("out_bias", setup.uniform(stream, {width}, width));
}

NDArray MultiHeadAttention::compute(const LayerCall& call) {
    const NDArray& x = call.input();
    checkSequences(layer, x, outBias_.size());
    const std::int64_t batch = x.shape()[0];
    const std::int64_t steps = x.shape()[1];
    const std::int64_t depth = outBias_.size() / heads_;
    const NDArray parts = transpose(
        reshape(linear(x, inWeight_, inBias_), {batch, steps, 3, heads_, depth}), {2, 0, 3, 1, 4});
    NDArray scores = matmul(parts[0] * scaleFor(depth), swapAxes(parts[1], -1, -2));
    const NDArray hidden = hiddenScore(scores.dtype(), scores.device());
    if (options_.causal) {
        scores = std::move(scores) + triu(broadcastTo(hidden, {steps, steps}), 1);
    }
    if (options_.masked) {
        const NDArray& mask = call.input(1);
        if (mask.shape() != Shape{batch, steps}) {
            fail("{}: the mask must have the shape ({}, {}), but has {}", layer, batch, steps,
                 mask.shape());
        }
        scores = std::move(scores) + expandDims(where(mask != 0, 0, hidden), {1, 2});
    }
    const NDArray mixed = matmul(softmax(scores), parts[2]);
    return linear(reshape(swapAxes(mixed, 1, 2), x.shape()), outWeight_, outBias_);
}

std::string MultiHeadAttention::describe(ModelWriter& model) const {
    using Integers = std::vector<std::int64_t>;
    const std::int64_t width = outBias_.size();
    const std::int64_t depth = width / heads_;
    const DType dtype = outBias_.dtype();
    const auto part = [&](std::int64_t number, const Integers& order) {
        const Slice columns{number * width, (number + 1) * width};
        const std::string flat =
            model.linear(model.input(), slice(inWeight_, columns, 1), inBias_[columns]);
        return model.node("Transpose",
                          {model.node("Reshape", {flat, model.integers({0, 0, heads_, depth})})},
                          {{"perm", order}});
    };
    std::string scores = model.node("MatMul", {part(0, {0, 2, 1, 3}), part(1, {0, 2, 3, 1})});
    scores = model.node("Mul", {scores, model.constant(full({}, scaleFor(depth), dtype))});
    std::string mask;
    if (options_.causal) {
        const std::string square =
            model.node("Gather", {model.node("Shape", {model.input()}), model.integers({1, 1})});
        mask =
            model.node("Trilu", {model.node("Expand", {model.constant(hiddenScore(dtype)), square}),
                                 model.integers({1})});
    }
    if (options_.masked) {
        const std::string seen =
            model.node("CastLike", {model.input(1), model.constant(full({}, true))});
        const std::string rows = model.node(
            "Where", {seen, model.constant(zeros({}, dtype)), model.constant(hiddenScore(dtype))});
        const std::string padding = model.node("Unsqueeze", {rows, model.integers({1, 2})});
        mask = mask.empty() ? padding : model.node("Add", {mask, padding});
    }
    scores = mask.empty() ? scores : model.node("Add", {scores, mask});
    const std::string mixed =
        model.node("MatMul", {model.node("Softmax", {scores}), part(2, {0, 2, 1, 3})});
    const std::string joined = model.node("Transpose", {mixed}, {{"perm", Integers{0, 2, 1, 3}}});
    return model.linear(model.node("Reshape", {joined, model.integers({0, 0, width})}), outWeight_,
                        outBias_);
}

}  // namespace nd
