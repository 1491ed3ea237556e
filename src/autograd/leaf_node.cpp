#include <algorithm>

#include <nd/elementwise.hpp>

#include "array/copy.hpp"
#include "autograd/tape.hpp"
#include "core/fail.hpp"
#include "workspace/scopes/thread_state.hpp"

namespace nd {

using namespace detail;

LeafNode::LeafNode(const NDArray& array, Role role) noexcept
    : TapeNode(array, true, role == Role::Statistic),
      buffer_(ArrayAccess::buffer(array).get()),
      role_(role),
      isTended_(runningNetwork != nullptr) {}

Ref LeafNode::create(const NDArray& array, Role role) {
    Ref leaf{&ThreadState::get().heapHome().make<LeafNode>(0, array, role)};
    Buffer& buffer = asBuffer(ArrayAccess::buffer(array));
    // Later handles get the leaf from this one, and earlier ones from the list. Nothing tells when
    // a view has gone, so the list takes no more views than there are handles, or than it is quick
    // to search.
    constexpr std::size_t mostViews = 256;
    const std::uint64_t identity = ArrayAccess::identity(array);
    const bool hasRoom =
        identity == 0 || buffer.leaves().size() < std::min<std::size_t>(buffer.owners(), mostViews);
    if (buffer.isShared() && hasRoom && !buffer.leaves().add(identity, leaf)) {
        fail<OutOfMemoryError>("setRequiresGrad: out of memory");
    }
    buffer.becomeLeaf();
    return leaf;
}

LeafNode& LeafNode::of(const char* op, const NDArray& array) {
    bufferOf(op, array);
    TapeNode* const node = asNode(nodeOf(array));
    if (node == nullptr) {
        fail("{}: the array collects no gradient. Call setRequiresGrad on it before it is used",
             op);
    }
    if (node->asLeaf() == nullptr) {
        fail(
            "{}: the array is the result of {}, and only arrays on which setRequiresGrad was "
            "called keep their gradient",
            op, static_cast<OpNode*>(node)->name());
    }
    if (node->asLeaf()->role_ == Role::Statistic) {
        fail("{}: the array is a layer's statistic, which collects no gradient", op);
    }
    return *node->asLeaf();
}

LeafNode* LeafNode::ownedBy(const NDArray& array) noexcept {
    TapeNode* const node = asNode(nodeOf(array));
    LeafNode* const leaf = node == nullptr ? nullptr : node->asLeaf();
    if (leaf == nullptr) {
        return nullptr;
    }
    // A copy may get the address that the original had. It is sealed, unless it takes the place of
    // an original that was in a workspace.
    const Buffer& buffer = asBuffer(ArrayAccess::buffer(array));
    const bool isOwn = buffer.isLeaf() ? &buffer == leaf->buffer_
                                       : !buffer.isSealed() && leaf->role_ == Role::Free;
    return isOwn ? leaf : nullptr;
}

void LeafNode::becomeParameter(const NDArray& array) noexcept {
    if (role_ == Role::Free) {
        role_ = Role::Parameter;
        buffer_ = ArrayAccess::buffer(array).get();
        asBuffer(ArrayAccess::buffer(array)).becomeLeaf();
    }
}

bool detail::isStatistic(const NDArray& array) noexcept {
    const LeafNode* const leaf = LeafNode::ownedBy(array);
    return leaf != nullptr && leaf->role() == LeafNode::Role::Statistic;
}

// A compiled function that fails leaves writes undone that have been counted here.
bool LeafNode::hasGradient() noexcept {
    if (!gradient_.defined()) {
        return false;
    }
    Buffer& buffer = asBuffer(ArrayAccess::buffer(gradient_));
    const bool isWritten = buffer.version() != emptyVersion_;
    if (buffer.takeMissedWrite()) [[unlikely]] {
        isIncomplete_ = isWritten;
        zeroed_ = false;
    }
    return isWritten;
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

void LeafNode::receive(const NDArray& gradient) {
    if (hasGradient()) {
        gradient_ += gradient;
    } else {
        copyInto("backward", gradient, storage());
    }
}

NDArray& LeafNode::runningSum() {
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
        isIncomplete_ = false;
        emptyVersion_ = buffer.version();
        zeroed_ = false;
        if (buffer.isShared()) {
            gradient();
        }
    }
}

void LeafNode::noteStrayUse(std::string_view layer) {
    const std::scoped_lock lock{mutex_};
    if (strayIn_ != layer) {
        try {
            strayIn_ = layer;
        } catch (const std::bad_alloc&) {
            strayIn_.clear();
        }
    }
}

void LeafNode::throwStray(const char* op) {
    const std::scoped_lock lock{mutex_};
    fail(
        "backward: {} gave {} a parameter of shape {} that is not among the network's "
        "parameters(), so it would not be trained or saved. {}. If it is meant to stay as it is, "
        "freeze it with setRequiresGrad(false)",
        strayIn_.empty() ? "a layer" : "layer \"" + strayIn_ + '"', op, shape(),
        role_ == Role::Free
            ? "Register it with addParameter, give it to an optimizer, or to update it yourself, "
              "call its zeroGrad first"
            : "Register the layer that has it with addLayer, as in `nd::Sublayer<nd::Dense> dense "
              "= addLayer(\"dense\", nd::Dense{4, 4})`, or a graph with addLayers");
}

void LeafNode::dispose() noexcept {
    gradient_ = {};
    goHome();
}

void NDArray::setCollecting(bool required) const {
    constexpr const char* op = "setRequiresGrad";
    checkUsable(op, *this);
    if (LeafNode* const own = LeafNode::ownedBy(*this)) {
        own->setFrozen(!required || own->role() == LeafNode::Role::Statistic);
        return;
    }
    if (!required) {
        if (node_) {
            node_ = {};
        }
        return;
    }
    if (!isFloating(dtype_)) {
        fail("{}: only floating arrays have gradients, but this one is {}", op, dtype_);
    }
    if (TapeNode* const node = asNode(node_); node != nullptr && node->asLeaf() == nullptr) {
        fail(
            "{}: the array is the result of {}, and already carries a gradient. To start anew from "
            "it, call stopGradient first",
            op, static_cast<OpNode*>(node)->name());
    }
    node_ = LeafNode::create(*this, LeafNode::Role::Free);
}

NDArray NDArray::grad() const {
    LeafNode& leaf = LeafNode::of("grad", *this);
    leaf.isTended_ = true;
    const std::scoped_lock lock{leaf.mutex_};
    if (leaf.isIncomplete()) {
        fail(
            "grad: a backward failed after it had added to this gradient, which is so incomplete. "
            "Call zeroGrad, and run the passes again");
    }
    return leaf.gradient();
}

void NDArray::zeroGrad() const {
    LeafNode& leaf = LeafNode::of("zeroGrad", *this);
    leaf.isTended_ = true;
    const std::scoped_lock lock{leaf.mutex_};
    leaf.clear();
}

}  // namespace nd
