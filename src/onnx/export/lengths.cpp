#include "onnx/export/lengths.hpp"

#include <algorithm>
#include <bit>

#include <nd/creation.hpp>
#include <nd/error.hpp>

#include "program/runners/interpreter.hpp"

namespace nd::detail::exporter {
namespace {

using Dimensions = std::vector<DimensionSpec>;

/// The axes of inputs that share an open length.
struct OpenLength {
    std::string name;
    std::vector<std::pair<std::size_t, std::size_t>> places{};
};

std::vector<OpenLength> openLengths(std::span<const InputSpec> inputs) {
    std::vector<OpenLength> lengths;
    for (std::size_t input = 0; input < inputs.size(); ++input) {
        std::size_t axis = 0;
        for (const auto& [length, name] : inputs[input].dimensions.value_or(Dimensions{})) {
            if (!length) {
                const auto same = std::ranges::find(lengths, name, &OpenLength::name);
                (name.empty() || same == lengths.end() ? lengths.emplace_back(OpenLength{name})
                                                       : *same)
                    .places.emplace_back(input, axis);
            }
            ++axis;
        }
    }
    return lengths;
}

AxisSet changedAxes(const Shape& before, const Shape& after) {
    AxisSet axes = 0;
    for (std::size_t axis = 0; axis < before.size(); ++axis) {
        axes |= after.size() != before.size() || before[axis] != after[axis] ? 1U << axis : 0;
    }
    return axes;
}

/// Whether a bound or a stride has hidden a change of length that another change would show.
bool hidesChange(const Step& step, std::span<const Shape> before, std::span<const Shape> after) {
    const Primitive& primitive = step.primitive;
    const auto* const slice = primitive.as<prim::Slice>();
    if (slice == nullptr && primitive.as<prim::Diagonal>() == nullptr &&
        primitive.as<prim::Convolution>() == nullptr && primitive.as<prim::Pool>() == nullptr &&
        primitive.as<prim::PackedProduct>() == nullptr) {
        return false;
    }
    const auto changed = [&](ValueId id) {
        return id == absent ? 0 : changedAxes(before[id], after[id]);
    };
    const AxisSet dropped = slice != nullptr ? slice->dropped : 0;
    return std::popcount(changed(step.inputs[0]) & ~dropped) >
           std::popcount(changed(step.outputs[0]));
}

/// The shapes of all values with one length grown. It is empty if they tell nothing.
std::vector<Shape> shapesWith(const OpenLength& open, const Program& program, Device device,
                              std::span<const Shape> before) try {
    std::vector<Shape> after{before.begin(), before.end()};
    for (const auto& [input, axis] : open.places) {
        after[input][axis] = std::max<std::int64_t>(2 * before[input][axis], 2);
    }
    std::vector<NDArray> inputs;
    inputs.reserve(program.inputs.size());
    for (const InputSpec& input : program.inputs) {
        inputs.push_back(zeros(after[inputs.size()], input.dtype, device));
    }
    std::vector<NDArray> outputs(program.outputs.size());
    interpret(program, device, inputs, outputs,
              [&](ValueId id, const NDArray& array) { after[id] = array.shape(); });
    const auto hides = [&](const Step& step) { return hidesChange(step, before, after); };
    return std::ranges::any_of(program.steps, hides) ? std::vector<Shape>{} : after;
} catch (const Error&) {
    return {};
}

const char* causeOf(AxisFinding::Kind kind) {
    switch (kind) {
        case AxisFinding::Kind::Open:
        case AxisFinding::Kind::Bounded:
            return "the layers were checked up to this length. To lift the bound, set trustLengths";
        case AxisFinding::Kind::Patchy:
            return "the layers were checked up to this length, and the model refuses those lengths "
                   "at which they throw or take other steps";
        case AxisFinding::Kind::Unchecked:
            return "a check of the layers at other lengths would take too long. To open the axis, "
                   "set trustLengths";
        case AxisFinding::Kind::Differing:
            return "no one program fits the layers at other lengths";
        case AxisFinding::Kind::Constrained:
            break;
    }
    return "the layers take no other length";
}

}  // namespace

std::vector<InputSpec> inputSpecs(const Program& program, std::span<const Shape> shapes) {
    std::vector<InputSpec> specs = program.inputs;
    for (std::size_t i = 0; i < specs.size(); ++i) {
        specs[i].dimensions = specs[i].dimensions.value_or(Dimensions(shapes[i].size()));
    }
    return specs;
}

std::vector<InputSpec> outputSpecs(Program program, Device device, std::span<const Shape> shapes) {
    for (Step& step : program.steps) {  // so that a bound on a length does not stop the runs
        if (step.primitive.as<prim::Require>() != nullptr) {
            step.primitive = prim::Cast{program.values[step.inputs[0]].dtype};
            step.inputs.resize(1);
        }
    }
    const std::vector<OpenLength> open = openLengths(inputSpecs(program, shapes));
    std::vector<std::vector<Shape>> probes;
    bool isSure = program.unbounded.empty();
    for (std::size_t i = 0; isSure && i < open.size(); ++i) {
        isSure = !probes.emplace_back(shapesWith(open[i], program, device, shapes)).empty();
    }
    const auto specOf = [&](ValueId id, std::size_t axis) {
        DimensionSpec spec{shapes[id][axis]};
        for (std::size_t i = 0; i < open.size(); ++i) {
            if (contains(changedAxes(shapes[id], probes[i][id]), axis)) {
                const auto [input, place] = open[i].places[0];
                const bool follows = place == 0 && spec.length == shapes[input][0] &&
                                     probes[i][id].size() > axis &&
                                     probes[i][id][axis] == probes[i][input][0];
                spec = {.name = follows ? open[i].name : ""};
            }
        }
        return spec;
    };
    std::vector<InputSpec> specs;
    for (const ValueId id : program.outputs) {
        Dimensions dimensions(shapes[id].size());
        for (std::size_t axis = 0; isSure && axis < dimensions.size(); ++axis) {
            dimensions[axis] = specOf(id, axis);
        }
        specs.push_back({program.outputNames[specs.size()], program.values[id].dtype, dimensions});
    }
    return specs;
}

std::vector<onnx::AxisLimit> limitsOf(const Program& program, const InputFindings& findings) {
    std::vector<onnx::AxisLimit> limits;
    for (std::size_t input = 0; input < program.inputs.size(); ++input) {
        const auto& [name, dtype, given] = program.inputs[input];
        const Dimensions dimensions = given.value_or(Dimensions{});
        for (std::size_t axis = 0; axis < dimensions.size(); ++axis) {
            if (!findings.empty()) {
                if (const AxisFinding& found = findings[input][axis]; found.most) {
                    limits.push_back({name, axis, found.least, *found.most, causeOf(found.kind)});
                }
            } else if (const auto length = dimensions[axis].length) {
                limits.push_back({name, axis, *length, *length, "the loaded model fixes it"});
            }
        }
    }
    return limits;
}

}  // namespace nd::detail::exporter
