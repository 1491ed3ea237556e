#include <nd/autograd.hpp>

#include <algorithm>

#include <nd/complex.hpp>
#include <nd/reduction.hpp>
#include <nd/views.hpp>

#include "array/tracer.hpp"
#include "autograd/pass.hpp"
#include "core/dtypes.hpp"
#include "core/fail.hpp"

namespace nd {

using namespace detail;

namespace {

/// Undoes a broadcast from `shape`.
NDArray sumTo(const char* op, const NDArray& gradient, const Shape& shape) {
    bool fits = gradient.ndim() >= shape.size();
    const std::size_t lead = gradient.ndim() - shape.size();
    Axes axes;
    for (std::size_t axis = 0; fits && axis < gradient.ndim(); ++axis) {
        if (axis < lead || shape[axis - lead] != gradient.shape()[axis]) {
            fits = axis < lead || shape[axis - lead] == 1;
            axes.append(axis);
        }
    }
    if (!fits) {
        fail("backward: {} gave a gradient of shape {} for an input of shape {}", op,
             gradient.shape(), shape);
    }
    return reshape(sum(gradient, axes), shape);
}

}  // namespace

NoGrad::NoGrad() noexcept {
    ++noGradDepth;
}

NoGrad::~NoGrad() {
    --noGradDepth;
}

NDArray stopGradient(const NDArray& x) {
    checkUsable("stopGradient", x);
    return activeTracer != nullptr ? x : viewOf(x, layoutOf(x));  // a trace records no gradient
}

const NDArray& Backward::gradient() const noexcept {
    return pass_.gradient();
}

const NDArray& Backward::saved(std::size_t index) const {
    return pass_.saved(index);
}

bool Backward::needs(std::size_t input) const {
    return pass_.target(input) != nullptr;
}

void Backward::give(std::size_t input, NDArray gradient) const {
    TapeNode* const node = pass_.target(input);
    if (node == nullptr) {
        return;
    }
    checkUsable("backward", gradient);
    if (gradient.shape() != node->shape()) {
        gradient = sumTo(pass_.op().name(), gradient, node->shape());
    }
    if (gradient.dtype() != node->dtype()) {
        gradient = astype(isComplex(node->dtype()) ? gradient : real(gradient),
                          computeType(node->dtype()));
    }
    if (gradient.device() != node->device()) {
        gradient = gradient.to(node->device());
    }
    pass_.give(*node, std::move(gradient));
}

void detail::checkUnchangedSinceComputed(const char* op, const NDArray& x) {
    if (collects(nodeOf(x)) && bufferOf(op, x).changedSinceSeal()) {
        fail(
            "{}: the array was written to after the op that computed it, so its gradient would be "
            "wrong. Make a new array instead, or read it with data<const T>()",
            op);
    }
}

NDArray detail::record(const char* op, NDArray result, ArrayList inputs, ArrayList saved,
                       const BackwardType& type, void* function) {
    Buffer& buffer = bufferOf(op, result);
    if (!isInexact(result.dtype()) ||
        std::ranges::none_of(inputs, [](const NDArray& input) { return tracks(input); })) {
        return result;
    }
    bool isView = false;
    for (const NDArray& input : inputs) {
        if (input.defined()) {
            checkUnchangedSinceComputed(op, input);
            isView = isView || (nodeOf(input) && &bufferOf(op, input) == &buffer);
        }
    }
    ArrayAccess::node(result) = OpNode::create(op, result, inputs, saved, type, function);
    ArrayAccess::setApart(result);  // the op may have been given a handle to one of its inputs
    if (!isView) {
        buffer.seal();
    }
    return result;
}

}  // namespace nd
