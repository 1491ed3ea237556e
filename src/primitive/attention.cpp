#include <algorithm>
#include <limits>

#include <nd/assembly.hpp>
#include <nd/creation.hpp>
#include <nd/elementwise.hpp>
#include <nd/matmul.hpp>
#include <nd/normalization.hpp>
#include <nd/reduction.hpp>
#include <nd/views.hpp>

#include "array/value_table.hpp"
#include "autograd/pass.hpp"
#include "core/precision.hpp"
#include "primitive/compose.hpp"

namespace nd::detail {
namespace {

/// The shapes of one call. The kernel sees the heads as one more axis of the batch.
class AttentionKernel {
public:
    AttentionKernel(const Context& context, const prim::Attention& attention)
        : context_(context), attention_(attention) {
        const Shape& q = context.in(0).shape;
        const Shape& k = context.in(1).shape;
        const Shape& v = context.in(2).shape;
        const std::int64_t heads = attention.heads;
        if (!context.require(
                q.size() >= 2 && k.size() >= 2 && v.size() >= 2 && q[-1] == k[-1] && k[-2] == v[-2],
                "the shapes must be (..., queries, depth), (..., keys, depth) and (..., keys, "
                "columns), but are {}, {} and {}",
                q, k, v) ||
            !context.require(
                heads >= 1 && q[-1] >= heads && q[-1] % heads == 0 && v[-1] % heads == 0,
                "{} heads cannot share a depth of {} and {} columns", heads, q[-1], v[-1])) {
            return;
        }
        for (const Shape* const shape : {&q, &k, &v}) {
            batch_ = context.broadcastShapes(batch_, axesOf(*shape, 0, shape->size() - 2));
        }
        if (context.has(3)) {
            context.requireBroadcast(context.in(3).shape, stacked(q[-2], k[-2]));
        }
    }

    Shape stacked(std::int64_t rows, std::int64_t columns) const {
        return joined(batch_, {rows, columns});
    }

    /// Writes `out`, or given the gradient of that and room for them, the three other gradients.
    void launch(const Tensor& out, void* normalizers,
                std::span<const Tensor> gradients = {}) const {
        const std::int64_t heads = attention_.heads;
        const Tensor& q = context_.in(0);
        Numbers batch{};
        *std::ranges::copy(batch_, batch.begin()).out = heads;
        std::array<Numbers, 9> strides{};
        std::size_t used = 0;
        const auto byHeads = [&](const Tensor& x) {
            strides[used] = stridesOf(x, x.shape[-2], x.shape[-1], x.shape[-1] / heads);
            return Strided{x.data, x.dtype, strides[used++].data()};
        };
        AttentionCall call{.batch = Extents{batch}.first(batch_.size() + 1),
                           .rows = q.shape[-2],
                           .depth = q.shape[-1] / heads,
                           .length = context_.in(1).shape[-2],
                           .columns = out.shape[-1] / heads,
                           .queries = byHeads(q),
                           .keys = byHeads(context_.in(1)),
                           .values = byHeads(context_.in(2)),
                           .scale = attention_.scale,
                           .out = byHeads(out),
                           .hiding = {.score = -std::numeric_limits<float>::infinity()},
                           .ignoresHidden = true,
                           .causal = attention_.isCausal,
                           .normalizers = normalizers,
                           .operands = operandTypeOfAttention(attention_.precision)};
        std::swap(strides[1][call.batch.size()], strides[1][call.batch.size() + 1]);
        if (context_.has(3)) {
            strides[used] = stridesOf(context_.in(3), call.rows, call.length, 0);
            call.mask = {context_.in(3).data, DType::Bool, strides[used++].data()};
        }
        if (!gradients.empty()) {
            call.gradients = {byHeads(gradients[0]), byHeads(gradients[1]), byHeads(gradients[2]),
                              byHeads(gradients[3])};
        }
        context_.launch(&Backend::attend, call, context_.runner());
    }

private:
    using Numbers = std::array<std::int64_t, maxRank + 1>;

    /// Those of the batch, the heads, the rows and the columns. Heads are `step` columns apart.
    Numbers stridesOf(const Tensor& x, std::int64_t rows, std::int64_t columns,
                      std::int64_t step) const {
        const Strides given = x.broadcast(stacked(rows, columns)).strides;
        Numbers strides{};
        std::ranges::copy(given, strides.begin());
        strides[batch_.size()] = step * given[-1];
        strides[batch_.size() + 1] = given[-2];
        strides[batch_.size() + 2] = given[-1];
        return strides;
    }

    const Context& context_;
    const prim::Attention& attention_;
    Shape batch_;
};

/// [queries, keys, values, mask?, result, normalizers?, the result's gradient]
struct AttentionGradient {
    prim::Attention attention;

    void run(const Context& context) const {
        const AttentionKernel kernel{context, attention};
        const Tensor& out = context.in(4);
        std::array<Tensor, 4> gradients{context.arranged(context.in(6), out.dtype)};
        for (std::size_t i = 0; i < 3; ++i) {
            gradients[i + 1] = context.make(
                i, kernel.stacked(context.in(i).shape[-2], context.in(i).shape[-1]), out.dtype);
            if (!context.has(5)) {
                context.fill(gradients[i + 1], 0);
            }
        }
        if (context.has(5)) {
            kernel.launch(out, context.in(5).data, gradients);
        }
    }
};

/// One head in other ops, which hold the matrix of scores. `seen` is undefined if all keys are.
NDArray headFormula(const NDArray& queries, NDArray keys, NDArray values, const NDArray& seen,
                    double scale) {
    if (!seen.defined()) {
        return matmul(softmax(matmul(queries * scale, matrixTranspose(keys)), -1), values);
    }
    const NDArray isUsed = matrixTranspose(any(seen, -2, KeepDims::Yes));
    keys = where(isUsed, keys, 0);
    values = where(isUsed, values, 0);
    const NDArray seesAny = any(seen, -1, KeepDims::Yes);
    const NDArray scores = where(seen, matmul(queries * scale, matrixTranspose(keys)),
                                 -std::numeric_limits<double>::infinity());
    return matmul(where(seesAny, softmax(where(seesAny, scores, 0), -1), 0), values);
}

NDArray attentionFormula(const prim::Attention& attention, const Backward& backward) {
    const Shape scores{backward.saved(0).shape()[-2], backward.saved(1).shape()[-2]};
    NDArray seen = backward.saved(3);
    if (attention.isCausal || seen.defined()) {
        const NDArray all = ones(scores, DType::Bool, backward.gradient().device());
        seen = (attention.isCausal ? tril(all, scores[1] - scores[0]) : all) &
               (seen.defined() ? seen : all);
    }
    ValueTable heads{static_cast<std::size_t>(attention.heads)};
    std::int64_t next = 0;
    for (NDArray& head : heads.values()) {
        const auto part = [&](std::size_t input) {
            const std::int64_t width = backward.saved(input).shape()[-1] / attention.heads;
            return slice(backward.saved(input), {next * width, (next + 1) * width}, -1);
        };
        head = headFormula(part(0), part(1), part(2), seen, attention.scale);
        ++next;
    }
    return concatenate(heads.values(), -1);
}

}  // namespace

void prim::Attention::run(const Context& context) const {
    const AttentionKernel kernel{context, *this};
    if (context.hasFailed()) {
        return;
    }
    const Tensor& q = context.in(0);
    const Tensor out =
        context.make(0, kernel.stacked(q.shape[-2], context.in(2).shape[-1]), q.dtype);
    if (out.size() == 0 || context.in(1).shape[-2] == 0) {
        context.fill(out, 0);
    } else {
        kernel.launch(out,
                      context.wants(1)
                          ? context.make(1, kernel.stacked(heads, 2 * q.shape[-2]), q.dtype).data
                          : nullptr);
    }
}

void prim::Attention::record(Application& applied) const {
    const std::array saved{applied.array(0), applied.array(1),  applied.array(2),
                           applied.array(3), applied.result(0), applied.result(1)};
    applied.differentiate(
        {saved.data(), 3}, saved, [op = applied.op(), self = *this](const Backward& backward) {
            if (Pass::isRecorded()) {
                Pass::of(backward).continueAt(attentionFormula(self, backward));
                return;
            }
            std::array<Input, 7> inputs;
            for (std::size_t i = 0; i < inputs.size(); ++i) {
                inputs[i] =
                    ifDefined(i + 1 < inputs.size() ? backward.saved(i) : backward.gradient());
            }
            std::array<NDArray, 3> gradients;
            apply(AttentionGradient{self}, {op, inputs, gradients});
            for (std::size_t i = 0; i < gradients.size(); ++i) {
                backward.give(i, std::move(gradients[i]));
            }
        });
}

}  // namespace nd::detail
