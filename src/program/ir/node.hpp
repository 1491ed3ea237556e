#pragma once

#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "program/ir/program.hpp"
#include "program/ir/unread_constant.hpp"

namespace nd::detail {

struct Node;

/// A value of a `Draft`.
struct Value {
    std::string name;
    DType dtype = DType::Float32;
    Node* producer = nullptr;
    std::multiset<std::pair<Node*, std::size_t>> readers;  ///< each, and which input of it this is
    NDArray constant;
    bool isOutput = false;
    std::shared_ptr<UnreadConstant> unread{};  ///< if set, `constant` is undefined until `read`

    void read();

    bool isUsed() const noexcept { return isOutput || !readers.empty(); }

    /// The node that reads it, if nothing else needs it.
    Node* onlyReader() const noexcept {
        return !isOutput && readers.size() == 1 ? readers.begin()->first : nullptr;
    }

    /// The number, if this is a floating constant with no dimensions.
    std::optional<double> scalar() const {
        const bool isOne = constant.defined() && constant.ndim() == 0 && isFloating(dtype);
        return isOne ? std::optional{constant.item<double>()} : std::nullopt;
    }
};

/// A step of a `Draft`. An input or output that is left out is null.
struct Node {
    Origin origin;
    Primitive primitive;
    std::vector<Value*> inputs;
    std::vector<Value*> outputs;
    bool erased = false;
    std::shared_ptr<const Routine> routine{};  ///< as in `Step`

    template <class P>
    const P* as() const noexcept {
        return erased ? nullptr : primitive.as<P>();
    }

    /// Whether it is this elementwise function, on operands that have the dtype of its result. A
    /// condition aside, only the result of a test may have another.
    bool is(MapOp op) const noexcept;

    /// Those suit the kernels of one device alone.
    bool hasPackedWeights() const noexcept {
        return as<prim::PackedProduct>() != nullptr || as<prim::PackedTranspose>() != nullptr;
    }

    Value* input(std::size_t i) const noexcept { return i < inputs.size() ? inputs[i] : nullptr; }
    Value* output() const noexcept { return outputs.front(); }

    /// Of two inputs, the one that is not `value`.
    Value* otherThan(const Value* value) const noexcept {
        return inputs[inputs[0] == value ? 1 : 0];
    }
};

}  // namespace nd::detail
