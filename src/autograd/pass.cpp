#include "autograd/pass.hpp"

#include "array/copy.hpp"
#include "core/fail.hpp"

namespace nd::detail {

Ref Pass::call(OpNode& op, NDArray&& gradient) {
    op.checkRunnable();  // a backward function of the user's may have done anything meanwhile
    op_ = &op;
    gradient_ = std::move(gradient);
    if (gradient_.dtype() != op.dtype()) {
        gradient_ = withHistoryOf(gradient_, compactCopy("backward", gradient_, op.dtype()));
    }
    op.callFunction(Backward{*this});
    if (!collects(continuation_)) {
        gradient_ = {};
        continuation_ = {};
    }
    return std::exchange(continuation_, {});
}

void Pass::makeExclusive(NDArray& sum, const TapeNode& node) {
    constexpr const char* op = "backward";
    const DType wide = computeType(node.dtype());
    if (!sum.defined()) {
        sum = zeros(node.shape(), wide, node.device());
    } else if (const Buffer& buffer = bufferOf(op, sum);
               buffer.isShared() || buffer.state() == Buffer::State::Foreign ||
               !sum.isContiguous() || sum.dtype() != wide) {
        sum = withHistoryOf(sum, compactCopy(op, sum, wide));
    }
    if (!isRecorded()) {
        ArrayAccess::node(sum) = {};  // a function of the user's may have given a tracked array
    }
}

NDArray seedFor(const char* op, const NDArray& y, const NDArray* given) {
    checkUsable(op, y);
    if (given != nullptr) {
        checkUsable(op, *given);
    } else if (y.size() != 1) {
        fail(
            "{}: the array must be one number, but its shape is {}. Reduce it with sum or mean, or "
            "pass its gradient",
            op, y.shape());
    }
    if (!collects(nodeOf(y))) {
        fail(
            "{}: the array depends on nothing that requires a gradient. Call setRequiresGrad on "
            "the inputs, and compute it outside NoGrad. A layer or a graph must be run with "
            "training = true",
            op);
    }
    checkUnchangedSinceComputed(op, y);
    const Device device = asNode(nodeOf(y))->device();
    if (given == nullptr) {
        NDArray one = allocate(op, y.shape(), y.dtype(), device);
        fill(op, one, 1);
        return one;
    }
    if (given->shape() != y.shape()) {
        fail("{}: the array has the shape {}, but the gradient has {}", op, y.shape(),
             given->shape());
    }
    // A copy, since the caller's array may be the very gradient that the pass is about to change.
    return withHistoryOf(*given, compactCopy(op, *given, y.dtype())).to(device);
}

}  // namespace nd::detail
