#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "program/ir/draft.hpp"
#include "trace/trace.hpp"

namespace nd::detail {

struct Generalization {
    std::vector<Value*> outputs;

    /// Whether the nodes do what another trace does, at its lengths. It needs the first trace.
    std::function<bool(const Trace&)> covers;
};

/// Adds nodes that do what each of the traces does, which have the same steps. A constant in which
/// they differ is computed from lengths, or is a part of the first trace's. Gives nothing if there
/// is a constant that follows no such rule.
std::optional<Generalization> generalize(std::span<const Trace> traces, Draft& draft,
                                         std::span<Value* const> inputs);

/// A constant vector of int64.
Value* addNumbers(Draft& draft, Extents list);

}  // namespace nd::detail
