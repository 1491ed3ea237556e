#include <nd/autograd.hpp>
#include <nd/elementwise.hpp>
#include <nd/random.hpp>
#include <nd/reduction.hpp>
#include <nd/views.hpp>

#include "array/copy.hpp"
#include "core/fail.hpp"
#include "ops/indexing.hpp"
#include "primitive/apply_map.hpp"

namespace nd {

using namespace detail;

namespace {

/// The shape of the result.
Shape rowsOfLogits(const NDArray& logits) {
    checkUsable("categorical", logits);
    if (logits.ndim() == 0 || !isFloating(logits.dtype())) {
        fail(
            "categorical: the logits must be floating and have an axis, but they are {} of shape "
            "{}",
            logits.dtype(), logits.shape());
    }
    return axesOf(logits.shape(), 0, logits.ndim() - 1);
}

}  // namespace

NDArray categorical(const NDArray& logits, const NDArray& draws, Validate validate) {
    constexpr const char* op = "categorical";
    const Shape rows = rowsOfLogits(logits);
    checkUsable(op, draws);
    if (draws.shape() != rows || !isFloating(draws.dtype())) {
        fail("{}: logits of shape {} need floating draws of shape {}, but they are {} of shape {}",
             op, logits.shape(), rows, draws.dtype(), draws.shape());
    }
    if (draws.size() == 0) {
        return allocate(op, rows, DType::Int64, logits.device());
    }
    if (logits.size() == 0) {
        fail("{}: logits of shape {} leave nothing to pick", op, logits.shape());
    }
    const NoGrad noGrad;
    const NDArray places = expandDims(draws.to(logits.device()), {-1});
    const NDArray largest = max(logits, -1, KeepDims::Yes);
    // In float32, the running sums would lose the share of a long tail of unlikely entries.
    const NDArray weights = exp(compactCopy(op, logits, DType::Float64) - largest);
    // A GPU adds in an order of its own, so there a sum may rise by rounding at a weight of 0.
    const NDArray ends = ifPositive(weights, cumsum(weights, -1), 0);
    const NDArray picks = argmax(ends > max(ends, -1, KeepDims::Yes) * places, -1, KeepDims::Yes);
    if (validate == Validate::No) {
        return reshape(picks, rows);
    }

    // Faults are told as positions out of range, so that one check finds them all.
    constexpr std::int64_t badRow = -1;
    constexpr std::int64_t badDraw = -2;
    const NDArray checked =
        where((places >= 0) & (places < 1), where(isFinite(largest), picks, badRow), badDraw);
    checkIndexRange(op, checked, {0, INT64_MAX}, [](std::int64_t fault) {
        fail("categorical: {}",
             fault == badDraw
                 ? "each draw must lie in [0, 1)"
                 : "a row of logits has NaN or +infinity, or allows nothing: all are -infinity");
    });
    return reshape(picks, rows);
}

NDArray Generator::categorical(const NDArray& logits) {
    const Shape rows = rowsOfLogits(logits);
    return nd::categorical(logits, uniform(rows, 0, 1, DType::Float64, logits.device()));
}

}  // namespace nd
