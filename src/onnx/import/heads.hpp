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

/// How queries attend to keys. Each expression may be null.
struct Attending {
    explicit Attending(const OnnxNode& node) : seen(node, nullptr), bias(seen), causalStart(seen) {}

    Expression seen;         ///< false for the keys that a query ignores
    Expression bias;         ///< added to the scores, whose dtype it has
    Expression causalStart;  ///< one number: query i sees no key after this plus i
    float scale = 0;         ///< 0 for one over the root of the depth
    float cap = 0;  ///< unless it is 0, scores become `cap * tanh(scores / cap)` before the bias

    void add(const Expression& term) { bias = bias != nullptr ? bias + term : term; }
    void hideUnless(const Expression& flags) { seen = seen != nullptr ? seen & flags : flags; }
};

/// (batch or 1, 1, queries, 1): where the queries are among the keys, if the first is at `start`.
Expression placesOf(const Expression& queries, const Expression& start);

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
