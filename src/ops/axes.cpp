// Views that keep every element, and only rename, reorder or repeat the axes.

#include <nd/views.hpp>

#include "core/fail.hpp"
#include "primitive/compose.hpp"

namespace nd {

using namespace detail;

NDArray reshape(const NDArray& x, const Shape& shape) {
    return reshapeAs("reshape", x, shape);
}

NDArray ravel(const NDArray& x) {
    return reshapeAs("ravel", x, {-1});
}

NDArray transpose(const NDArray& x) {
    return apply("transpose", prim::Transpose{}, {x});
}

NDArray transpose(const NDArray& x, const Axes& order) {
    if (order.empty() && x.ndim() > 0) {
        fail("transpose: the order () must name each axis of the shape {}", x.shape());
    }
    return apply("transpose", prim::Transpose{order}, {x});
}

NDArray swapAxes(const NDArray& x, Index first, Index second) {
    constexpr const char* op = "swapAxes";
    checkUsable(op, x);
    Axes order = allAxes(x.ndim());
    std::swap(order[checkedAxis(op, first, x.ndim())], order[checkedAxis(op, second, x.ndim())]);
    return apply(op, prim::Transpose{order}, {x});
}

NDArray moveAxis(const NDArray& x, const Axes& source, const Axes& destination) {
    constexpr const char* op = "moveAxis";
    checkUsable(op, x);
    const AxisSet moved = checkedAxes(op, source, x.ndim());
    const AxisSet taken = checkedAxes(op, destination, x.ndim());
    if (source.size() != destination.size()) {
        fail("{}: the axes {} cannot go to the places {}", op, source, destination);
    }
    Axes order = allAxes(x.ndim());
    for (std::size_t i = 0; i < source.size(); ++i) {
        order[destination[i]] = static_cast<std::int64_t>(checkedAxis(op, source[i], x.ndim()));
    }
    for (std::size_t place = 0, other = 0; place < x.ndim(); ++place) {
        if (!contains(taken, place)) {
            while (contains(moved, other)) {
                ++other;
            }
            order[place] = static_cast<std::int64_t>(other++);
        }
    }
    return apply(op, prim::Transpose{order}, {x});
}

NDArray expandDims(const NDArray& x, const Axes& axes) {
    return apply("expandDims", prim::Unsqueeze{}, {x, axes});
}

NDArray squeeze(const NDArray& x) {
    return apply("squeeze", prim::Squeeze{}, {x});
}

NDArray squeeze(const NDArray& x, const Axes& axes) {
    return axes.empty() ? apply("squeeze", prim::Unsqueeze{}, {x, axes})
                        : apply("squeeze", prim::Squeeze{}, {x, axes});
}

NDArray broadcastTo(const NDArray& x, const Shape& shape) {
    return apply("broadcastTo", prim::Broadcast{}, {x, shape});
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
