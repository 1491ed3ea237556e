// Views that keep every element, and only rename, reorder or repeat the axes.

#include <algorithm>
#include <optional>

#include <nd/autograd.hpp>
#include <nd/views.hpp>

#include "array/copy.hpp"
#include "array/grad_mode.hpp"
#include "core/fail.hpp"
#include "ops/axes.hpp"

namespace nd {

using namespace detail;

namespace {

/// Replaces a length of -1, and checks that the size stays the same.
Shape resolveShape(const NDArray& x, const Shape& given) {
    constexpr const char* op = "reshape";
    Shape shape = given;
    const auto* const open = std::ranges::find(given, -1);
    if (open != given.end()) {
        shape[open - given.begin()] = 1;
    }
    if (std::ranges::find(shape, -1) != shape.end()) {
        fail("{}: only one length can be -1, but the shape is {}", op, given);
    }
    checkedByteSize(op, shape, x.dtype());
    const std::int64_t known = elementCount(shape);
    if (open != given.end() && known > 0) {
        shape[open - given.begin()] = x.size() / known;
    }
    if (elementCount(shape) != x.size() || (open != given.end() && known == 0)) {
        fail("{}: an array of shape {} has {} elements, which do not make the shape {}", op,
             x.shape(), x.size(), given);
    }
    return shape;
}

/// The strides that show the same elements in another shape, if there are any.
std::optional<Strides> stridesFor(const NDArray& x, const Shape& shape) {
    Strides strides = compactStrides(shape);
    if (x.isContiguous()) {
        return strides;
    }
    // From the last axis on, the old axes form runs with one even step. Each new axis must lie in
    // one.
    std::size_t old = x.ndim();
    std::int64_t left = 1;  // of the current run
    std::int64_t step = 1;
    for (std::size_t axis = shape.size(); axis-- > 0;) {
        while (left % shape[axis] != 0) {
            --old;
            if (left == 1) {
                step = x.strides()[old];
            } else if (x.shape()[old] > 1 && x.strides()[old] != step * left) {
                return std::nullopt;
            }
            left *= x.shape()[old];
        }
        strides[axis] = step;
        step *= shape[axis];
        left /= shape[axis];
    }
    return strides;
}

NDArray permute(const char* op, const NDArray& x, const Axes& order) {
    checkUsable(op, x);
    NDArray result = viewOf(x, permuted(layoutOf(x), order));
    if (!tracks(x)) {
        return result;
    }
    Axes inverse = order;
    for (std::size_t axis = 0; axis < order.size(); ++axis) {
        inverse[order[axis]] = static_cast<std::int64_t>(axis);
    }
    return withGradient(op, std::move(result), {x}, {}, [inverse](const Backward& backward) {
        backward.give(0, transpose(backward.gradient(), inverse));
    });
}

NDArray withoutAxes(const NDArray& x, AxisSet axes) {
    Shape shape;
    for (std::size_t axis = 0; axis < x.ndim(); ++axis) {
        if (!contains(axes, axis)) {
            shape.append(x.shape()[axis]);
        } else if (x.shape()[axis] != 1) {
            fail("squeeze: axis {} of the shape {} does not have the length 1", axis, x.shape());
        }
    }
    return reshapeAs("squeeze", x, shape);
}

void passThrough(const Backward& backward) {
    backward.give(0, backward.gradient());
}

}  // namespace

Layout detail::permuted(const Layout& layout, const Axes& order) {
    Layout result{.offset = layout.offset};
    for (const std::int64_t axis : order) {
        result.append(layout.shape[axis], layout.strides[axis]);
    }
    return result;
}

void detail::checkRank(const char* op, std::size_t rank) {
    if (rank > maxRank) {
        fail("{}: the result would have {} dimensions, but an array can have at most {}", op, rank,
             maxRank);
    }
}

NDArray detail::reshapeAs(const char* op, const NDArray& x, const Shape& shape) {
    checkUsable(op, x);
    const std::optional<Strides> strides = stridesFor(x, shape);
    NDArray result = strides ? viewOf(x, {shape, *strides, ArrayAccess::offset(x)})
                             : viewOf(compactCopy(op, x, x.dtype()), Layout::compact(shape));
    if (!tracks(x)) {
        return result;
    }
    return withGradient(op, std::move(result), {x}, {},
                        [before = x.shape()](const Backward& backward) {
                            backward.give(0, reshape(backward.gradient(), before));
                        });
}

NDArray detail::convert(const char* op, const NDArray& x, DType dtype) {
    checkUsable(op, x);
    if (x.dtype() == dtype) {
        return x;
    }
    return withGradient(op, compactCopy(op, x, dtype), {x}, {}, passThrough);
}

NDArray reshape(const NDArray& x, const Shape& shape) {
    checkUsable("reshape", x);
    return reshapeAs("reshape", x, resolveShape(x, shape));
}

NDArray ravel(const NDArray& x) {
    return reshapeAs("ravel", x, {x.size()});
}

NDArray transpose(const NDArray& x) {
    Axes order;
    while (order.size() < x.ndim()) {
        order.append(x.ndim() - 1 - order.size());
    }
    return permute("transpose", x, order);
}

NDArray transpose(const NDArray& x, const Axes& order) {
    checkUsable("transpose", x);
    checkedAxes("transpose", order, x.ndim());
    if (order.size() != x.ndim()) {
        fail("transpose: the order {} must name each axis of the shape {}", order, x.shape());
    }
    return permute("transpose", x, order);
}

NDArray swapAxes(const NDArray& x, Index first, Index second) {
    constexpr const char* op = "swapAxes";
    checkUsable(op, x);
    Axes order = allAxes(x.ndim());
    std::swap(order[checkedAxis(op, first, x.ndim())], order[checkedAxis(op, second, x.ndim())]);
    return permute(op, x, order);
}

NDArray moveAxis(const NDArray& x, Index source, Index destination) {
    constexpr const char* op = "moveAxis";
    checkUsable(op, x);
    const std::size_t from = checkedAxis(op, source, x.ndim());
    const std::size_t to = checkedAxis(op, destination, x.ndim());
    Axes order;
    for (std::size_t other = 0; order.size() < x.ndim();) {
        other += other == from ? 1 : 0;
        order.append(order.size() == to ? from : other++);
    }
    return permute(op, x, order);
}

NDArray expandDims(const NDArray& x, const Axes& axes) {
    constexpr const char* op = "expandDims";
    checkUsable(op, x);
    const std::size_t rank = x.ndim() + axes.size();
    checkRank(op, rank);
    const AxisSet added = checkedAxes(op, axes, rank);
    Shape shape;
    for (std::size_t old = 0; shape.size() < rank;) {
        shape.append(contains(added, shape.size()) ? 1 : x.shape()[old++]);
    }
    return reshapeAs(op, x, shape);
}

NDArray squeeze(const NDArray& x) {
    AxisSet axes = 0;
    for (std::size_t axis = 0; axis < x.ndim(); ++axis) {
        axes |= x.shape()[axis] == 1 ? 1U << axis : 0;
    }
    return withoutAxes(x, axes);
}

NDArray squeeze(const NDArray& x, const Axes& axes) {
    checkUsable("squeeze", x);
    return withoutAxes(x, checkedAxes("squeeze", axes, x.ndim()));
}

NDArray broadcastTo(const NDArray& x, const Shape& shape) {
    constexpr const char* op = "broadcastTo";
    checkUsable(op, x);
    checkedByteSize(op, shape, x.dtype());
    const Strides strides = broadcastStrides(op, x.shape(), x.strides(), shape);
    return withGradient(op, viewOf(x, {shape, strides, ArrayAccess::offset(x)}), {x}, {},
                        passThrough);
}

NDArray asContiguous(const NDArray& x) {
    constexpr const char* op = "asContiguous";
    checkUsable(op, x);
    return x.isContiguous() ? x : withHistoryOf(x, compactCopy(op, x, x.dtype()));
}

NDArray astype(const NDArray& x, DType dtype) {
    return convert("astype", x, dtype);
}

}  // namespace nd
