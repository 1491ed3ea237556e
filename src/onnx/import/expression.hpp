#pragma once

// Formulas on values, for the operators that are more than a primitive or two. The rank of a value
// is known only in a run, so shapes are values too.

#include <concepts>
#include <limits>

#include "onnx/import/onnx_node.hpp"

namespace nd::detail {

inline constexpr double infinity = std::numeric_limits<double>::infinity();

class Expression;

/// A value, or a number that takes the dtype of the value beside it.
class Item {
public:
    Item(const Expression& x) noexcept;
    template <class T>
        requires std::is_arithmetic_v<T>
    Item(T number) noexcept : number_(number) {}

    Value* as(const OnnxNode& node, DType dtype) const {
        return value_ != nullptr ? value_ : node.scalar(number_, dtype);
    }
    Value* value() const noexcept { return value_; }
    const Scalar& number() const noexcept { return number_; }

private:
    Value* value_ = nullptr;
    Scalar number_ = 0;
};

/// Numbers and vectors that are joined as one vector of int64.
using Items = std::vector<Item>;

/// A value, with the node that any further primitives belong to. It may be null.
class Expression {
public:
    Expression(const OnnxNode& node, Value* value) noexcept : node_(&node), value_(value) {}

    operator Value*() const noexcept { return value_; }
    DType dtype() const noexcept { return value_->dtype; }
    const OnnxNode& node() const noexcept { return *node_; }

    /// By default the result has this one's dtype.
    Expression through(const Primitive& primitive, const std::vector<Value*>& others = {},
                       std::optional<DType> result = {}) const;

    // Elements. Each computes in this one's dtype.

    Expression map(MapOp op, const Items& others = {}) const;
    Expression as(DType dtype) const { return {*node_, node_->cast(value_, dtype)}; }

    /// 16-bit floats as float32.
    Expression widened() const;

    /// For one of bool. At least one of the two is a value.
    Expression select(const Item& ifTrue, const Item& ifFalse) const;

    /// It is this one, and a run fails with the message, a literal, unless all of the flags hold.
    Expression requiring(const Expression& flags, const char* message) const;

    // Shapes

    Expression shape(std::int64_t start = 0, std::int64_t stop = maxRank) const;
    Expression length(std::int64_t axis) const { return {*node_, node_->lengthOf(value_, axis)}; }
    Expression rank() const { return shape().length(0); }

    /// The product of the lengths of some axes.
    Expression size(std::int64_t start = 0, std::int64_t stop = maxRank) const;

    /// The numbers from 0 up to the length of an axis, laid along that axis.
    Expression positionsAlong(std::int64_t axis) const;

    // Views

    Expression reshaped(const Items& shape) const;  ///< one length may be -1, and 0 is a length
    Expression transposed(const Axes& order) const { return through(prim::Transpose{order}); }
    Expression unsqueezed(const Items& axes) const;
    Expression squeezed(const Items& axes) const;
    Expression expanded(const Items& shape) const;  ///< each side may broadcast
    Expression sliced(const Item& axis, const Item& start, const Item& stop = INT64_MAX,
                      std::int64_t step = 1) const;

    /// With its last two axes swapped, unless it has only one.
    Expression flipped() const;

    /// A vector as a tensor of the given rank, with lengths of 1 but for one axis.
    Expression laidAlong(const Item& axis, const Item& rank) const;

    // Copies

    Expression take(const Item& indices, std::int64_t axis = 0) const;
    Expression operator[](int position) const { return take(position); }
    Expression padded(const Item& axis, const Item& before, const Item& after,
                      const Item& value = 0) const;

    /// Without axes, over all. Min and Max of nothing are the extremes of the dtype.
    Expression reduced(ReduceOp op, const std::optional<Items>& axes, bool keepsAxes = false) const;
    Expression sum(const Items& axes, bool keepsAxes = false) const {
        return reduced(ReduceOp::Sum, axes, keepsAxes);
    }

private:
    const OnnxNode* node_;
    Value* value_;
};

inline Item::Item(const Expression& x) noexcept : value_(x) {}

/// An input, as `OnnxNode::in` and `OnnxNode::like` give it.
inline Expression input(const OnnxNode& node, std::size_t number, Kinds kinds = Kinds::All) {
    return {node, node.in(number, kinds)};
}
inline Expression inputLike(const OnnxNode& node, std::size_t number, std::size_t other = 0) {
    return {node, node.like(number, other)};
}

/// One of floats, with 16 bits widened.
inline Expression wideInput(const OnnxNode& node, std::size_t number) {
    return input(node, number, Kinds::Floats).widened();
}

/// An input that has one element, with no axis.
Expression numberIn(const OnnxNode& node, std::size_t number, DType dtype);

Expression valueOf(const OnnxNode& node, const Item& item, DType dtype = DType::Int64);
Expression vectorOf(const OnnxNode& node, const Items& items);
Expression concatenated(const std::vector<Expression>& parts, std::int64_t axis);
Expression productOf(const Expression& a, const Expression& b);  ///< of matrices

/// From 0 up to `stop`, as int64.
Expression rangeTo(const OnnxNode& node, const Item& stop);

/// How far apart in row-major order the neighbours along each axis of a shape are.
Expression stridesOf(const Expression& shape);

/// (elements, axes): the position of each element of a shape, in row-major order.
Expression positionsIn(const Expression& shape);

/// Integers are divided as by `floorDivide`. Comparisons give bool.
Expression combined(MapOp op, const Item& a, const Item& b, const OnnxNode& node);

template <class A, class B>
concept Formula =
    (std::same_as<A, Expression> && (std::same_as<B, Expression> || std::is_arithmetic_v<B>)) ||
    (std::is_arithmetic_v<A> && std::same_as<B, Expression>);

template <class A, class B>
Expression combined(MapOp op, const A& a, const B& b) {
    if constexpr (std::same_as<A, Expression>) {
        return combined(op, a, b, a.node());
    } else {
        return combined(op, a, b, b.node());
    }
}

// These are templates, so that they fit better than the arithmetic of pointers.
// clang-format off
template <class A, class B> requires Formula<A, B> Expression operator+(const A& a, const B& b) { return combined(MapOp::Add, a, b); }
template <class A, class B> requires Formula<A, B> Expression operator-(const A& a, const B& b) { return combined(MapOp::Subtract, a, b); }
template <class A, class B> requires Formula<A, B> Expression operator*(const A& a, const B& b) { return combined(MapOp::Multiply, a, b); }
template <class A, class B> requires Formula<A, B> Expression operator/(const A& a, const B& b) { return combined(MapOp::Divide, a, b); }
template <class A, class B> requires Formula<A, B> Expression operator%(const A& a, const B& b) { return combined(MapOp::Remainder, a, b); }
template <class A, class B> requires Formula<A, B> Expression operator<(const A& a, const B& b) { return combined(MapOp::Less, a, b); }
template <class A, class B> requires Formula<A, B> Expression operator<=(const A& a, const B& b) { return combined(MapOp::LessEqual, a, b); }
template <class A, class B> requires Formula<A, B> Expression equals(const A& a, const B& b) { return combined(MapOp::Equal, a, b); }
inline Expression operator&(const Expression& a, const Expression& b) { return a.map(MapOp::BitwiseAnd, {b}); }
inline Expression operator|(const Expression& a, const Expression& b) { return a.map(MapOp::BitwiseOr, {b}); }
// clang-format on

}  // namespace nd::detail
