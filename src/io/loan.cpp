#include "io/loan.hpp"

#include <new>

#include "array/access.hpp"
#include "core/fail.hpp"

namespace nd {

using namespace detail;

void detail::checkLendable(const char* op, const NDArray& array) {
    if (checkUsable(op, array); array.device() != Device::cpu()) {
        fail("{}: only arrays on the host can be lent, but this one is on {}", op, array.device());
    }
}

Loan detail::lendFor(const char* op, const NDArray& array, Lending lending) try {
    checkLendable(op, array);
    Buffer& buffer = bufferOf(op, array);
    const bool isReadOnly = lending == Lending::ReadOnly || buffer.isReadOnly() ||
                            hasStride(array, [](std::int64_t stride) { return stride == 0; });
    std::byte* const data = hostData(op, array, isReadOnly ? Access::Read : Access::Write);
    buffer.pin(extentOf(op, array));
    // The pointer calls this also if it fails to allocate.
    const auto unpin = [held = ArrayAccess::buffer(array)](void* /*data*/) {
        asBuffer(held).unpin();
    };
    return {{data, unpin}, isReadOnly};
} catch (const std::bad_alloc&) {
    fail<OutOfMemoryError>("{}: out of memory", op);
}

Loan lend(const NDArray& array, Lending lending) {
    return lendFor("lend", array, lending);
}

}  // namespace nd
