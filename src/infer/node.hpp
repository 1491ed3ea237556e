#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "infer/model_spec.hpp"

#include "core/fail.hpp"
#include "infer/call.hpp"

namespace nd::detail::infer {

struct Node;

/// A value of a model that is being compiled.
struct Value {
    std::string name;
    Node* producer = nullptr;
    std::multiset<std::pair<Node*, std::size_t>> readers;  ///< each, and which input of it this is
    NDArray constant;
    bool isOutput = false;

    bool isUsed() const noexcept { return isOutput || !readers.empty(); }

    /// The node that reads it, if nothing else needs it.
    Node* onlyReader() const noexcept {
        return !isOutput && readers.size() == 1 ? readers.begin()->first : nullptr;
    }

    /// The number, if this is a floating constant with no dimensions.
    std::optional<double> scalar() const;
};

/// A node of a model that is being compiled. An input or output that is left out is null.
struct Node {
    const char* type = "";  ///< a literal: ONNX's name, or one of a fused node
    std::string name;
    std::int64_t opset = 0;
    Attributes attributes;
    std::vector<Value*> inputs;
    std::vector<Value*> outputs;
    Kernel kernel;
    unsigned sizeInputs = 0;  ///< bit i is set if the elements of input i give an output's shape
    bool erased = false;

    bool is(std::string_view other) const noexcept { return type == other; }
    Value* input(std::size_t i) const noexcept { return i < inputs.size() ? inputs[i] : nullptr; }
    Value* output() const noexcept { return outputs.front(); }

    /// Of two inputs, the one that is not `value`.
    Value* otherThan(const Value* value) const noexcept {
        return inputs[inputs[0] == value ? 1 : 0];
    }

    /// Null if it is missing. Throws `Error` if it is of another kind.
    template <class T>
    const T* find(std::string_view attribute) const {
        const auto found = attributes.find(attribute);
        if (found != attributes.end() && !std::holds_alternative<T>(found->second)) {
            fail("attribute {} of the wrong kind", attribute);
        }
        return found == attributes.end() ? nullptr : &std::get<T>(found->second);
    }

    std::int64_t integer(std::string_view attribute, std::int64_t otherwise) const;
    std::int64_t integer(std::string_view attribute) const;
    bool flag(std::string_view attribute, bool otherwise = false) const;
    float number(std::string_view attribute, float otherwise) const;

    /// Empty if it is missing.
    std::vector<std::int64_t> integers(std::string_view attribute) const;

    /// The position of a string among the choices, of which the first is the default.
    std::size_t choice(std::string_view attribute,
                       std::initializer_list<std::string_view> choices) const;
};

/// Integers that old opsets give as an attribute, and new ones as an input.
class IntegerList {
public:
    IntegerList(const Node& node, std::string_view attribute, std::size_t input);

    /// Empty if neither is given.
    Extents read(const Call& call) const;

private:
    std::optional<std::vector<std::int64_t>> fixed_;
    std::size_t input_;
};

}  // namespace nd::detail::infer
