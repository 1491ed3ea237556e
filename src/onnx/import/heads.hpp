#pragma once

// The parts of the attention operators. They work on (batch, heads, steps, depth).

#include "onnx/import/expression.hpp"

namespace nd::detail {

/// From (batch, steps, heads * depth). An input that has four axes already stays as it is.
Expression byHeads(const Expression& x, const Item& heads);

/// The reverse, to as many axes as `like` has.
Expression joinedHeads(const Expression& x, const Expression& like);

/// The past, if there is one, and then the new steps.
Expression appended(const Expression& past, const Expression& steps);

/// How queries attend to keys.
struct Attending {
    explicit Attending(const OnnxNode& node) : bias(node, nullptr) {}

    Expression bias;  ///< null, or added to the scores; it has their dtype
    float scale = 0;  ///< 0 for one over the root of the depth
    float cap = 0;    ///< unless it is 0, scores become `cap * tanh(scores / cap)` before the bias

    void add(const Expression& term) { bias = bias != nullptr ? bias + term : term; }

    /// Adds `penalty` where the flags are false.
    void hideUnless(const Expression& flags, DType dtype, double penalty = -infinity) {
        add(flags.select(0, valueOf(flags.node(), penalty, dtype)));
    }
};

/// (batch or 1, 1, queries, keys): how far each key lies before each query, of which the first is
/// at `start` among the keys.
Expression distancesOf(const Expression& queries, const Expression& keys, const Expression& start);

struct Attended {
    Expression mixed;

    /// The scores after the scale, the cap and the bias, and the weights. All are by query head.
    std::array<Expression, 4> stages;
};

/// Neighbouring heads of the queries may share a head of the keys and values. A query that sees no
/// key gives zeros.
Attended attend(const Expression& queries, const Expression& keys, const Expression& values,
                const Attending& how);

/// Turns pairs of the first elements of each step, by angles that are (batch or 1, steps, pairs).
Expression rotated(const Expression& x, const Expression& cosines, const Expression& sines,
                   bool isInterleaved);

}  // namespace nd::detail
