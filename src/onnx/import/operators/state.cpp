// Operators that carry a state from one step of a sequence to the next.

#include <nd/assembly.hpp>
#include <nd/elementwise.hpp>
#include <nd/matmul.hpp>
#include <nd/reduction.hpp>
#include <nd/views.hpp>

#include "onnx/import/expression.hpp"
#include "onnx/import/operators.hpp"

namespace nd::detail::state_operators {
namespace {

Value* causalConvolution(OnnxNode& node) {
    const std::int64_t dilation = node.count("dilation", 1);
    const Expression x = input(node, 0, Kinds::Floats);
    const Expression weights = inputLike(node, 1).widened();
    const Expression history = (weights.length(2) - 1) * dilation;
    const Expression all =
        node.in(3) != nullptr ? concatenated({inputLike(node, 3), x}, 2) : x.padded(2, history, 0);
    node.setOutput(1, all.sliced(2, x.length(2)));
    const Expression places =
        rangeTo(node, x.length(2)) + (rangeTo(node, weights.length(2)) * dilation).unsqueezed({1});
    const Expression taps = all.requiring(equals(all.length(2), x.length(2) + history),
                                          "the state has the wrong length")
                                .widened()
                                .take(places, 2);
    Expression y = (taps * weights.transposed({0, 2, 1})).sum({2});
    y = node.in(2) != nullptr ? y + inputLike(node, 2).unsqueezed({1}) : y;
    return (node.choice("activation", {"none", "silu", "swish"}) != 0 ? y.map(MapOp::Silu) : y)
        .as(x.dtype());
}

/// The inputs are queries (batch, steps, heads, group, keys), and for each step and head, keys,
/// values, the factors of decay and the rates. The last is the state (batch, heads, keys, values).
void recurLinearly(const RoutineCall& call, bool keepsStates) {
    const auto at = [&](std::size_t input, std::int64_t step) {
        return moveAxis(call.inputs[input], 1, 0)[step];
    };
    NDArray state = call.inputs[5];
    std::vector outputs{slice(expandDims(matmul(sum(call.inputs[0], 1), state), 1), {0, 0}, 1)};
    std::vector states{slice(expandDims(state, 1), {0, 0}, 1)};
    for (std::int64_t step = 0; step < call.inputs[0].shape()[1]; ++step) {
        const NDArray key = expandDims(at(1, step), -1);
        NDArray update = expandDims(at(2, step), -2);
        state = call.inputs[3].defined() ? state * expandDims(at(3, step), -1) : state;
        if (call.inputs[4].defined()) {
            update =
                (update - matmul(swapAxes(key, -1, -2), state)) * expandDims(at(4, step), {-2, -1});
        }
        state = state + key * update;
        outputs.push_back(expandDims(matmul(at(0, step), state), 1));
        if (keepsStates) {
            states.push_back(expandDims(state, 1));
        }
    }
    call.results[0] = concatenate(outputs, 1);
    call.results[1] = state;
    call.results[2] = concatenate(states, 1);
}

Value* linearAttention(OnnxNode& node) {
    constexpr DType single = DType::Float32;
    const std::int64_t queryHeads = node.count("q_num_heads");
    const std::int64_t keyHeads = node.count("kv_num_heads");
    const std::int64_t heads =
        node.integer("v_num_heads", 0) != 0 ? node.count("v_num_heads") : keyHeads;
    const std::size_t rule =
        node.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
    if (queryHeads % keyHeads != 0 || heads % keyHeads != 0 ||
        (node.in(4) != nullptr) != (rule < 2) || (node.in(5) != nullptr) != (rule % 2 == 0)) {
        fail("its numbers of heads do not divide, or its inputs do not suit its update_rule");
    }
    const auto split = [&](std::size_t number, std::int64_t parts) {
        const Expression x = input(node, number, Kinds::Floats).as(single);
        return x.reshaped({x.shape(0, 2), parts, x.length(2) / parts});
    };
    const Expression sources = rangeTo(node, heads) / (heads / keyHeads);
    const Expression keys = split(1, keyHeads).take(sources, 2);
    const Expression values = split(2, heads);
    const float given = node.number("scale", 0);
    const Expression scale =
        given != 0 ? valueOf(node, given, single) : 1 / keys.length(3).as(single).map(MapOp::Sqrt);
    const Expression queries =
        (split(0, queryHeads) * scale)
            .reshaped({keys.shape(0, 2), keyHeads, queryHeads / keyHeads, keys.length(3)})
            .take(sources, 2);
    const Expression past = input(node, 3, Kinds::Floats);
    const Expression start =
        past != nullptr ? past.as(single)
                        : valueOf(node, 0, single)
                              .expanded({keys.length(0), heads, keys.length(3), values.length(3)});
    const Expression none{node, nullptr};
    const auto run = [keepsStates = node.outputs().size() > 2](const RoutineCall& call) {
        recurLinearly(call, keepsStates);
    };
    const std::vector<Value*> results =
        node.addRoutine(Routine{run},
                        {queries, keys, values, rule < 2 ? split(4, heads).map(MapOp::Exp) : none,
                         rule % 2 == 0 ? input(node, 5).as(single) : none, start},
                        std::vector<Form>(3));
    for (const std::size_t output : {1U, 2U}) {
        node.setOutput(output, node.cast(results[output], node.in(past != nullptr ? 3 : 0)->dtype));
    }
    const Expression y{node, results[0]};
    return y.reshaped({y.shape(0, 2), y.size(2)}).as(node.in(0)->dtype);
}

constexpr auto operators = std::to_array<Operator>({
    {"CausalConvWithState", causalConvolution, {2, 4}, "activation dilation", {1, 2}},
    {"LinearAttention",
     linearAttention,
     {3, 6},
     "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads",
     {1, 3}},
});

}  // namespace

std::span<const Operator> table() {
    return operators;
}

}  // namespace nd::detail::state_operators
