#pragma once

// The work of some primitives on any tensors, for the primitives that do it as a part of theirs. An
// `output` may be `Context::nowhere`.

#include "primitive/context.hpp"
#include "primitive/primitives.hpp"

namespace nd::detail {

/// NumPy's matmul, plus a bias unless that is null.
Tensor matmulOf(const Context& context, const Tensor& a, const Tensor& b, const Tensor* bias,
                std::size_t output);

/// The same for operands of two axes or more that fit, in a dtype that the kernel takes. The bias
/// and `out` are compact.
void matmulInto(const Context& context, const Tensor& a, const Tensor& b, const void* bias,
                const Tensor& out, const prim::Matmul& how = {});

Tensor softmaxOf(const Context& context, const prim::Softmax& softmax, const Tensor& x,
                 std::size_t output);

/// Two tensors of one dtype, broadcast against each other.
inline Tensor sumOf(const Context& context, const Tensor& a, const Tensor& b, std::size_t output) {
    const Shape shape = context.broadcastShapes(a.shape, b.shape);
    const Tensor out = context.make(output, shape, a.dtype, arrangementOf(shape.size(), a));
    context.map(MapOp::Add, {a, b}, out);
    return out;
}

}  // namespace nd::detail
