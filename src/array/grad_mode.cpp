#include "array/grad_mode.hpp"

#include "core/fail.hpp"

namespace nd::detail {

const Ref& listedNodeOf(const NDArray& x) noexcept {
    const Ref* const listed =
        asBuffer(ArrayAccess::buffer(x)).leaves().find(ArrayAccess::identity(x));
    return listed != nullptr ? *listed : ArrayAccess::node(x);
}

void checkUntracked(const char* op, const NDArray& source) {
    if (tracks(source)) {
        fail(
            "{}: a write into an existing array records no gradient, but an operand requires one. "
            "Make a new array (a = a + b), or say that none is wanted with NoGrad or stopGradient",
            op);
    }
}

}  // namespace nd::detail
