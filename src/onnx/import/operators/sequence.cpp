// Sequences and optionals. `Form` says how they are kept.

#include <algorithm>

#include <nd/assembly.hpp>
#include <nd/creation.hpp>
#include <nd/reduction.hpp>
#include <nd/views.hpp>

#include "onnx/import/operators.hpp"

namespace nd::detail::sequence_operators {
namespace {

using Arrays = std::vector<NDArray>;

/// The parts of a sequence. A row of the table has a tensor's size, its rank, and then its lengths.
struct Sequence {
    static constexpr std::int64_t rowLength = maxRank + 2;

    /// From the inputs from `first` on.
    static Sequence in(const RoutineCall& call, std::size_t first = 0) {
        return {call.inputs[first], call.inputs[first + 1]};
    }

    static Sequence of(ArrayList tensors, DType dtype, Device device) {
        Arrays vectors{zeros({0}, dtype, device)};
        std::vector<std::int64_t> rows;
        for (const NDArray& x : tensors) {
            vectors.push_back(ravel(x));
            rows.insert(rows.end(), {x.size(), std::ssize(x.shape())});
            rows.insert(rows.end(), x.shape().begin(), x.shape().end());
            rows.resize(rows.size() + maxRank - x.ndim());
        }
        return {concatenate(vectors), array(rows, {tensors.size(), rowLength}, device)};
    }

    std::int64_t size() const { return table.shape()[0]; }

    /// Where the elements of the tensor at this position start.
    std::int64_t startOf(std::int64_t position) const {
        return sum(slice(table[Slice{0, position}], {0, 1}, 1)).item<std::int64_t>();
    }

    NDArray at(std::int64_t position, std::int64_t start) const {
        const std::vector<std::int64_t> row = table[position].toVector<std::int64_t>();
        return reshape(elements[Slice{start, start + row[0]}],
                       std::vector(row.begin() + 2, row.begin() + 2 + row[1]));
    }

    Arrays tensors() const {
        Arrays all;
        for (std::int64_t start = 0; std::ssize(all) < size(); start += all.back().size()) {
            all.push_back(at(std::ssize(all), start));
        }
        return all;
    }

    /// With these in place of the tensors from `first` up to `stop`.
    Sequence spliced(std::int64_t first, std::int64_t stop, ArrayList others) const {
        const Sequence middle = of(others, elements.dtype(), elements.device());
        return {concatenate({elements[Slice{0, startOf(first)}], middle.elements,
                             elements[Slice{startOf(stop), elements.size()}]}),
                concatenate({table[Slice{0, first}], middle.table, table[Slice{stop, size()}]})};
    }

    void deliver(std::span<NDArray> results) const {
        results[0] = elements;
        results[1] = table;
    }

    NDArray elements;
    NDArray table;
};

Value* addSequence(const OnnxNode& node, const std::vector<Value*>& inputs, Form form,
                   std::function<Arrays(const RoutineCall&)> make) {
    const auto run = [form, tensors = std::move(make)](const RoutineCall& call) {
        Sequence::of(tensors(call), form.dtype, call.device).deliver(call.results);
    };
    return node.addRoutine(Routine{run}, inputs, std::vector{form})[0];
}

Value* sequenceIn(const OnnxNode& node) {
    if (node.formOf(node.any(0)).kind != Form::Kind::Sequence) {
        fail("input 0 must be a sequence");
    }
    return node.any(0);
}

/// The last input, or by default the highest position. It may count from the end.
std::int64_t positionIn(const RoutineCall& call, bool mayBeTheEnd) {
    const std::int64_t count = Sequence::in(call).size();
    const std::int64_t highest = mayBeTheEnd ? count : count - 1;
    const NDArray& given = call.inputs.back();
    const std::int64_t position = given.defined() ? given.item<std::int64_t>() : highest;
    if (position < -count || position > highest) {
        fail("position {} is out of range for a sequence of {}", position, count);
    }
    return position < 0 ? position + count : position;
}

Arrays allInputs(const RoutineCall& call) {
    return {call.inputs.begin(), call.inputs.end()};
}

Value* emptySequence(OnnxNode& node) {
    return addSequence(node, {}, {node.dtype("dtype", DType::Float32), Form::Kind::Sequence},
                       allInputs);
}

Value* construct(OnnxNode& node) {
    std::vector<Value*> inputs;
    while (inputs.size() < node.inputCount()) {
        inputs.push_back(node.like(inputs.size()));
    }
    return addSequence(node, inputs, {inputs[0]->dtype, Form::Kind::Sequence}, allInputs);
}

Value* insert(OnnxNode& node) {
    Value* const sequence = sequenceIn(node);
    if (node.in(1)->dtype != sequence->dtype) {
        fail("the sequence has {}, but the tensor is {}", sequence->dtype, node.in(1)->dtype);
    }
    const auto run = [](const RoutineCall& call) {
        const std::int64_t position = positionIn(call, true);
        Sequence::in(call).spliced(position, position, {call.inputs[2]}).deliver(call.results);
    };
    return node.addRoutine(Routine{run}, {sequence, node.in(1), node.in(2, Kinds::Integers)},
                           std::vector{node.formOf(sequence)})[0];
}

Value* eraseOne(OnnxNode& node) {
    Value* const sequence = sequenceIn(node);
    const auto run = [](const RoutineCall& call) {
        const std::int64_t position = positionIn(call, false);
        Sequence::in(call).spliced(position, position + 1, {}).deliver(call.results);
    };
    return node.addRoutine(Routine{run}, {sequence, node.in(1, Kinds::Integers)},
                           std::vector{node.formOf(sequence)})[0];
}

NDArray tensorAt(const RoutineCall& call) {
    const Sequence sequence = Sequence::in(call);
    const std::int64_t position = positionIn(call, false);
    return sequence.at(position, sequence.startOf(position));
}

Value* at(OnnxNode& node) {
    return node.addRoutine(tensorAt, {sequenceIn(node), node.in(1, Kinds::Integers)},
                           node.any(0)->dtype);
}

Value* countOf(const OnnxNode& node, Value* sequence) {
    return node.addRoutine(
        [](const RoutineCall& call) { return full({}, call.inputs[1].shape()[0], call.device); },
        {sequence}, DType::Int64);
}

Value* length(OnnxNode& node) {
    return countOf(node, sequenceIn(node));
}

Value* concatenation(OnnxNode& node) {
    const auto compute = [axis = node.integer("axis"),
                          stacks = node.flag("new_axis")](const RoutineCall& call) {
        return stacks ? stack(Sequence::in(call).tensors(), axis)
                      : concatenate(Sequence::in(call).tensors(), axis);
    };
    return node.addRoutine(compute, {sequenceIn(node)}, node.any(0)->dtype);
}

/// The lengths of the parts of an axis. One number repeats until it covers the axis.
std::vector<std::int64_t> partLengths(const NDArray& given, std::int64_t total) {
    std::vector<std::int64_t> lengths;
    if (given.defined() && given.ndim() > 0) {
        lengths = given.toVector<std::int64_t>();
    } else if (const std::int64_t each = given.defined() ? given.item<std::int64_t>() : 1;
               each > 0) {
        for (std::int64_t left = total; left > 0; left -= each) {
            lengths.push_back(std::min(each, left));
        }
    }
    for (const std::int64_t each : lengths) {
        total = each >= 0 && each <= total ? total - each : -1;
    }
    if (total != 0) {
        fail("the lengths of the parts do not add up to that of the axis");
    }
    return lengths;
}

Value* splitting(OnnxNode& node) {
    const bool drops = node.in(1) == nullptr && !node.flag("keepdims", true);
    return addSequence(
        node, {node.in(0), node.in(1, Kinds::Integers)}, {node.in(0)->dtype, Form::Kind::Sequence},
        [axis = node.integer("axis", 0), drops](const RoutineCall& call) {
            const NDArray& x = call.inputs[0];
            Arrays parts;
            std::int64_t start = 0;
            for (const std::int64_t each : partLengths(call.inputs[1], x.shape()[axis])) {
                const NDArray part = slice(x, {start, start + each}, axis);
                parts.push_back(drops ? squeeze(part, axis) : part);
                start += each;
            }
            return parts;
        });
}

/// Runs the body on the tensors at each position of the sequences, and on the other inputs whole.
void mapSequences(const RoutineCall& call, const std::vector<bool>& areSequences,
                  const std::vector<Form>& results) {
    std::vector<Arrays> sources;
    std::size_t part = 0;
    for (const bool isSequence : areSequences) {
        sources.push_back(isSequence ? Sequence::in(call, part).tensors()
                                     : Arrays(sources[0].size(), call.inputs[part]));
        part += isSequence ? 2 : 1;
        if (sources.back().size() != sources[0].size()) {
            fail("its sequences have the lengths {} and {}", sources[0].size(),
                 sources.back().size());
        }
    }
    std::vector<Arrays> made(results.size());
    Arrays inputs(sources.size());
    Arrays outputs(results.size());
    for (std::size_t i = 0; i < sources[0].size(); ++i) {
        std::ranges::transform(sources, inputs.begin(),
                               [&](const Arrays& source) { return source[i]; });
        call.runBody(0, inputs, outputs);
        for (std::size_t k = 0; k < made.size(); ++k) {
            made[k].push_back(outputs[k]);
        }
    }
    for (std::size_t k = 0; k < made.size(); ++k) {
        Sequence::of(made[k], results[k].dtype, call.device).deliver(call.results.subspan(2 * k));
    }
}

Value* mapping(OnnxNode& node) {
    std::vector<Value*> inputs;
    std::vector<Form> forms;
    std::vector<bool> areSequences;
    while (inputs.size() < node.inputCount()) {
        const Form form = node.formOf(inputs.emplace_back(node.any(inputs.size())));
        forms.push_back({form.dtype});
        areSequences.push_back(form.kind != Form::Kind::Tensor);
    }
    const Body body = node.body("body", forms);
    sequenceIn(node);
    std::vector<Form> results = body.outputs;
    if (results.size() != node.outputs().size() ||
        std::ranges::any_of(results, [](Form form) { return form.kind != Form::Kind::Tensor; })) {
        fail("its graph must give a tensor for each output");
    }
    std::ranges::for_each(results, [](Form& form) { form.kind = Form::Kind::Sequence; });
    const auto run = [areSequences, results](const RoutineCall& call) {
        mapSequences(call, areSequences, results);
    };
    node.outputs() = node.addRoutine({run, {body.program}}, inputs, results);
    return node.outputs()[0];
}

Value* makeOptional(OnnxNode& node) {
    if (node.any(0) == nullptr) {
        return addSequence(node, {}, {node.dtype("type"), Form::Kind::Optional}, allInputs);
    }
    if (node.formOf(node.any(0)).kind != Form::Kind::Tensor) {
        fail<Unsupported>("an input that is no tensor");
    }
    return addSequence(node, {node.in(0)}, {node.in(0)->dtype, Form::Kind::Optional}, allInputs);
}

bool isOptional(const OnnxNode& node) {
    return node.any(0) != nullptr && node.formOf(node.any(0)).kind == Form::Kind::Optional;
}

Value* hasElement(OnnxNode& node) {
    return isOptional(node) ? node.cast(countOf(node, node.any(0)), DType::Bool)
                            : node.scalar(node.any(0) != nullptr, DType::Bool);
}

Value* element(OnnxNode& node) {
    return isOptional(node)
               ? node.addRoutine(tensorAt, {node.any(0), node.scalar(0)}, node.any(0)->dtype)
               : node.any(0);
}

constexpr Operator::Range several{1, Operator::many};

constexpr auto operators = std::to_array<Operator>({
    {"SequenceEmpty", emptySequence, {0, 0}, "dtype"},
    {"SequenceConstruct", construct, several},
    {"SequenceInsert", insert, {2, 3}},
    {"SequenceErase", eraseOne, {1, 2}},
    {"SequenceAt", at, {2, 2}},
    {"SequenceLength", length},
    {"ConcatFromSequence", concatenation, {}, "axis new_axis"},
    {"SplitToSequence", splitting, {1, 2}, "axis keepdims"},
    {"SequenceMap", mapping, several, "body", several},
    {"Optional", makeOptional, {0, 1}, "type"},
    {"OptionalHasElement", hasElement, {0, 1}},
    {"OptionalGetElement", element},
});

}  // namespace

std::span<const Operator> table() {
    return operators;
}

}  // namespace nd::detail::sequence_operators
