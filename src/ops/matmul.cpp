#include <nd/matmul.hpp>

#include <nd/elementwise.hpp>
#include <nd/views.hpp>

#include "array/copy.hpp"
#include "core/dtypes.hpp"
#include "core/fail.hpp"
#include "ops/axes.hpp"
#include "ops/map.hpp"
#include "ops/tape.hpp"

namespace nd {

using namespace detail;

namespace {

enum class Write : std::uint8_t { Overwrite, Accumulate };

/// The shape without its last `count` axes.
Shape leading(const Shape& shape, std::size_t count) {
    return axesOf(shape, 0, shape.size() - std::min(count, shape.size()));
}

/// Checks the operands, and returns the shape of their product.
Shape productShape(const char* op, const NDArray& a, const NDArray& b) {
    checkUsable(op, a);
    checkUsable(op, b);
    if (a.ndim() == 0 || b.ndim() == 0) {
        fail("{}: both arrays need a dimension, but the shapes are {} and {}", op, a.shape(),
             b.shape());
    }
    if (a.shape()[-1] != b.shape()[b.ndim() == 1 ? 0 : -2]) {
        fail("{}: inner dimensions differ: {} and {}{}", op, a.shape(), b.shape(),
             a.shape()[-1] == b.shape()[-1] ? ". Transpose the second argument?" : "");
    }
    Shape shape = broadcastShapes(op, leading(a.shape(), 2), leading(b.shape(), 2));
    if (a.ndim() > 1) {
        shape.append(a.shape()[-2]);
    }
    if (b.ndim() > 1) {
        shape.append(b.shape()[-1]);
    }
    return shape;
}

/// The strides of a stack of matrices, with its batch axes broadcast to those of `out`.
Strides batchStrides(const char* op, const NDArray& x, const NDArray& out) {
    if (out.ndim() == 2) {
        return x.strides();
    }
    Shape shape = out.shape();
    shape[-2] = x.shape()[-2];
    shape[-1] = x.shape()[-1];
    return broadcastStrides(op, x.shape(), x.strides(), shape);
}

/// All have one dtype that the kernel takes, and at least two dimensions; the bias, which may be
/// undefined, and `out` are compact.
void multiplyInto(const char* op, const NDArray& a, const NDArray& b, const NDArray& bias,
                  const NDArray& out, Write write) {
    const Strides aStrides = batchStrides(op, a, out);
    const Strides bStrides = batchStrides(op, b, out);
    checkSameDevice(op, a, b, bias, out);
    OpScratch scratch{op, out};
    backendOf(out).matmul({.batch = Extents{out.shape()}.first(out.ndim() - 2),
                           .rows = out.shape()[-2],
                           .columns = out.shape()[-1],
                           .depth = a.shape()[-1],
                           .a = {readData(op, a), a.dtype(), aStrides.data()},
                           .b = {readData(op, b), b.dtype(), bStrides.data()},
                           .out = {writeData(op, out), out.dtype()},
                           .bias = bias.defined() ? readData(op, bias) : nullptr,
                           .accumulate = write == Write::Accumulate},
                          scratch);
}

bool canWriteDirectly(const char* op, const NDArray& a, const NDArray& b, const NDArray& out) {
    return a.ndim() > 1 && b.ndim() > 1 && out.isContiguous() && out.dtype() == a.dtype() &&
           out.dtype() == b.dtype() && out.dtype() == accumulatorType(out.dtype()) &&
           out.device() == a.device() && !mayOverlap(op, a, out) && !mayOverlap(op, b, out);
}

/// A parameter's gradient is as large as the parameter, so it is computed straight into its place.
void giveProduct(const Backward& backward, std::size_t input, const NDArray& a, const NDArray& b) {
    constexpr const char* op = "matmul";
    LeafNode* const leaf = leafInput(backward, input);
    if (leaf != nullptr && leaf->shape() == productShape(op, a, b) &&
        canWriteDirectly(op, a, b, leaf->storage())) {
        multiplyInto(op, a, b, {}, leaf->storage(),
                     leaf->hasGradient() ? Write::Accumulate : Write::Overwrite);
    } else {
        backward.give(input, matmul(a, b));
    }
}

void productBackward(const Backward& backward) {
    const NDArray& gradient = backward.gradient();
    backward.give(2, gradient);
    if (backward.needs(1)) {
        giveProduct(backward, 1, swapAxes(backward.saved(0), -1, -2), gradient);
    }
    if (backward.needs(0)) {
        giveProduct(backward, 0, gradient, swapAxes(backward.saved(1), -1, -2));
    }
}

/// The product of operands as `multiplyInto` takes them.
NDArray plainProduct(const char* op, const NDArray& a, const NDArray& b, const NDArray& bias,
                     const Shape& shape) {
    NDArray result = allocate(op, shape, a.dtype(), a.device());
    multiplyInto(op, a, b, bias, result, Write::Overwrite);
    if (!tracks(a, b, bias)) {
        return result;
    }
    return withGradient(op, std::move(result), {a, b, bias},
                        {b.requiresGrad() ? a : NDArray{}, a.requiresGrad() ? b : NDArray{}},
                        productBackward);
}

/// The product of any operands that `productShape` accepts. The bias may be undefined.
NDArray product(const char* op, const NDArray& a, const NDArray& b, const NDArray& bias,
                const Shape& shape) {
    const DType dtype = promoteTypes(promoteTypes(a.dtype(), b.dtype()),
                                     bias.defined() ? bias.dtype() : DType::Bool);
    const DType compute = accumulatorType(dtype);
    const bool plainBias = !bias.defined() || (bias.dtype() == compute && bias.isContiguous());
    if (a.dtype() != compute || b.dtype() != compute || !plainBias) {
        const NDArray added = bias.defined() ? asContiguous(convert(op, bias, compute)) : bias;
        return convert(
            op, product(op, convert(op, a, compute), convert(op, b, compute), added, shape), dtype);
    }
    if (b.ndim() == 1) {
        return reshapeAs(op, matmul(a, reshapeAs(op, b, {b.size(), 1})), shape);
    }
    // Against one matrix, all the leading axes of `a` are rows of a single product.
    if (a.ndim() == 1 || (a.ndim() > 2 && b.ndim() == 2)) {
        const NDArray rows = reshapeAs(op, a, {elementCount(leading(a.shape(), 1)), a.shape()[-1]});
        return reshapeAs(op, plainProduct(op, rows, b, bias, productShape(op, rows, b)), shape);
    }
    return plainProduct(op, a, b, bias, shape);
}

}  // namespace

NDArray matmul(const NDArray& a, const NDArray& b, Out out) {
    constexpr const char* op = "matmul";
    const Shape shape = productShape(op, a, b);
    const NDArray* const target = ArrayAccess::array(out);
    if (target == nullptr) {
        return product(op, a, b, {}, shape);
    }
    checkUntracked(op, a);
    checkUntracked(op, b);
    checkSameDevice(op, a, *target);
    checkOut(op, *target, shape, promoteTypes(a.dtype(), b.dtype()));
    if (canWriteDirectly(op, a, b, *target)) {
        multiplyInto(op, a, b, {}, *target, Write::Overwrite);
    } else {
        copyInto(op, product(op, a, b, {}, shape), *target);
    }
    return *target;
}

NDArray linear(const NDArray& x, const NDArray& weight, const NDArray& bias) {
    constexpr const char* op = "linear";
    checkUsable(op, weight);
    if (bias.defined()) {
        checkUsable(op, bias);
    }
    if (weight.ndim() != 2 || (bias.defined() && bias.shape() != Shape{weight.shape()[1]})) {
        fail(
            "{}: the weight must have a shape (in, out) and the bias (out,), but they have {} and "
            "{}",
            op, weight.shape(), bias.defined() ? toString(bias.shape()) : "none");
    }
    return product(op, x, weight, bias, productShape(op, x, weight));
}

NDArray outer(const NDArray& a, const NDArray& b) {
    return reshapeAs("outer", a, {a.size(), 1}) * reshapeAs("outer", b, {b.size()});
}

}  // namespace nd
