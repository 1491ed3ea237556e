#include <algorithm>

#include "onnx/import/expression.hpp"
#include "onnx/import/operators.hpp"

namespace nd::detail::recurrent_operators {
namespace {

using prim::Recurrence;

/// Those of each direction. A function takes its numbers from the two lists in turn.
std::array<Recurrence::Activations, 2> activationsOf(const OnnxNode& node, std::size_t directions) {
    struct Row {
        std::string_view name;
        Pointwise function;
        int numbers = 0;
    };
    constexpr std::array rows{
        Row{"relu", {MapOp::Relu}},
        Row{"tanh", {MapOp::Tanh}},
        Row{"sigmoid", {MapOp::Sigmoid}},
        Row{"softsign", {MapOp::Softsign}},
        Row{"softplus", {MapOp::Softplus}},
        Row{"leakyrelu", {MapOp::LeakyRelu, 0.01f}, 1},
        Row{"thresholdedrelu", {MapOp::Threshold, 1, 0}, 1},
        Row{"elu", {MapOp::Elu, 1}, 1},
        Row{"affine", {MapOp::MultiplyAdd, 1, 0}, 2},
        Row{"scaledtanh", {MapOp::ScaledTanh, 1, 1}, 2},
        Row{"hardsigmoid", {MapOp::HardSigmoid, 0.2f, 0.5f}, 2},
    };
    std::array result{RecurrentCall{}.activations, RecurrentCall{}.activations};
    const auto* const names = node.find<std::vector<std::string>>("activations");
    const std::size_t each = node.is("LSTM") ? 3 : node.is("GRU") ? 2 : 1;
    if (names != nullptr && names->size() != each * directions &&
        (each != 1 || names->size() != 2)) {
        fail<Unsupported>("{} activations", names->size());
    }
    const auto reader = [&](const char* attribute) {
        return [list = node.find<std::vector<float>>(attribute),
                next = std::size_t{0}](float otherwise) mutable {
            return list != nullptr && next < list->size() ? (*list)[next++] : otherwise;
        };
    };
    auto nextAlpha = reader("activation_alpha");
    auto nextBeta = reader("activation_beta");
    for (std::size_t i = 0; names != nullptr && i < names->size(); ++i) {
        const auto* const row = std::ranges::find_if(rows, [&](const Row& candidate) {
            return std::ranges::equal(candidate.name, (*names)[i],
                                      [](char a, char b) { return a == (b | ' '); });
        });
        if (row == rows.end()) {
            fail<Unsupported>("the activation \"{}\"", (*names)[i]);
        }
        const auto [op, alpha, beta] = row->function;
        result[i / each][node.is("RNN") ? 1 : i % each] = {
            op, row->numbers >= 1 ? nextAlpha(alpha) : alpha,
            row->numbers >= 2 ? nextBeta(beta) : beta};
    }
    return result;
}

/// A plain RNN is an LSTM whose input and output gates are always 1, and whose forget gate is 0.
/// The candidate is then the state.
void embedInLstm(const OnnxNode& node, Recurrence& recurrence, std::vector<Value*>& inputs) {
    recurrence.cell = Cell::Lstm;
    recurrence.isCoupled = true;
    for (Recurrence::Activations& each : recurrence.activations) {
        each = {{{MapOp::MultiplyAdd, 0, 1}, each[1], {MapOp::MultiplyAdd, 1, 0}}};
    }
    const auto asCandidate = [](const Expression& x, std::int64_t axis) {
        return x.padded(axis, 3 * x.length(axis), 0);
    };
    for (const Recurrence::Input weights : {Recurrence::W, Recurrence::R}) {
        inputs[weights] = asCandidate({node, inputs[weights]}, 1);
    }
    if (const Expression biases = input(node, Recurrence::Bias); biases != nullptr) {
        inputs[Recurrence::Bias] = asCandidate(biases.reshaped({biases.length(0), 2, -1}), 2)
                                       .reshaped({biases.length(0), -1});
    }
}

Value* recurrent(OnnxNode& node) {
    const Cell gru = node.flag("linear_before_reset") ? Cell::Gru : Cell::GruResetFirst;
    const auto direction = static_cast<Recurrence::Direction>(
        node.choice("direction", {"forward", "reverse", "bidirectional"}));
    const auto* const clip = node.find<float>("clip");
    const auto* const width = node.find<std::int64_t>("hidden_size");
    Recurrence recurrence{
        .cell = node.is("LSTM") ? Cell::Lstm : gru,
        .direction = direction,
        .isBatchFirst = node.flag("layout"),
        .activations = activationsOf(node, direction == Recurrence::Direction::Both ? 2 : 1),
        .clip = clip != nullptr ? std::optional{*clip} : std::nullopt,
        .isCoupled = node.flag("input_forget"),
        .width = width != nullptr ? std::optional{*width} : std::nullopt};
    std::vector<Value*> inputs{node.in(0, Kinds::Floats)};
    while (inputs.size() < node.inputCount()) {
        inputs.push_back(inputs.size() == Recurrence::Lengths
                             ? node.in(inputs.size(), Kinds::Integers)
                             : node.like(inputs.size()));
    }
    if (node.is("RNN")) {
        embedInLstm(node, recurrence, inputs);
    }
    node.outputs() = node.addWithResults(
        recurrence, inputs, std::vector<DType>(node.is("GRU") ? 2 : 3, inputs[0]->dtype));
    return node.outputs()[0];
}

constexpr auto operators = std::to_array<Operator>({
    {"LSTM",
     recurrent,
     {3, 8},
     "activation_alpha activation_beta activations clip direction hidden_size input_forget layout",
     {0, 3},
     7},
    {"GRU",
     recurrent,
     {3, 6},
     "activation_alpha activation_beta activations clip direction hidden_size layout "
     "linear_before_reset",
     {0, 2},
     7},
    {"RNN",
     recurrent,
     {3, 6},
     "activation_alpha activation_beta activations clip direction hidden_size layout",
     {0, 2},
     7},
});

}  // namespace

std::span<const Operator> table() {
    return operators;
}

}  // namespace nd::detail::recurrent_operators
