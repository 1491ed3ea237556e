#pragma once

#include <cstdint>

#include "array/copy.hpp"
#include "array/extremes.hpp"
#include "array/range_check.hpp"
#include "core/fail.hpp"
#include "ops/reduce.hpp"

namespace nd::detail {

/// Calls `complain`, which throws, with one of these integers that is out of range, if there is
/// one.
template <class Complain>
void checkIndexRange(const char* op, const NDArray& integers, IndexRange range,
                     const Complain& complain) {
    if (integers.device() != Device::cpu()) {
        if (range.contains(knownExtremes(op, integers, integers.size()))) {
            return;
        }
        const NDArray compact = compactAs(op, integers, integers.dtype());
        if (const auto outside =
                findOutsideOnGpu(op, compact.device(), {readData(op, compact), compact.dtype()},
                                 compact.size(), range)) {
            complain(*outside);
        }
    } else if (const Reduction whole{op, integers, {}, KeepDims::No}; integers.size() > 0) {
        const Suspension suspended;  // so that integers which are there already need no flush
        for (const ReduceOp kernel : {ReduceOp::Min, ReduceOp::Max}) {
            const auto value = whole.run(kernel, integers, DType::Int64).item<std::int64_t>();
            if (!range.contains(value)) {
                complain(value);
            }
        }
    }
}

/// Throws, naming `op`, if its result would have too many dimensions.
inline void checkRank(const char* op, std::size_t rank) {
    if (rank > maxRank) {
        fail("{}: the result would have {} dimensions, but an array can have at most {}", op, rank,
             maxRank);
    }
}

/// The indices as int64, on the device of `x`. Throws unless they are integers that suit its axis.
NDArray checkedIndices(const char* op, const NDArray& indices, const NDArray& x, std::size_t axis);

/// Throws, naming `op`, unless these integers all lie in [0, classes).
void checkLabels(const char* op, const NDArray& labels, std::int64_t classes);

/// `take` along the first axis, where a negative id is an error.
NDArray lookUp(const char* op, const NDArray& table, const NDArray& ids);

/// `x` with one axis for all those of the mask. Throws unless they are its leading ones.
NDArray rowsUnder(const char* op, const NDArray& mask, const NDArray& x);

/// `gather`, for int64 indices that are known to be in range.
inline NDArray gatherUnchecked(const char* op, const NDArray& x, const NDArray& indices,
                               Index axis) {
    return apply(op, prim::Gather{axis, prim::IndexRule::Trusted}, {x, indices});
}

/// `scatter` or `scatterAdd`
NDArray scatterAs(const char* op, ScatterMode mode, const NDArray& x, const NDArray& given,
                  NDArray values, Index axis);

}  // namespace nd::detail
