#include "trace/step_list.hpp"

#include <algorithm>

#include "array/value_table.hpp"
#include "core/assigned.hpp"

namespace nd::detail {

Input StepList::Value::asInput() const noexcept {
    Input input = kind == Kind::Numbers ? Input{numbers.data(), dtype} : Input{array};
    input.count = count;
    return input;
}

NDArray StepList::Value::asArray() const {
    if (kind != Kind::Numbers) {
        return array;
    }
    constexpr const char* op = "feedForward";
    NDArray copy = allocate(op, count ? Shape{*count} : Shape{}, dtype, Device::cpu());
    std::copy_n(numbers.data(), byteCount(copy), writeData(op, copy));
    return copy;
}

void StepList::clear() noexcept {
    values.clear();
    steps.clear();
    ids.clear();
    outputs.clear();
}

bool StepList::hasStepsOf(const StepList& other) const {
    const auto areAlike = [](const Value& a, const Value& b) {
        if (a.kind == Value::Kind::Parameter || b.kind == Value::Kind::Parameter) {
            return a.kind == b.kind &&
                   ArrayAccess::buffer(a.array).get() == ArrayAccess::buffer(b.array).get() &&
                   byteOffset(a.array) == byteOffset(b.array) && a.array.shape() == b.array.shape();
        }
        return a.dtype == b.dtype;
    };
    return ids == other.ids && outputs == other.outputs &&
           std::ranges::equal(values, other.values, areAlike) &&
           std::ranges::equal(steps, other.steps, [](const Step& a, const Step& b) {
               return a.inputCount == b.inputCount && a.resultCount == b.resultCount &&
                      a.primitive == b.primitive;
           });
}

bool StepList::isNeeded(const Step& step) const {
    return std::ranges::any_of(resultsOf(step),
                               [&](ValueId id) { return id != absent && values[id].lastUse; });
}

void StepList::runStep(std::size_t number, std::span<NDArray> results) const {
    const Step& step = steps[number];
    const std::span<const ValueId> given = inputsOf(step);
    if (values[given[0]].kind == Value::Kind::Numbers) {
        results[given[0]] = values[given[0]].asArray();  // for the device, or to be a view of
    }
    RecycledTable<Input> inputs{given.size()};
    std::ranges::transform(given, inputs.values().begin(), [&](ValueId id) {
        return id == absent            ? Input{}
               : results[id].defined() ? Input{results[id]}
                                       : values[id].asInput();
    });
    ValueTable made{step.resultCount};
    Invocation invocation{step.op, inputs.values(), made.values()};
    for (std::size_t i = 0; i < std::min<std::size_t>(step.resultCount, 32); ++i) {
        invocation.unwanted |= resultsOf(step)[i] == absent ? 1U << i : 0;
    }
    const Assigned asRecorded{activePrecision, Precision::Float32};
    applyAny(step.primitive, invocation);
    for (std::size_t i = 0; i < step.resultCount; ++i) {
        if (const ValueId id = resultsOf(step)[i]; id != absent && values[id].lastUse) {
            results[id] = std::move(made.values()[i]);
        }
    }
    for (const ValueId id : given) {
        if (id != absent && values[id].lastUse == number) {
            results[id] = {};
        }
    }
}

void StepList::run(std::span<NDArray> results) {
    for (std::size_t number = steps.size(); number-- > 0;) {
        for (const ValueId id :
             isNeeded(steps[number]) ? inputsOf(steps[number]) : std::span<const ValueId>{}) {
            if (id != absent) {
                values[id].lastUse = std::max(values[id].lastUse.value_or(0), number);
            }
        }
    }
    for (std::size_t number = 0; number < steps.size(); ++number) {
        if (isNeeded(steps[number])) {
            runStep(number, results);
        }
    }
}

void StepList::write(Draft& draft, const std::vector<bool>& varies) const {
    std::vector<detail::Value*> known(values.size());
    for (std::size_t id = 0; id < values.size(); ++id) {
        if (values[id].kind != Value::Kind::Result) {
            known[id] = varies[id] ? draft.addInput({"", values[id].dtype})
                                   : draft.addConstant(values[id].asArray());
        }
    }
    for (const Step& step : steps) {
        std::vector<detail::Value*> inputs;
        for (const ValueId id : inputsOf(step)) {
            inputs.push_back(id == absent ? nullptr : known[id]);
        }
        std::vector<DType> dtypes;
        for (const ValueId id : resultsOf(step)) {
            dtypes.push_back(id == absent ? DType::Bool : values[id].dtype);
        }
        const Node& node = draft.addNode({step.op, std::string{step.layer}}, step.primitive,
                                         std::move(inputs), dtypes);
        for (std::size_t i = 0; i < step.resultCount; ++i) {
            if (const ValueId id = resultsOf(step)[i]; id != absent) {
                known[id] = node.outputs[i];
            }
        }
    }
    for (const ValueId id : outputs) {
        draft.addOutput({}, known[id]);
    }
}

}  // namespace nd::detail
