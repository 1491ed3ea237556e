// Backward first computes, for all steps at once, the factors by which the gradient of a state
// reaches each gate. The loop through time then only multiplies them in place.
//
// A step past the end of its sequence counts as one whose gates keep the state as it is.

#include <nd/assembly.hpp>
#include <nd/creation.hpp>
#include <nd/elementwise.hpp>
#include <nd/matmul.hpp>
#include <nd/reduction.hpp>
#include <nd/views.hpp>

#include "autograd/pass.hpp"
#include "primitive/bare_views.hpp"
#include "primitive/compose.hpp"
#include "primitive/recurrent_formula.hpp"

namespace nd::detail {
namespace {

using bare::at;
using bare::swapped;
using prim::Recurrence;

/// One direction, with its steps in the order in which they were taken. Time is the first axis.
struct History {
    NDArray gates;
    NDArray weights;  ///< (gates * width, width)
    NDArray before;   ///< the hidden state before each step
    NDArray ofOutputs;
    NDArray isPadding;  ///< (steps, batch, 1), or undefined if all sequences are whole

    /// The gradients of the last state. The loop leaves those of the first.
    NDArray ofHidden;
    NDArray ofCell;

    NDArray gate(std::int64_t number) const { return partOf(gates, number); }

    NDArray partOf(const NDArray& all, std::int64_t number) const {
        const std::int64_t width = weights.shape()[1];
        return bare::slice(all, all.ndim() - 1, number * width, (number + 1) * width);
    }
};

/// The gradients of what the inputs add to the gates, and of what the hidden state adds.
struct GateGradients {
    NDArray terms;
    NDArray products;
};

NDArray sigmoidSlope(const NDArray& y) {
    return y * (1 - y);
}

NDArray asRows(const NDArray& x) {
    return bare::reshaped(asContiguous(x), {x.shape()[0] * x.shape()[1], x.shape()[2]});
}

/// The value before each step, from the first one and those after each.
NDArray delayed(const NDArray& first, const NDArray& after) {
    const std::int64_t steps = after.shape()[0];
    NDArray before = allocate("backward", after.shape(), after.dtype(), after.device());
    if (steps > 0) {
        copyInto("backward", first, at(before, 0));
        copyInto("backward", bare::slice(after, 0, 0, steps - 1), bare::slice(before, 0, 1, steps));
    }
    return before;
}

/// Runs the loop of a `RecurrentGradientCall` on `toGates`, which is compact. Returns the whole
/// gradient of each step's hidden state.
NDArray throughTime(Cell cell, const History& history, const NDArray& toGates, const NDArray& kept,
                    const NDArray& toCell = {}, const NDArray& forget = {}) {
    constexpr const char* op = "backward";
    NDArray ofStates = compactCopy(op, history.ofOutputs, toGates.dtype());
    if (ofStates.size() == 0) {
        return ofStates;
    }
    const auto compact = [&](const NDArray& x) {
        return x.defined() ? compactAs(op, x, toGates.dtype()) : x;
    };
    const auto read = [&](const NDArray& x) { return x.defined() ? readData(op, x) : nullptr; };
    const std::array given{compact(history.weights), compact(kept), compact(toCell),
                           compact(forget)};
    const std::array carried{compact(history.ofHidden), compact(history.ofCell)};
    OpScratch scratch{op, toGates};
    backendOf(toGates).recurBackward({.cell = cell,
                                      .dtype = toGates.dtype(),
                                      .steps = ofStates.shape()[0],
                                      .batch = ofStates.shape()[1],
                                      .width = ofStates.shape()[2],
                                      .weights = read(given[0]),
                                      .gates = writeData(op, toGates),
                                      .ofStates = writeData(op, ofStates),
                                      .kept = read(given[1]),
                                      .toCell = read(given[2]),
                                      .forget = read(given[3]),
                                      .ofHidden = writeData(op, carried[0]),
                                      .ofCell = writeData(op, carried[1])},
                                     scratch);
    if (!history.ofHidden.isContiguous()) {
        copyInto(op, carried[0], history.ofHidden);
        copyInto(op, carried[1], history.ofCell);
    }
    return ofStates;
}

GateGradients throughLstm(const History& history, const NDArray& firstCell, const NDArray& cells) {
    const NDArray forget = history.gate(2);
    const NDArray candidate = history.gate(3);
    const NDArray squashed = tanh(cells);
    const NDArray toCell = history.gate(1) * (1 - square(squashed));
    const NDArray toGates = asContiguous(sigmoidSlope(history.gates));
    const std::array parts{history.partOf(toGates, 0), history.partOf(toGates, 1),
                           history.partOf(toGates, 2), history.partOf(toGates, 3)};
    parts[0] *= candidate;
    parts[1] *= squashed;
    parts[2] *= delayed(firstCell, cells);
    multiply(history.gate(0), 1 - square(candidate), Out{parts[3]});
    throughTime(
        Cell::Lstm, history, toGates,
        history.isPadding.defined() ? broadcastTo(history.isPadding, cells.shape()) : NDArray{},
        toCell, forget);
    return {toGates, toGates};
}

GateGradients throughGru(const History& history, const NDArray& candidateBias) {
    const std::int64_t width = history.weights.shape()[1];
    const NDArray update = history.gate(0);
    const NDArray reset = history.gate(1);
    const NDArray candidate = history.gate(2);
    const NDArray toCandidate = (1 - update) * (1 - square(candidate));
    const NDArray toUpdate = (history.before - candidate) * sigmoidSlope(update);
    const NDArray toReset =
        toCandidate *
        linear(history.before, history.partOf(swapped(history.weights), 2), candidateBias) *
        sigmoidSlope(reset);
    const NDArray toProducts = concatenate({toUpdate, toReset, toCandidate * reset}, -1);
    toCandidate *= throughTime(Cell::Gru, history, toProducts, update);
    return {concatenate({bare::slice(toProducts, 2, 0, 2 * width), toCandidate}, -1), toProducts};
}

GateGradients throughResetFirstGru(const History& history) {
    const std::int64_t width = history.weights.shape()[1];
    const NDArray update = history.gate(0);
    const NDArray reset = history.gate(1);
    const NDArray candidate = history.gate(2);
    const NDArray toGates =
        concatenate({(history.before - candidate) * sigmoidSlope(update),
                     history.before * sigmoidSlope(reset), (1 - update) * (1 - square(candidate))},
                    -1);
    const NDArray& ofHidden = history.ofHidden;
    for (std::int64_t step = update.shape()[0]; step-- > 0;) {
        const NDArray ofGates = at(toGates, step);
        ofHidden += at(history.ofOutputs, step);
        history.partOf(ofGates, 0) *= ofHidden;
        history.partOf(ofGates, 2) *= ofHidden;
        const NDArray ofResetState =
            matmul(history.partOf(ofGates, 2), history.weights[Slice{2 * width}]);
        history.partOf(ofGates, 1) *= ofResetState;
        ofHidden *= at(update, step);
        ofHidden += ofResetState * at(reset, step) + matmul(slice(ofGates, {0, 2 * width}, -1),
                                                            history.weights[Slice{0, 2 * width}]);
    }
    return {toGates, toGates};
}

/// The gradient of R, from those of the products as rows.
NDArray ofStateWeights(Cell cell, const History& history, const NDArray& products) {
    const auto between = [](const NDArray& states, const NDArray& gates) {
        return swapped(matmul(swapped(asRows(states)), gates));
    };
    if (cell != Cell::GruResetFirst) {
        return between(history.before, products);
    }
    return concatenate(
        {between(history.before, slice(products, {0, 2 * history.weights.shape()[1]}, -1)),
         between(history.before * history.gate(1), history.partOf(products, 2))});
}

/// The gates of a step that changes no state: only the forget gate, or the update gate, is open.
NDArray idleGates(Cell cell, const NDArray& gates) {
    const std::int64_t width = gates.shape()[-1] / gateCount(cell);
    const std::int64_t start = cell == Cell::Lstm ? 2 * width : 0;
    const NDArray idle = zeros({gates.shape()[-1]}, gates.dtype(), gates.device());
    idle[Slice{start, start + width}].assign(1);
    return idle;
}

NDArray widened(const NDArray& x) {
    return x.defined() ? astype(x, computeType(x.dtype())) : x;
}

NDArray flippedIf(bool isReverse, const NDArray& steps) {
    return isReverse && steps.defined() ? bare::flipped(steps, 0) : steps;
}

/// `filler` gives what is to stand at the steps past the ends.
template <class Filler>
NDArray filled(const NDArray& steps, const NDArray& isPadding, const Filler& filler) {
    return isPadding.defined() ? where(isPadding, filler(), steps) : steps;
}

/// The gradient of one direction's weights, with zeros for those of the other.
NDArray amongDirections(const NDArray& gradient, std::int64_t direction, std::int64_t directions) {
    NDArray part = bare::expanded(gradient);
    if (directions == 1) {
        return part;
    }
    const NDArray none = zerosLike(part);
    return direction == 0 ? concatenate({part, none}) : concatenate({none, part});
}

/// Its saved arrays are the inputs up to the first cell, the outputs, the gates and the cells. Its
/// gradient has those of the three results, one after another.
class RecurrenceBackward {
public:
    explicit RecurrenceBackward(const Recurrence& recurrence)
        : cell_(recurrence.cell),
          direction_(recurrence.direction),
          isBatchFirst_(recurrence.isBatchFirst) {}

    void operator()(const Backward& backward) const {
        if (Pass::isRecorded()) {
            Pass::of(backward).continueAt(recurrenceFormula(
                {.cell = cell_, .direction = direction_, .isBatchFirst = isBatchFirst_}, backward));
            return;
        }
        const auto saved = [&](std::size_t i) { return widened(backward.saved(i)); };
        const NDArray given = timeFirst(saved(Recurrence::X));
        NDArray isPadding;
        if (const NDArray& lengths = backward.saved(Recurrence::Lengths); lengths.defined()) {
            const NDArray times = arange(given.shape()[0], given.device());
            isPadding = expandDims(expandDims(times, 1) >= lengths, 2);
        }
        const auto padded = [&](const NDArray& steps, const auto& filler) {
            return filled(steps, isPadding, filler);
        };
        const auto zero = [] { return 0; };
        const NDArray x = asContiguous(padded(given, zero));
        const NDArray w = saved(Recurrence::W);
        const NDArray r = saved(Recurrence::R);
        const NDArray bias = saved(Recurrence::Bias);
        const NDArray y = saved(outputs);
        const NDArray g = compactAs("backward", backward.gradient(), y.dtype());
        const std::int64_t directions = r.shape()[0];
        const std::int64_t width = r.shape()[2];
        const Shape state = isBatchFirst_ ? Shape{x.shape()[1], directions, width}
                                          : Shape{directions, x.shape()[1], width};
        const NDArray ofStates = bare::reshaped(g, joined({2}, state), y.size()).dup();
        const auto first = [&](Recurrence::Input input, std::int64_t d) {
            return backward.saved(input).defined()
                       ? at(timeFirst(saved(input)), d)
                       : zeros({x.shape()[1], width}, y.dtype(), y.device());
        };
        for (std::int64_t d = 0; d < directions; ++d) {
            const bool isReverse = d == 1 || direction_ == Recurrence::Direction::Reverse;
            const auto inOrder = [&](const NDArray& steps) { return flippedIf(isReverse, steps); };
            const NDArray firstHidden = first(Recurrence::Hidden, d);
            const History history{
                inOrder(
                    padded(at(saved(gates), d), [&] { return idleGates(cell_, saved(gates)); })),
                at(r, d),
                delayed(firstHidden,
                        inOrder(padded(stepsOf(y, d),
                                       [&]() -> const NDArray& { return firstHidden; }))),
                inOrder(padded(stepsOf(bare::reshaped(g, y.shape()), d), zero)),
                inOrder(isPadding),
                at(timeFirst(at(ofStates, 0)), d),
                at(timeFirst(at(ofStates, 1)), d)};
            GateGradients found;
            if (cell_ == Cell::Lstm) {
                const NDArray firstCell = first(Recurrence::Cells, d);
                found = throughLstm(history, firstCell,
                                    inOrder(padded(at(saved(cells), d),
                                                   [&]() -> const NDArray& { return firstCell; })));
            } else if (cell_ == Cell::Gru) {
                found = throughGru(history, bias.defined() ? bias(d, Slice{-width}) : bias);
            } else {
                found = throughResetFirstGru(history);
            }
            const NDArray terms = asRows(inOrder(found.terms));
            const NDArray products = asRows(found.products);
            const auto give = [&](Recurrence::Input input, const auto& gradient) {
                if (backward.needs(input)) {
                    backward.give(input, amongDirections(gradient(), d, directions));
                }
            };
            give(Recurrence::W, [&] { return swapped(matmul(swapped(asRows(x)), terms)); });
            give(Recurrence::R, [&] { return ofStateWeights(cell_, history, products); });
            give(Recurrence::Bias, [&] {
                const NDArray ofInputs = sum(terms, 0);
                return concatenate({ofInputs, cell_ == Cell::Gru ? sum(products, 0) : ofInputs});
            });
            if (backward.needs(Recurrence::X)) {
                backward.give(Recurrence::X,
                              timeFirst(bare::reshaped(matmul(terms, at(w, d)), x.shape())));
            }
        }
        backward.give(Recurrence::Hidden, at(ofStates, 0));
        backward.give(Recurrence::Cells, at(ofStates, 1));
    }

private:
    static constexpr std::size_t outputs = Recurrence::Cells + 1;
    static constexpr std::size_t gates = outputs + 1;
    static constexpr std::size_t cells = gates + 1;

    NDArray timeFirst(const NDArray& x) const { return isBatchFirst_ ? swapped(x) : x; }

    NDArray stepsOf(const NDArray& all, std::int64_t direction) const {
        return isBatchFirst_ ? swapped(at(all, direction, 2)) : at(all, direction, 1);
    }

    Cell cell_;
    Recurrence::Direction direction_;
    bool isBatchFirst_;
};

}  // namespace

// A node of the tape has one gradient, so the results count as parts of one array.
void Recurrence::record(Application& applied) const {
    const auto in = [&](Input input) { return applied.array(input); };
    if (clip || isCoupled || activations != Recurrence{}.activations || in(Peepholes).defined()) {
        applied.refuseGradient(
            "a recurrence with clip, input_forget, peepholes or other activations");
    }
    const char* const op = applied.op();
    const NDArray y = applied.result(Outputs);
    const std::int64_t stateSize =
        y.shape()[isBatchFirst ? 0 : 2] * in(R).shape()[0] * in(R).shape()[2];
    const std::array<std::int64_t, 3> starts{0, y.size(), y.size() + stateSize};
    const NDArray all = withGradient<Derivatives::All>(
        op, viewOf(allocate(op, {}, y.dtype(), y.device()), {{y.size() + 2 * stateSize}, {0}}),
        {in(X), in(W), in(R), in(Bias), {}, in(Hidden), in(Cells)},
        {in(X), in(W), in(R), in(Bias), in(Lengths), in(Hidden), in(Cells), y,
         applied.result(Gates), applied.result(CellHistory)},
        RecurrenceBackward{*this});
    for (const Result number : {Outputs, LastHidden, LastCells}) {
        if (NDArray& result = applied.result(number); result.defined()) {
            const Layout part{result.shape(), compactStrides(result.shape()), starts[number]};
            result = withGradientOfView(op, std::move(result), all, part);
        }
    }
}

}  // namespace nd::detail
