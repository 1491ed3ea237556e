#include <nd/elementwise.hpp>

#include "array/copy.hpp"
#include "core/fail.hpp"
#include "ops/tape.hpp"
#include "workspace/thread_state.hpp"

namespace nd {

using namespace detail;

LeafNode::LeafNode(const NDArray& array) noexcept
    : Node(array),
      buffer_(ArrayAccess::buffer(array).get()),
      device_(asBuffer(ArrayAccess::buffer(array)).device()) {}

LeafNode& LeafNode::of(const char* op, const NDArray& array) {
    bufferOf(op, array);
    Node* const node = asNode(ArrayAccess::node(array));
    if (node == nullptr) {
        fail("{}: the array collects no gradient. Call setRequiresGrad on it before it is used",
             op);
    }
    if (node->asLeaf() == nullptr) {
        fail(
            "{}: the array is the result of {}, and only arrays on which setRequiresGrad was "
            "called "
            "keep their gradient",
            op, static_cast<OpNode*>(node)->op());
    }
    return *node->asLeaf();
}

bool LeafNode::isFor(const NDArray& array) const noexcept {
    return ArrayAccess::buffer(array).get() == buffer_;
}

bool LeafNode::hasGradient() const noexcept {
    return gradient_.defined() &&
           asBuffer(ArrayAccess::buffer(gradient_)).version() != emptyVersion_;
}

const NDArray& LeafNode::storage() {
    if (!gradient_.defined()) {
        gradient_ = allocateOnHeap("grad", shape(), dtype(), device_);
    }
    return gradient_;
}

void LeafNode::receive(NDArray gradient) {
    if (hasGradient()) {
        gradient_ += gradient;
    } else {
        copyInto("backward", gradient, storage());
    }
}

const NDArray& LeafNode::gradient() {
    if (!hasGradient() && !zeroed_) {
        fill("grad", storage(), 0);
        emptyVersion_ = bufferOf("grad", gradient_).version();
        zeroed_ = true;
    }
    return gradient_;
}

void LeafNode::clear() {
    if (hasGradient()) {
        const Buffer& buffer = bufferOf("zeroGrad", gradient_);
        emptyVersion_ = buffer.version();
        zeroed_ = false;
        if (buffer.isShared()) {
            gradient();
        }
    }
}

void LeafNode::dispose() noexcept {
    gradient_ = {};
    goHome();
}

NDArray& NDArray::setRequiresGrad(bool required) & {
    constexpr const char* op = "setRequiresGrad";
    checkUsable(op, *this);
    if (!required) {
        node_ = {};
        return *this;
    }
    if (!isFloating(dtype_)) {
        fail("{}: only floating arrays have gradients, but this one is {}", op, dtype_);
    }
    if (Node* const node = asNode(node_); node != nullptr && node->asLeaf() == nullptr) {
        fail(
            "{}: the array is the result of {}, and already carries a gradient. To start anew from "
            "it, call stopGradient first",
            op, static_cast<OpNode*>(node)->op());
    } else if (node == nullptr || !node->asLeaf()->isFor(*this)) {
        node_ = Ref{&ThreadState::get().heapHome().make<LeafNode>(0, *this)};
        asBuffer(buffer_).unseal();
    }
    return *this;
}

NDArray NDArray::grad() const {
    return LeafNode::of("grad", *this).gradient();
}

void NDArray::zeroGrad() const {
    LeafNode::of("zeroGrad", *this).clear();
}

}  // namespace nd
