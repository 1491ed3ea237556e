#include "trace/length_check.hpp"

#include <algorithm>
#include <cmath>

#include "array/access.hpp"
#include "core/format.hpp"
#include "trace/generalize.hpp"

namespace nd::detail {
namespace {

using AxisKind = AxisFinding::Kind;
using InputAxis = std::pair<std::size_t, std::size_t>;

// Work is counted in elements of results, and not in time, so that all machines allow the same
// lengths. The most takes a few seconds.
constexpr double workOfValue = 4000;
constexpr double mostCheckingWork = 8e9;

/// A saved model is often run on larger batches than its example.
constexpr std::int64_t wantedBatch = 64;

/// The open axes that are tied to no earlier one.
std::vector<InputAxis> leadingAxes(const InputFindings& inputs) {
    std::vector<InputAxis> axes;
    for (std::size_t input = 0; input < inputs.size(); ++input) {
        for (std::size_t axis = 0; axis < inputs[input].size(); ++axis) {
            if (const AxisFinding& found = inputs[input][axis];
                found.isOpen() && found.tiedTo == InputAxis{input, axis}) {
                axes.push_back(found.tiedTo);
            }
        }
    }
    return axes;
}

/// Calls `visit(input, axis)` for the axis and for those that are tied to it.
template <class Visit>
void forEachTied(const InputFindings& inputs, InputAxis leader, const Visit& visit) {
    for (std::size_t input = 0; input < inputs.size(); ++input) {
        for (std::size_t axis = 0; axis < inputs[input].size(); ++axis) {
            if (inputs[input][axis].tiedTo == leader) {
                visit(input, axis);
            }
        }
    }
}

std::int64_t countOf(const AxisFinding& found) {
    return found.most.value_or(found.least) - found.least + 1;
}

/// Calls `visit(shapes)` for each combination of lengths. The last axis changes fastest.
template <class Visit>
void forEachCombination(const InputFindings& inputs, const Visit& visit) {
    std::vector<Shape> shapes(inputs.size());
    for (std::size_t input = 0; input < inputs.size(); ++input) {
        for (const AxisFinding& found : inputs[input]) {
            shapes[input].append(found.least);
        }
    }
    const std::vector<InputAxis> axes = leadingAxes(inputs);
    const auto advances = [&](InputAxis leader) {
        const AxisFinding& found = inputs[leader.first][leader.second];
        const std::int64_t length = shapes[leader.first][leader.second];
        forEachTied(inputs, leader, [&](std::size_t input, std::size_t axis) {
            shapes[input][axis] = length < found.most ? length + 1 : found.least;
        });
        return length < found.most;
    };
    do {
        visit(shapes);
    } while (std::find_if(axes.rbegin(), axes.rend(), advances) != axes.rend());
}

double elementsOfResults(const Trace& trace) {
    double elements = 0;
    for (const Trace::Value& value : trace.values) {
        elements += value.constant.defined() ? 0 : static_cast<double>(elementCount(value.shape));
    }
    return elements;
}

/// The power of an axis's length with which the work grows, as its longest probe shows.
double degreeOf(InputAxis axis, std::span<const Trace> traces) {
    const auto lengthIn = [&](const Trace& trace) {
        return static_cast<double>(trace.values[axis.first].shape[axis.second]);
    };
    const Trace& example = traces.front();
    const Trace& longest = *std::ranges::max_element(traces, {}, lengthIn);
    return &longest == &example
               ? 1
               : std::max(1.0, std::log((1 + elementsOfResults(longest)) /
                                        (1 + elementsOfResults(example))) /
                                   std::log(lengthIn(longest) / lengthIn(example)));
}

class Guard {
public:
    explicit Guard(Draft& draft) : draft_(draft) {}

    Value* result() const { return result_; }

    /// The name shows in the errors of other runtimes too.
    void enter(std::string name) { name_ = std::move(name); }

    Value* add(const Primitive& primitive, std::vector<Value*> inputs, DType dtype) {
        return draft_.addNode({"lengths", name_}, primitive, std::move(inputs), {dtype}).output();
    }

    Value* map(MapOp op, std::vector<Value*> inputs, DType dtype = DType::Int64) {
        return add(prim::Map{op, DType::Int64, dtype}, std::move(inputs), dtype);
    }

    Value* number(std::int64_t value) { return addNumbers(draft_, Shape{value}); }

    void require(Value* condition, const char* message) {
        result_ = add(prim::Require{message}, {result_ != nullptr ? result_ : condition, condition},
                      DType::Bool);
    }

    void requireOrder(Value* a, Value* b, const char* message) {
        require(map(MapOp::LessEqual, {a, b}, DType::Bool), message);
    }

private:
    Draft& draft_;
    std::string name_;
    Value* result_ = nullptr;
};

const char* messageBelow(const AxisFinding& found) {
    return found.kind == AxisKind::Unchecked
               ? "a check of the layers at other lengths than the example's would take too long. "
                 "If none branches on a length, set trustLengths"
           : found.least == 1 ? "the layers were not prepared for an empty axis"
                              : "at a shorter length the layers throw, or take other steps";
}

}  // namespace

// First axes are served first, and last ones, which mostly hold features, are the first to be
// fixed.
void boundLengths(InputFindings& inputs, std::span<const Trace> traces, bool longer) {
    const Trace& example = traces.front();
    double growingWork = elementsOfResults(example);
    double fixedWork = 0;
    for (const Trace::Value& value : example.values) {
        fixedWork += workOfValue +
                     (value.constant.defined() ? static_cast<double>(value.constant.size()) : 0);
    }
    std::vector<InputAxis> axes = leadingAxes(inputs);
    std::ranges::stable_sort(axes, {}, &InputAxis::second);
    double combinations = 1;
    for (const auto& leader : axes) {
        const std::int64_t length = example.values[leader.first].shape[leader.second];
        const std::int64_t least =
            std::max<std::int64_t>(inputs[leader.first][leader.second].least, 1);
        const auto growth = [&](std::int64_t most) {
            return std::pow(static_cast<double>(most) / static_cast<double>(length),
                            degreeOf(leader, traces));
        };
        const auto isAffordable = [&](std::int64_t most) {
            return combinations * static_cast<double>(most - least + 1) *
                       (fixedWork + growingWork * growth(most)) <=
                   mostCheckingWork;
        };
        std::int64_t most = longer && leader.second == 0 ? std::max(length, wantedBatch) : length;
        while (most > length && !isAffordable(most)) {
            most = std::max(length, most / 2);
        }
        const AxisFinding found = isAffordable(most)
                                      ? AxisFinding{AxisKind::Bounded, least, most, leader}
                                      : AxisFinding{AxisKind::Unchecked, length, length, leader};
        combinations *= static_cast<double>(countOf(found));
        growingWork *= growth(most);
        forEachTied(inputs, leader,
                    [&](std::size_t input, std::size_t axis) { inputs[input][axis] = found; });
    }
}

NDArray checkLengths(InputFindings& inputs,
                     const std::function<bool(std::span<const Shape>)>& passes) {
    const InputFindings tried = inputs;
    const auto forEachAxis = [&](const auto& visit) {
        for (std::size_t input = 0; input < inputs.size(); ++input) {
            for (std::size_t axis = 0; axis < inputs[input].size(); ++axis) {
                visit(inputs[input][axis], input, axis);
            }
        }
    };
    forEachAxis(
        [](AxisFinding& found, auto...) { found.least = found.most.value_or(found.least); });
    std::vector<bool> answers;
    forEachCombination(tried, [&](std::span<const Shape> shapes) {
        answers.push_back(passes(shapes));
        forEachAxis([&](AxisFinding& found, std::size_t input, std::size_t axis) {
            found.least = answers.back() ? std::min(found.least, shapes[input][axis]) : found.least;
        });
    });
    std::vector<bool> kept;
    auto answer = answers.begin();
    forEachCombination(tried, [&](std::span<const Shape> shapes) {
        bool isInside = true;
        forEachAxis([&](const AxisFinding& found, std::size_t input, std::size_t axis) {
            isInside = isInside && shapes[input][axis] >= found.least;
        });
        if (isInside) {
            kept.push_back(*answer);
        }
        ++answer;
    });
    if (std::ranges::count(kept, false) == 0) {
        return {};
    }
    forEachAxis([](AxisFinding& found, auto...) {
        found.kind = found.isOpen() ? AxisKind::Patchy : found.kind;
    });
    const NDArray table = allocateOnHeap("trace", {kept.size()}, DType::Bool, Device::cpu());
    std::ranges::copy(kept, reinterpret_cast<bool*>(hostData("trace", table, Access::Overwrite)));
    return table;
}

// A run in real time refuses by itself what is longer than the examples.
Value* guardLengths(Draft& draft, const InputFindings& inputs, const NDArray& passed, bool longer) {
    Guard guard{draft};
    Value* position = guard.number(0);
    for (std::size_t input = 0; input < inputs.size(); ++input) {
        std::int64_t axis = -1;
        for (const AxisFinding& found : inputs[input]) {
            ++axis;
            if (!found.isOpen() && (longer || found.kind != AxisKind::Unchecked)) {
                continue;  // the input's spec fixes it
            }
            const std::string name = fmt::format("{}.shape[{}]", draft.input(input)->name, axis);
            guard.enter(fmt::format("{} >= {}", name, found.least));
            Value* const length =
                guard.add(prim::ShapeOf{axis, axis + 1}, {draft.input(input)}, DType::Int64);
            if (found.least > 0) {
                guard.requireOrder(guard.number(found.least), length, messageBelow(found));
            }
            if (longer && found.most) {
                guard.enter(fmt::format("{} <= {}", name, *found.most));
                guard.requireOrder(length, guard.number(*found.most),
                                   "the layers were not checked at this length");
            }
            if (passed.defined() && found.tiedTo == InputAxis{input, axis}) {
                Value* const offset = guard.map(
                    MapOp::Clip, {guard.map(MapOp::Subtract, {length, guard.number(found.least)}),
                                  guard.number(0), guard.number(countOf(found) - 1)});
                position = guard.map(
                    MapOp::Add,
                    {guard.map(MapOp::Multiply, {position, guard.number(countOf(found))}), offset});
            }
        }
    }
    if (passed.defined()) {
        guard.enter("checked lengths");
        guard.require(
            guard.add(prim::Take{}, {draft.addConstant(passed), position}, DType::Bool),
            "at these lengths the layers throw, or take other steps than for the examples");
    }
    return guard.result();
}

}  // namespace nd::detail
