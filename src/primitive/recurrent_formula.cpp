#include "primitive/recurrent_formula.hpp"

#include <nd/assembly.hpp>
#include <nd/creation.hpp>
#include <nd/elementwise.hpp>
#include <nd/matmul.hpp>
#include <nd/views.hpp>

#include "array/value_table.hpp"
#include "primitive/compose.hpp"

namespace nd::detail {
namespace {

struct FormulaState {
    NDArray hidden;
    NDArray cell;
};

/// `terms` is what the step's input adds to the gates. The gates are in ONNX's order.
FormulaState stepByFormula(Cell cell, const FormulaState& state, const NDArray& terms,
                           const NDArray& weights, const NDArray& bias) {
    const std::int64_t width = weights.shape()[1];
    const auto rowsOfGate = [&](std::int64_t gate) {
        return Slice{gate * width, (gate + 1) * width};
    };
    const auto product = [&](std::int64_t gate, const NDArray& hidden) {
        return linear(hidden, transpose(weights[rowsOfGate(gate)]), bias[rowsOfGate(gate)]);
    };
    const auto term = [&](std::int64_t gate) { return slice(terms, rowsOfGate(gate), -1); };
    const auto whole = [&](std::int64_t gate) { return term(gate) + product(gate, state.hidden); };
    if (cell == Cell::Lstm) {
        const NDArray next = sigmoid(whole(2)) * state.cell + sigmoid(whole(0)) * tanh(whole(3));
        return {sigmoid(whole(1)) * tanh(next), next};
    }
    const NDArray update = sigmoid(whole(0));
    const NDArray reset = sigmoid(whole(1));
    const NDArray candidate =
        tanh(term(2) + (cell == Cell::Gru ? reset * product(2, state.hidden)
                                          : product(2, reset * state.hidden)));
    return {(1 - update) * candidate + update * state.hidden, state.cell};
}

}  // namespace

NDArray recurrenceFormula(const prim::Recurrence& recurrence, const Backward& backward) {
    using enum prim::Recurrence::Input;
    const auto input = [&](std::size_t i) { return wideCompact("backward", backward.saved(i)); };
    const auto timeFirst = [&](const NDArray& x) {
        return recurrence.isBatchFirst && x.defined() ? swapAxes(x, 0, 1) : x;
    };
    const NDArray x = timeFirst(input(X));
    const NDArray r = input(R);
    const std::int64_t steps = x.shape()[0];
    const std::int64_t directions = r.shape()[0];
    const std::int64_t gates = r.shape()[1];
    const auto orZeros = [&](const NDArray& given, const Shape& shape) {
        return given.defined() ? given : zeros(shape, x.dtype(), x.device());
    };
    const Shape states{directions, x.shape()[1], r.shape()[2]};
    const NDArray bias = orZeros(input(Bias), {directions, 2 * gates});
    const NDArray& lengths = backward.saved(Lengths);
    const NDArray counts = lengths.defined()
                               ? expandDims(expandDims(arange(steps, x.device()), 1) < lengths, 2)
                               : ones({steps, 1, 1}, DType::Bool, x.device());

    ValueTable outputs{static_cast<std::size_t>(steps * directions)};
    ValueTable last{static_cast<std::size_t>(2 * directions)};
    for (std::int64_t d = 0; d < directions; ++d) {
        const bool isReverse =
            d == 1 || recurrence.direction == prim::Recurrence::Direction::Reverse;
        const NDArray terms =
            linear(where(counts, x, 0), transpose(input(W)[d]), bias(d, Slice{0, gates}));
        FormulaState state{orZeros(timeFirst(input(Hidden)), states)[d],
                           orZeros(timeFirst(input(Cells)), states)[d]};
        for (std::int64_t taken = 0; taken < steps; ++taken) {
            const std::int64_t t = isReverse ? steps - 1 - taken : taken;
            const FormulaState next =
                stepByFormula(recurrence.cell, state, terms[t], r[d], bias(d, Slice{gates}));
            outputs.values()[static_cast<std::size_t>(t * directions + d)] =
                where(counts[t], next.hidden, 0);
            state = {where(counts[t], next.hidden, state.hidden),
                     where(counts[t], next.cell, state.cell)};
        }
        last.values()[static_cast<std::size_t>(d)] = state.hidden;
        last.values()[static_cast<std::size_t>(directions + d)] = state.cell;
    }
    NDArray y = orZeros({}, joined({0}, states));
    y = steps > 0 ? reshape(stack(outputs.values()), joined({steps}, states)) : y;
    const NDArray ends = reshape(stack(last.values()), joined({2}, states));
    return recurrence.isBatchFirst
               ? concatenate({ravel(moveAxis(y, 2, 0)), ravel(swapAxes(ends, 1, 2))})
               : concatenate({ravel(y), ravel(ends)});
}

}  // namespace nd::detail
