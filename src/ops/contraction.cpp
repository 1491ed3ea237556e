// Products that are one `matmul` or one broadcast, after some axes have been moved and joined.

#include <nd/assembly.hpp>
#include <nd/complex.hpp>
#include <nd/elementwise.hpp>
#include <nd/matmul.hpp>
#include <nd/views.hpp>

#include "ops/indexing.hpp"

namespace nd {

using namespace detail;

namespace {

/// The axes that are summed over and the others, each in its order.
struct Parted {
    Parted(const NDArray& x, const Axes& summed) {
        const AxisSet set = checkedAxes("tensordot", summed, x.ndim());
        Axes order;
        for (std::size_t axis = 0; axis < x.ndim(); ++axis) {
            if (!contains(set, axis)) {
                order.append(axis);
                kept.append(x.shape()[axis]);
            }
        }
        for (const std::int64_t axis : summed) {
            order.append(axis);
            terms.append(x.shape()[axis]);
        }
        rows =
            reshapeAs("tensordot", transpose(x, order), {elementCount(kept), elementCount(terms)});
    }

    Shape kept;
    Shape terms;
    NDArray rows;
};

}  // namespace

NDArray matrixTranspose(const NDArray& x) {
    checkUsable("matrixTranspose", x);
    if (x.ndim() < 2) {
        fail("matrixTranspose: it needs matrices, but has the shape {}", x.shape());
    }
    return swapAxes(x, -2, -1);
}

NDArray tensordot(const NDArray& a, const NDArray& b, const Axes& ofA, const Axes& ofB) {
    constexpr const char* op = "tensordot";
    checkUsable(op, a);
    checkUsable(op, b);
    const Parted left{a, ofA};
    const Parted right{b, ofB};
    if (left.terms != right.terms) {
        fail("{}: the axes to sum over have the lengths {} and {}", op, left.terms, right.terms);
    }
    checkRank(op, left.kept.size() + right.kept.size());
    return reshapeAs(op, matmul(left.rows, transpose(right.rows)), joined(left.kept, right.kept));
}

NDArray tensordot(const NDArray& a, const NDArray& b, Index count) {
    if (count < 0 || std::cmp_greater(+count, std::min(a.ndim(), b.ndim()))) {
        fail("tensordot: the shapes {} and {} have no {} axes to sum over", a.shape(), b.shape(),
             +count);
    }
    Axes last;
    for (std::int64_t axis = -count; axis < 0; ++axis) {
        last.append(axis);
    }
    return tensordot(a, b, last, allAxes(last.size()));
}

NDArray inner(const NDArray& a, const NDArray& b) {
    return a.ndim() == 0 || b.ndim() == 0 ? a * b : tensordot(a, b, -1, -1);
}

NDArray vecdot(const NDArray& a, const NDArray& b, Index axis) {
    constexpr const char* op = "vecdot";
    checkUsable(op, a);
    checkUsable(op, b);
    if (a.shape()[checkedAxis(op, axis, a.ndim())] != b.shape()[checkedAxis(op, axis, b.ndim())]) {
        fail("{}: the shapes {} and {} differ along axis {}", op, a.shape(), b.shape(), +axis);
    }
    const DType dtype = promoteTypes(a.dtype(), b.dtype());
    const NDArray left = convert(op, moveAxis(conj(a), axis, -1), computeType(dtype));
    return convert(op, sum(left * moveAxis(b, axis, -1), -1), dtype);
}

// Each is stretched to the result's shape, which takes no more than its own number of axes.
NDArray kron(const NDArray& a, const NDArray& b) {
    checkUsable("kron", a);
    checkUsable("kron", b);
    const std::size_t rank = std::max(a.ndim(), b.ndim());
    NDArray left = expandDims(a, allAxes(rank - a.ndim()));
    const NDArray right = expandDims(b, allAxes(rank - b.ndim()));
    const Shape tiles = left.shape();
    for (std::size_t axis = 0; axis < rank; ++axis) {
        left = repeat(left, right.shape()[axis], axis);
    }
    return left * tile(right, tiles);
}

}  // namespace nd
