#include <nd/assembly.hpp>
#include <nd/elementwise.hpp>
#include <nd/views.hpp>

#include "core/fail.hpp"
#include "linalg/matrices.hpp"

namespace nd::linalg {

using namespace detail;

NDArray trace(const NDArray& a, Index offset) {
    const MatrixCall checked{"trace", a};
    return sum(diagonal(a, offset), -1);
}

NDArray cross(const NDArray& a, const NDArray& b, Index axis) {
    constexpr const char* op = "cross";
    for (const NDArray* const x : {&a, &b}) {
        checkUsable(op, *x);
        if (x->shape()[checkedAxis(op, axis, x->ndim())] != 3 ||
            (axis >= 0 && a.ndim() != b.ndim())) {
            fail(
                "{}: the shapes {} and {} must both have the length 3 along axis {}, which must be "
                "negative if they broadcast",
                op, a.shape(), b.shape(), +axis);
        }
    }
    const DType dtype = promoteTypes(a.dtype(), b.dtype());
    const NDArray x = convert(op, a, computeType(dtype));
    return convert(op, roll(x * roll(b, -1, axis) - roll(x, -1, axis) * b, -1, axis), dtype);
}

}  // namespace nd::linalg
