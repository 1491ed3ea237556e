#pragma once

#include <unordered_map>

#include "program/ir/draft.hpp"

namespace nd::detail {

/// The type of one of ONNX's values.
///
/// A program has only tensors. A sequence is two of them, its *parts*: the elements of all its
/// tensors as one vector, and a table of their shapes. An optional is a sequence of at most one.
struct Form {
    enum class Kind : std::uint8_t { Tensor, Sequence, Optional };

    DType dtype = DType::Float32;
    Kind kind = Kind::Tensor;

    std::size_t partCount() const noexcept { return kind == Kind::Tensor ? 1 : 2; }
    bool operator==(const Form&) const = default;
};

/// A draft that is being written from ONNX. A sequence goes by the value of its elements.
class Target {
public:
    explicit Target(Draft& written) noexcept : draft(written) {}

    Form formOf(const Value* value) const;

    /// The tensors of the program that stand for these values. Null stays null.
    std::vector<Value*> partsOf(const std::vector<Value*>& values) const;

    /// The reverse, for new tensors.
    std::vector<Value*> join(const std::vector<Value*>& parts, const std::vector<Form>& forms);

    Value* addInput(const std::string& name, Form form);

    Draft& draft;

private:
    struct Sequence {
        Value* shapes;
        Form::Kind kind;
    };

    std::unordered_map<const Value*, Sequence> sequences_;
};

/// A graph within a node.
struct Body {
    std::shared_ptr<const Program> program{};  ///< null if the model has faults
    std::vector<Form> outputs{};
    std::vector<InputSpec> declared{};  ///< what the file says of the outputs
};

}  // namespace nd::detail
