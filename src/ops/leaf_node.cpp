#include <nd/elementwise.hpp>

#include "array/copy.hpp"
#include "core/fail.hpp"
#include "ops/tape.hpp"
#include "workspace/thread_state.hpp"

namespace nd {

using namespace detail;

/// A recording that overwrites a gradient is wrong for one that has something to add to.
class LeafNode::Replayed final : public Follower {
public:
    explicit Replayed(LeafNode& leaf) : leaf_(leaf), held_(&leaf), before_(leaf.contents()) {
        retain(leaf);
    }

    const char* finish() override {
        after_ = leaf_.contents();
        return nullptr;
    }

    bool allowsReplay() const override { return leaf_.contents() == before_; }

    void advance() override {
        if (!after_.isWritten && leaf_.gradient_.defined()) {
            leaf_.emptyVersion_ = bufferOf("grad", leaf_.gradient_).version();
            leaf_.zeroed_ = after_.isZeroed;
        }
    }

private:
    LeafNode& leaf_;
    Ref held_;
    Contents before_;
    Contents after_;
};

LeafNode::LeafNode(const NDArray& array) noexcept
    : Node(array), buffer_(ArrayAccess::buffer(array).get()) {}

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
            "called keep their gradient",
            op, static_cast<OpNode*>(node)->op());
    }
    return *node->asLeaf();
}

bool LeafNode::isFor(const NDArray& array) const noexcept {
    // A copy may get the address that the original had.
    const Buffer& buffer = asBuffer(ArrayAccess::buffer(array));
    return &buffer == buffer_ && buffer.isLeaf();
}

LeafNode::Contents LeafNode::contents() const noexcept {
    if (!gradient_.defined()) {
        return {};
    }
    const Buffer& buffer = asBuffer(ArrayAccess::buffer(gradient_));
    const bool isWritten = buffer.version() != emptyVersion_;
    return {isWritten, zeroed_ && !isWritten, buffer.isShared()};
}

bool LeafNode::hasGradient() {
    if (activeCapture != nullptr) {
        activeCapture->follow<Replayed>(this, *this);
    }
    return contents().isWritten;
}

void LeafNode::moveTo(Device device) {
    if (gradient_.defined()) {
        bufferOf("to", gradient_).moveTo("to", device);
    }
    setDevice(device);
}

const NDArray& LeafNode::storage() {
    if (!gradient_.defined()) {
        gradient_ = allocateOnHeap("grad", shape(), dtype(), device());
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

const NDArray& LeafNode::runningSum() {
    if (!hasGradient()) {
        fill("backward", storage(), 0);
    }
    return gradient_;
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
        asBuffer(buffer_).becomeLeaf();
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
