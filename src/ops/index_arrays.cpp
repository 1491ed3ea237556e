// Indexing with several arrays. Their axes are joined into one, and so are the positions.

#include <nd/elementwise.hpp>
#include <nd/indexing.hpp>
#include <nd/views.hpp>

#include "array/grad_mode.hpp"
#include "core/fail.hpp"
#include "ops/indexing.hpp"
#include "primitive/compose.hpp"

namespace nd {

using namespace detail;

namespace {

/// `shape` with `inner` in place of its axes from `begin` up to `end`.
Shape spliced(const Shape& shape, std::size_t begin, std::size_t end, const Shape& inner) {
    Shape result = axesOf(shape, 0, begin);
    for (const Shape& part : {inner, axesOf(shape, end, shape.size())}) {
        for (const std::int64_t length : part) {
            result.append(length);
        }
    }
    return result;
}

struct JoinedAxes {
    JoinedAxes(const char* op, const NDArray& x, ArrayList indices, Index first) {
        checkUsable(op, x);
        axis = checkedAxis(op, first, x.ndim());
        const std::size_t end = axis + indices.size();
        if (indices.empty() || end > x.ndim()) {
            fail("{}: from axis {} on, the shape {} takes 1 to {} index arrays, but there are {}",
                 op, axis, x.shape(), x.ndim() - axis, indices.size());
        }
        NDArray flat;
        for (std::size_t i = 0; i < indices.size(); ++i) {
            const std::int64_t length = x.shape()[axis + i];
            const NDArray given = checkedIndices(op, indices[i], x, axis + i);
            NDArray fromStart = where(given < 0, given + length, given);
            if (i > 0) {
                broadcastShapes(op, flat.shape(), given.shape());  // for an error in this op's name
            }
            flat = i > 0 ? flat * length + std::move(fromStart) : std::move(fromStart);
        }
        checkRank(op, x.ndim() - indices.size() + flat.ndim());
        picked = spliced(x.shape(), axis, end, flat.shape());
        checkedByteSize(op, picked, x.dtype());
        array = reshapeAs(
            op, x, spliced(x.shape(), axis, end, {elementCount(axesOf(x.shape(), axis, end))}));
        Shape alongAxis;
        for (std::size_t i = 0; i < array.ndim(); ++i) {
            alongAxis.append(i == axis ? flat.size() : 1);
        }
        positions = reshapeAs(op, flat, alongAxis);
    }

    std::size_t axis;
    NDArray array;      ///< with one axis for all that are indexed
    NDArray positions;  ///< along that axis, as `gather` takes them
    Shape picked;       ///< the shape of the elements that they address
};

NDArray scatterAt(const char* op, ScatterMode mode, const NDArray& x, ArrayList indices,
                  const NDArray& values, Index axis) {
    const JoinedAxes joined{op, x, indices, axis};
    checkUsable(op, values);
    broadcastStrides(op, values.shape(), values.strides(), joined.picked);  // likewise
    const NDArray spread =
        reshapeAs(op, broadcastTo(values, joined.picked),
                  withLength(joined.array.shape(), joined.axis, joined.positions.size()));
    return reshapeAs(op, scatterAs(op, mode, joined.array, joined.positions, spread, joined.axis),
                     x.shape());
}

}  // namespace

NDArray takeAt(const NDArray& x, ArrayList indices, Index axis) {
    constexpr const char* op = "takeAt";
    const JoinedAxes joined{op, x, indices, axis};
    return reshapeAs(op, gatherUnchecked(op, joined.array, joined.positions, joined.axis),
                     joined.picked);
}

NDArray putAt(const NDArray& x, ArrayList indices, const NDArray& values, Index axis) {
    return scatterAt("putAt", ScatterMode::Assign, x, indices, values, axis);
}

void assignAt(const NDArray& x, ArrayList indices, const NDArray& values, Index axis) {
    constexpr const char* op = "assignAt";
    checkUsable(op, values);
    checkUntracked(op, values);
    const NoGrad noGrad;
    const JoinedAxes joined{op, x, indices, axis};
    const NDArray converted = compactCopy(op, values, x.dtype()).to(x.device());
    broadcastStrides(op, values.shape(), values.strides(), joined.picked);
    const bool isView = ArrayAccess::buffer(joined.array).get() == ArrayAccess::buffer(x).get();
    if (!isView || activeTracer != nullptr || activeDeferral != nullptr) {
        copyInto(op, scatterAt(op, ScatterMode::Assign, x, indices, converted, axis), x);
        return;
    }
    const Shape shape = withLength(joined.array.shape(), joined.axis, joined.positions.size());
    const NDArray spread = reshapeAs(op, broadcastTo(converted, joined.picked), shape);
    const NDArray places = broadcastTo(joined.positions, shape);
    Strides across = joined.array.strides();
    const std::int64_t along = std::exchange(across[joined.axis], 0);
    OpScratch scratch{op, x};
    backendOf(x).scatter(ScatterMode::Assign, shape, Tensor::of(spread).strided(),
                         {{writeData(op, joined.array), x.dtype(), across.data()},
                          Tensor::of(places).strided(),
                          joined.array.shape()[joined.axis],
                          along},
                         scratch);
}

NDArray addAt(const NDArray& x, ArrayList indices, const NDArray& values, Index axis) {
    return scatterAt("addAt", ScatterMode::Add, x, indices, values, axis);
}

}  // namespace nd
