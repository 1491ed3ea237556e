#pragma once

#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/fail.hpp"
#include "onnx/import/target.hpp"

namespace nd::detail {

struct GraphSpec;

/// The first alternative stands for a kind of attribute that no supported operator has.
using Attribute = std::variant<std::monostate, std::int64_t, float, std::string,
                               std::vector<std::int64_t>, std::vector<float>,
                               std::vector<std::string>, NDArray, std::shared_ptr<const GraphSpec>>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

/// For a valid attribute that nd does not take. The text follows "<operator> with".
class Unsupported : public Error {
public:
    using Error::Error;
};

/// A set of dtypes, by kind.
enum class Kinds : std::uint8_t { Bools = 1, Integers = 2, Floats = 4, Numbers = 6, All = 7 };

/// A node of a file, while its operator writes it to a draft as primitives.
class OnnxNode {
public:
    /// For a node that has graphs.
    struct Surroundings {
        std::vector<Value*> captured;
        std::function<Body(const GraphSpec&, const std::vector<Form>&)> lower;
    };

    /// An input that is left out is null.
    OnnxNode(Target& target, Origin origin, std::int64_t opset, const Attributes& attributes,
             std::vector<Value*> inputs, std::size_t outputCount, Surroundings surroundings)
        : target_(target),
          origin_(std::move(origin)),
          opset_(opset),
          attributes_(attributes),
          inputs_(std::move(inputs)),
          outputs_(outputCount),
          surroundings_(std::move(surroundings)) {}

    bool is(std::string_view type) const noexcept { return origin_.op == type; }
    std::int64_t opset() const noexcept { return opset_; }

    // Attributes. Each of these throws `Unsupported` for one of another kind.

    /// Null if it is missing.
    template <class T>
    const T* find(std::string_view attribute) const {
        const auto found = attributes_.find(attribute);
        if (found != attributes_.end() && !std::holds_alternative<T>(found->second)) {
            fail<Unsupported>("attribute {} of the wrong kind", attribute);
        }
        return found == attributes_.end() ? nullptr : &std::get<T>(found->second);
    }

    std::size_t attributeCount() const noexcept { return attributes_.size(); }
    std::int64_t integer(std::string_view attribute, std::int64_t otherwise) const;
    std::int64_t integer(std::string_view attribute) const;
    bool flag(std::string_view attribute, bool otherwise = false) const;
    float number(std::string_view attribute, float otherwise) const;

    /// One that counts things, and so is at least 1. Without a default it must be there.
    std::int64_t count(std::string_view attribute,
                       std::optional<std::int64_t> otherwise = {}) const;

    /// One that is the number of a dtype.
    DType dtype(std::string_view attribute, std::optional<DType> otherwise = {}) const;

    /// Empty if it is missing.
    std::vector<std::int64_t> integers(std::string_view attribute) const;

    /// The position of a string among the choices, of which the first is the default.
    std::size_t choice(std::string_view attribute, std::span<const std::string_view> choices) const;
    std::size_t choice(std::string_view attribute,
                       std::initializer_list<std::string_view> choices) const {
        return choice(attribute, std::span{choices});
    }

    // Inputs. These give null for one that is left out, and throw `Error` for a wrong dtype.

    std::size_t inputCount() const noexcept { return inputs_.size(); }
    Value* in(std::size_t input, Kinds kinds = Kinds::All) const;

    /// One that may also be a sequence or an optional.
    Value* any(std::size_t input) const {
        return input < inputs_.size() ? inputs_[input] : nullptr;
    }
    Form formOf(const Value* value) const { return target_.formOf(value); }

    /// One that must have the dtype of another.
    Value* like(std::size_t input, std::size_t other = 0) const;

    /// Integers that old opsets give as an attribute, and new ones as an input.
    Value* listed(std::string_view attribute, std::size_t input) const;

    // Outputs. An operator returns its first, and puts any others here.

    std::vector<Value*>& outputs() noexcept { return outputs_; }

    /// Sets an output, if the node has so many.
    void setOutput(std::size_t output, Value* value) {
        if (output < outputs_.size()) {
            outputs_[output] = value;
        }
    }

    // Building

    Draft& draft() const noexcept { return target_.draft; }
    const Origin& origin() const noexcept { return origin_; }

    Value* constant(NDArray array) const { return draft().addConstant(std::move(array)); }
    Value* list(const std::vector<std::int64_t>& values) const;

    /// One number, converted as by `astype`.
    Value* scalar(Scalar value, DType dtype = DType::Int64) const;

    /// By default the result has the dtype of the first input.
    Value* add(const Primitive& primitive, const std::vector<Value*>& inputs,
               std::optional<DType> result = {}) const;
    std::vector<Value*> addWithResults(const Primitive& primitive,
                                       const std::vector<Value*>& inputs,
                                       const std::vector<DType>& results) const;

    /// By default the result has the dtype of the first operand.
    Value* map(MapOp op, const std::vector<Value*>& operands,
               std::optional<DType> result = {}) const;
    Value* cast(Value* x, DType dtype) const;
    Value* shapeOf(Value* x, prim::ShapeOf axes = {}) const { return add(axes, {x}, DType::Int64); }

    /// The length of one axis, as a single number.
    Value* lengthOf(Value* x, std::int64_t axis) const {
        return add(prim::Take{}, {shapeOf(x), scalar(axis)});
    }

    /// The axes of `x` from this one on.
    Value* axesFrom(Value* x, std::int64_t axis) const;

    /// Lowers the graph in an attribute, for inputs of these forms.
    Body body(std::string_view attribute, const std::vector<Form>& inputs) const;

    /// The routine sees the parts of sequences, and its bodies get what the node captures.
    std::vector<Value*> addRoutine(Routine routine, const std::vector<Value*>& inputs,
                                   const std::vector<Form>& results) const;

    /// For one result, which is a tensor.
    Value* addRoutine(std::function<NDArray(const RoutineCall&)> compute,
                      const std::vector<Value*>& inputs, DType result) const;

private:
    Target& target_;
    Origin origin_;
    std::int64_t opset_;
    const Attributes& attributes_;
    std::vector<Value*> inputs_;
    std::vector<Value*> outputs_;
    Surroundings surroundings_;
};

}  // namespace nd::detail
