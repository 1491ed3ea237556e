#pragma once

#include <array>

#include "cuda/kernels/functions.hpp"

namespace nd::detail::cuda {

struct TypedBits {
    Bits bits;
    DType dtype;
};

/// One element of `Backend::map`, for any dtypes. `T` is `compute`, or int64 for any integer or
/// bool.
template <class T>
ND_DEVICE Bits mapBits(MapOp op, DType compute, const std::array<TypedBits, 3>& in, DType result) {
    const auto input = [&](std::size_t k) { return valueOf<T>(in[k].bits, in[k].dtype, compute); };
    const T x = op == MapOp::Where ? static_cast<T>(recode(in[0].bits, in[0].dtype, DType::Bool))
                                   : input(0);
    const T y = apply(op, x, input(1), input(2));
    // The bits above a narrow integer's are ignored from here on.
    const Bits bits = compute == DType::Bool ? bitsOf(y) & 1 : bitsOf(y);
    return givesBool(op) ? recode(y != 0 ? 1 : 0, DType::Bool, result)
                         : recode(bits, compute, result);
}

}  // namespace nd::detail::cuda
