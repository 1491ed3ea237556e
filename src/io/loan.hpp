#pragma once

#include <nd/loan.hpp>

namespace nd::detail {

/// Throws, naming `op`, unless the array is usable and on the host.
void checkLendable(const char* op, const NDArray& array);

/// `lend`, whose errors name `op`.
Loan lendFor(const char* op, const NDArray& array, Lending lending);

/// Whether the array steps along some axis by a stride that passes the test.
template <class Test>
bool hasStride(const NDArray& x, const Test& test) {
    for (std::size_t axis = 0; axis < x.ndim(); ++axis) {
        if (x.size() > 0 && x.shape()[axis] > 1 && test(x.strides()[axis])) {
            return true;
        }
    }
    return false;
}

}  // namespace nd::detail
