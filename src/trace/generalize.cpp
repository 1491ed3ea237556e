#include "trace/generalize.hpp"

#include <algorithm>
#include <cmath>

#include "array/copy.hpp"
#include "trace/formula.hpp"
#include "trace/snapshots.hpp"

namespace nd::detail {
namespace {

constexpr const char* op = "lengths";
constexpr DType integers = DType::Int64;

/// A constant that holds lengths has at most two for each axis, as that of `pad` does.
constexpr std::int64_t mostNumbers = 2 * maxRank;

NDArray elementOf(const NDArray& compact, std::int64_t position) {
    return viewOf(compact, {{1}, {1}, position});
}

bool varies(const Series& series) {
    return std::ranges::adjacent_find(series, std::not_equal_to{}) != series.end();
}

bool isCornerOf(const NDArray& whole, const NDArray& x) {
    return std::ranges::equal(x.shape(), whole.shape(), std::less_equal{}) &&
           areIdentical(x, snapshotOf(viewOf(whole, {x.shape(), whole.strides()})));
}

/// Empty unless the element is a whole number.
std::optional<std::int64_t> integerAt(const NDArray& compact, std::int64_t position) {
    const auto number = elementOf(compact, position).item<double>();
    return std::abs(number) < 0x1p53 && number == std::trunc(number)
               ? std::optional{static_cast<std::int64_t>(number)}
               : std::nullopt;
}

/// A function that gives a value gives null if there is no rule. Each rule that becomes nodes also
/// becomes a check, of whether it holds for another trace.
class Generalizer {
public:
    Generalizer(std::span<const Trace> traces, Draft& draft)
        : traces_(traces), first_(traces.front()), draft_(draft), values_(first_.values.size()) {}

    std::optional<Generalization> run(std::span<Value* const> inputs) {
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            define(static_cast<ValueId>(i), inputs[i]);
        }
        for (const Trace::Step& step : first_.steps) {
            layer_ = step.origin.name;
            std::optional<std::vector<Value*>> operands = valuesOf(step.inputs);
            if (!operands) {
                return std::nullopt;
            }
            std::vector<DType> dtypes;
            dtypes.reserve(step.outputs.size());
            for (const ValueId output : step.outputs) {
                dtypes.push_back(output == absent ? DType::Float32 : first_.values[output].dtype);
            }
            const Node& node =
                draft_.addNode(step.origin, step.primitive, std::move(*operands), dtypes);
            for (std::size_t i = 0; i < dtypes.size(); ++i) {
                if (step.outputs[i] != absent) {
                    define(step.outputs[i], node.outputs[i]);
                }
            }
        }
        std::optional<std::vector<Value*>> outputs = valuesOf(first_.outputs);
        if (!outputs) {
            return std::nullopt;
        }
        auto covers = [&first = first_, checks = std::move(checks_)](const Trace& trace) {
            return !findDifference(first, trace, Compare::Steps) &&
                   std::ranges::all_of(checks, [&](const Check& check) { return check(trace); });
        };
        return Generalization{std::move(*outputs), std::move(covers)};
    }

private:
    using Check = std::function<bool(const Trace&)>;

    /// Finds a number in a trace, or nothing if that is no whole number.
    using Reader = std::function<std::optional<std::int64_t>(const Trace&)>;

    struct Source {
        ValueId id;
        std::size_t axis;
        Value* length = nullptr;  ///< once a node has taken it
    };

    bool hasOneRank(ValueId id) const {
        return std::ranges::all_of(traces_, [&](const Trace& trace) {
            return trace.values[id].shape.size() == first_.values[id].shape.size();
        });
    }

    Series lengthsOf(ValueId id, std::size_t axis) const {
        Series series;
        for (const Trace& trace : traces_) {
            series.push_back(trace.values[id].shape[axis]);
        }
        return series;
    }

    /// Later formulas may use the value's lengths.
    void define(ValueId id, Value* value) {
        values_[id] = value;
        const std::size_t rank = hasOneRank(id) ? first_.values[id].shape.size() : 0;
        for (std::size_t axis = 0; axis < rank; ++axis) {
            if (Series series = lengthsOf(id, axis);
                varies(series) && std::ranges::count(lengths_, series) == 0) {
                lengths_.push_back(std::move(series));
                sources_.push_back({id, axis});
            }
        }
    }

    std::optional<std::vector<Value*>> valuesOf(const std::vector<ValueId>& ids) {
        std::vector<Value*> values;
        for (const ValueId id : ids) {
            if (id != absent && values_[id] == nullptr) {
                values_[id] = constant(id);
                if (values_[id] == nullptr) {
                    return std::nullopt;
                }
            }
            values.push_back(id == absent ? nullptr : values_[id]);
        }
        return values;
    }

    /// Whether the test holds for the constant in all the traces. If so, it becomes a check.
    template <class Test>
    bool holds(ValueId id, const Test& test) {
        Check check = [id, test, model = first_.values[id].constant](const Trace& trace) {
            return test(model, trace.values[id].constant);
        };
        const bool inAll = std::ranges::all_of(traces_, check);
        if (inAll) {
            checks_.push_back(std::move(check));
        }
        return inAll;
    }

    Value* constant(ValueId id) {
        const Trace::Value& model = first_.values[id];
        if (holds(id, &areIdentical)) {
            return draft_.addConstant(model.constant, model.name);
        }
        if (holds(id, [](const NDArray& a, const NDArray& b) { return a.shape() == b.shape(); })) {
            return model.constant.size() <= mostNumbers ? computedConstant(id) : nullptr;
        }
        return holds(id, &isCornerOf) ? cornerOf(id) : nullptr;
    }

    Value* computedConstant(ValueId id) {
        const Trace::Value& model = first_.values[id];
        std::vector<Value*> parts;
        for (std::int64_t i = 0; i < model.constant.size(); ++i) {
            const bool isSame = holds(id, [i](const NDArray& a, const NDArray& b) {
                return areIdentical(elementOf(a, i), elementOf(b, i));
            });
            parts.push_back(isSame ? draft_.addConstant(snapshotOf(elementOf(model.constant, i)))
                                   : computed([id, i](const Trace& trace) {
                                         return integerAt(trace.values[id].constant, i);
                                     }));
        }
        Value* const list = join(parts, model.dtype);
        return list == nullptr || model.shape.size() == 1
                   ? list
                   : add(prim::Reshape{}, {list, numbers(model.shape)}, model.dtype);
    }

    /// A table or a mask that the code wrote element by element.
    Value* cornerOf(ValueId id) {
        const Trace::Value& model = first_.values[id];
        std::vector<Value*> parts;
        for (std::size_t axis = 0; axis < model.shape.size(); ++axis) {
            const bool isSame = holds(id, [axis](const NDArray& a, const NDArray& b) {
                return a.shape()[axis] == b.shape()[axis];
            });
            parts.push_back(isSame ? numbers(Shape{model.shape[axis]})
                                   : computed([id, axis](const Trace& trace) {
                                         return std::optional{trace.values[id].shape[axis]};
                                     }));
        }
        Value* const stops = join(parts, integers);
        return stops == nullptr ? nullptr
                                : add(prim::Slice{},
                                      {draft_.addConstant(model.constant),
                                       numbers(Series(model.shape.size())), stops},
                                      model.dtype);
    }

    /// A vector of one number.
    Value* computed(const Reader& read) {
        Series series;
        for (const Trace& trace : traces_) {
            const std::optional<std::int64_t> number = read(trace);
            if (!number) {
                return nullptr;
            }
            series.push_back(*number);
        }
        const std::optional<Formula> formula = fitFormula(series, lengths_);
        if (!formula) {
            return nullptr;
        }
        checks_.emplace_back([read, rule = *formula, sources = sources_](const Trace& trace) {
            Series given;
            for (const std::size_t position : rule.lengths) {
                const Source& source = sources[position];
                const Shape& shape = trace.values[source.id].shape;
                if (source.axis >= shape.size()) {
                    return false;
                }
                given.push_back(shape[source.axis]);
            }
            return read(trace) == rule.at(given);
        });
        Value* result = length(formula->lengths.front());
        const auto combine = [&](MapOp how, Value* other) {
            result = add(prim::Map{how, integers, integers}, {result, other}, integers);
        };
        for (const std::size_t other : std::span{formula->lengths}.subspan(1)) {
            combine(formula->term == Formula::Term::Product ? MapOp::Multiply
                    : formula->term == Formula::Term::Sum   ? MapOp::Add
                                                            : MapOp::Subtract,
                    length(other));
        }
        for (const auto& [how, number, neutral] : {std::tuple{MapOp::Multiply, formula->times, 1},
                                                   {MapOp::Add, formula->plus, 0},
                                                   {MapOp::FloorDivide, formula->over, 1}}) {
            if (number != neutral) {
                combine(how, numbers(Shape{number}));
            }
        }
        return result;
    }

    Value* length(std::size_t position) {
        auto& [id, axis, known] = sources_[position];
        const auto start = static_cast<std::int64_t>(axis);
        known = known != nullptr ? known
                                 : add(prim::ShapeOf{start, start + 1}, {values_[id]}, integers);
        return known;
    }

    Value* join(const std::vector<Value*>& parts, DType dtype) {
        if (std::ranges::count(parts, nullptr) > 0) {
            return nullptr;
        }
        return parts.size() == 1 && parts[0]->dtype == dtype
                   ? parts[0]
                   : add(prim::Concat{.result = dtype}, parts, dtype);
    }

    Value* numbers(Extents list) { return addNumbers(draft_, list); }

    Value* add(const Primitive& primitive, std::vector<Value*> inputs, DType dtype) {
        return draft_.addNode({op, layer_}, primitive, std::move(inputs), {dtype}).output();
    }

    std::span<const Trace> traces_;
    const Trace& first_;
    Draft& draft_;
    std::vector<Value*> values_;
    std::string layer_;
    std::vector<Check> checks_;

    // The lengths so far that differ between the traces, and for each, the first value that has it.
    std::vector<Series> lengths_;
    std::vector<Source> sources_;
};

}  // namespace

Value* addNumbers(Draft& draft, Extents list) {
    const NDArray array = allocateOnHeap(op, {list.size()}, integers, Device::cpu());
    std::ranges::copy(list,
                      reinterpret_cast<std::int64_t*>(hostData(op, array, Access::Overwrite)));
    return draft.addConstant(array);
}

std::optional<Generalization> generalize(std::span<const Trace> traces, Draft& draft,
                                         std::span<Value* const> inputs) {
    return Generalizer{traces, draft}.run(inputs);
}

}  // namespace nd::detail
