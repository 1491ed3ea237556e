#pragma once

// A user's code may branch on any length, and probes take only a few. So its program is compared
// with a trace at each combination of lengths, and refuses those at which it was not.

#include <functional>
#include <span>

#include "program/ir/draft.hpp"
#include "trace/axis_finding.hpp"
#include "trace/trace.hpp"

namespace nd::detail {

/// Bounds the open axes, and fixes those that would make the check take too long. The traces are
/// those of the examples and the probes. With `longer`, the first axis of an input may grow.
void boundLengths(InputFindings& inputs, std::span<const Trace> traces, bool longer);

/// Calls `passes` with the inputs' shapes for each combination of the bounded lengths, and raises
/// each lower bound to the shortest length that has passed. Returns the answers within the bounds,
/// with the last axis changing fastest, or an undefined array if all are true.
NDArray checkLengths(InputFindings& inputs,
                     const std::function<bool(std::span<const Shape>)>& passes);

/// Adds nodes that fail unless the draft's inputs have lengths which the findings and the table of
/// `checkLengths` allow. Returns their result, which is true, or null if there is nothing to
/// refuse.
Value* guardLengths(Draft& draft, const InputFindings& inputs, const NDArray& passed, bool longer);

}  // namespace nd::detail
