#pragma once

#include <optional>

#include <nd/reduction.hpp>

#include "primitive/compose.hpp"

namespace nd::detail {

/// The axes of a user's reduction, for the ops that it is composed of.
class Reduction {
public:
    /// Throws, naming `op`, if the array is unusable.
    Reduction(const char* name, const NDArray& x, const ReduceAxes& given, KeepDims keep);

    /// The result has the dtype `compute`, or is positions.
    NDArray run(ReduceOp kind, const NDArray& x, DType compute,
                std::optional<prim::Average> average = {}) const;

    /// The same for Min or Max, which over nothing give the extremes of the dtype.
    NDArray runOrExtreme(ReduceOp kind, const NDArray& x, DType compute) const;

    /// A result, in a shape that broadcasts against the input.
    NDArray aligned(const NDArray& reduced) const;

    /// A matrix with a row for each result, of the elements that go into it.
    NDArray inLines(const NDArray& x) const;

    /// Gives the last axis, which has a result for each of those rows, the reduced shape of `x`.
    NDArray shaped(const NDArray& results, const NDArray& x) const;

    const char* op;

private:
    Axes axes_;
    bool keeps_;
};

}  // namespace nd::detail
