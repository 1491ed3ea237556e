#include <memory>

#include "array/copy.hpp"
#include "autograd/running_pass.hpp"
#include "autograd/tape.hpp"
#include "core/fail.hpp"
#include "workspace/scopes/thread_state.hpp"

namespace nd::detail {
namespace {

// Freeing a node frees its inputs. They queue up here, so that a long chain needs no deep stack.
[[gnu::tls_model("initial-exec")]] constinit thread_local OpNode* nodesToFree = nullptr;
[[gnu::tls_model("initial-exec")]] constinit thread_local bool freeing = false;

bool isWritableFromOutside(const Buffer& buffer) noexcept {
    return buffer.state() == Buffer::State::Foreign || buffer.isPinned();
}

bool areOneArray(const NDArray& a, const NDArray& b) noexcept {
    return ArrayAccess::buffer(a).get() == ArrayAccess::buffer(b).get() &&
           ArrayAccess::offset(a) == ArrayAccess::offset(b) && a.shape() == b.shape() &&
           a.strides() == b.strides();
}

LeafNode* findStray(const RunningNetwork& network, std::span<const Ref> inputs) {
    for (const Ref& input : inputs) {
        LeafNode* const leaf = input ? asNode(input)->asLeaf() : nullptr;
        // Without an optimizer, a free leaf is likely there for the user to read its gradient.
        if (leaf != nullptr && leaf->needsNetwork() && !network.has(*leaf) &&
            (leaf->role() == LeafNode::Role::Parameter || network.hasOptimizer())) {
            leaf->noteStrayUse(network.layerName());
            return leaf;
        }
    }
    return nullptr;
}

}  // namespace

Ref OpNode::create(const char* op, const NDArray& result, ArrayList inputs, ArrayList saved,
                   const BackwardType& type, void* function) {
    WorkspaceCore* const workspace = servingWorkspace();
    Home& home = workspace != nullptr ? *workspace : ThreadState::get().heapHome();
    constexpr std::size_t alignment = alignof(std::max_align_t);
    const std::size_t listBytes = inputs.size() * sizeof(Ref) + saved.size() * sizeof(SavedArray);
    auto& node = home.make<OpNode>(listBytes + alignment + type.size, op, result);

    auto* const tail = reinterpret_cast<std::byte*>(&node) + sizeof(OpNode);
    node.inputs_ = {reinterpret_cast<Ref*>(tail), inputs.size()};
    node.saved_ = {reinterpret_cast<SavedArray*>(tail + node.inputs_.size_bytes()), saved.size()};
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        // An op saves nothing for a frozen input, which so gets no gradient even if it is thawed.
        const Ref& input = nodeOf(inputs[i]);
        std::construct_at(&node.inputs_[i], collects(input) ? input : Ref{});
    }
    for (std::size_t i = 0; i < saved.size(); ++i) {
        SavedArray& kept = *new (&node.saved_[i]) SavedArray{saved[i]};
        ArrayAccess::node(kept.array) = {};
        kept.node = collects(nodeOf(saved[i])) ? nodeOf(saved[i]) : Ref{};
        kept.isResult = !kept.node && areOneArray(kept.array, result);
        kept.version =
            kept.array.defined() ? asBuffer(ArrayAccess::buffer(kept.array)).version() : 0;
    }
    node.function_ = alignUp(tail + listBytes, alignment);
    node.type_ = &type;
    type.move(function, node.function_);

    if (workspace != nullptr) {
        node.cycle_ = workspace->cycle();
        node.opened_ = workspace->openedAt();
        workspace->bindToCycle(node);
    }
    Ref ref{&node};
    if (runningNetwork != nullptr) {
        node.stray_ = findStray(*runningNetwork, node.inputs_);
    }
    // A write to memory that is wrapped or lent raises no version, so the tape keeps a copy of it.
    for (SavedArray& kept : node.saved_) {
        if (kept.array.defined() && isWritableFromOutside(bufferOf(op, kept.array))) {
            kept.array = compactCopy(op, kept.array, kept.array.dtype());
            kept.version = bufferOf(op, kept.array).version();
        }
    }
    return ref;
}

const NDArray& OpNode::saved(std::size_t index) const {
    if (index >= saved_.size()) {
        fail("backward: {} saved {} arrays, so there is none at {}", op_, saved_.size(), index);
    }
    const SavedArray& kept = saved_[index];
    if (kept.array.defined()) {
        checkUsable("backward", kept.array);
        if (bufferOf(op_, kept.array).version() != kept.version) {
            fail(
                "backward: an array of shape {} that {} saved has been written to since, so the "
                "gradient would be wrong. Write to a dup() of it, or read it with data<const T>()",
                kept.array.shape(), op_);
        }
    }
    return kept.array;
}

NDArray OpNode::savedOnTape(std::size_t index) {
    NDArray placed = saved(index);
    ArrayAccess::node(placed) = saved_[index].isResult ? tryRetain() : saved_[index].node;
    return placed;
}

void OpNode::throwExpired() const {
    fail<StaleArrayError>(
        "backward: the gradient passes through {}, which was recorded in {}.\n"
        "Call backward before that scope closes, or cut the gradient with stopGradient.",
        op_, static_cast<WorkspaceCore&>(home()).describeEnded(cycle_, opened_));
}

void OpNode::claim() {
    const std::uint8_t marks = home().isOpenHere()
                                   ? marks_.load(std::memory_order_relaxed)
                                   : marks_.fetch_or(visited, std::memory_order_acquire);
    if ((marks & expired) != 0) {
        throwExpired();
    }
}

void OpNode::throwInUse() const {
    fail(
        "backward: another call is passing through {}. Give each thread ops of its own, or add the "
        "losses up and call backward once",
        op_);
}

// Each of these two announces itself before it looks for the other.
bool OpNode::takeFor(const RunningPass& pass) {
    std::uint64_t last = pass_.load();
    if (last == pass.number()) {
        return true;
    }
    if (RunningPass::threadOf(last) || !pass_.compare_exchange_strong(last, pass.number()) ||
        readers_.load() > 0) {
        throwInUse();
    }
    return false;
}

void OpNode::beginReading() {
    ++readers_;
    if (const auto thread = RunningPass::threadOf(pass_.load());
        thread && thread != std::this_thread::get_id()) {
        throwInUse();
    }
}

void OpNode::checkHasInputs() const {
    if ((marks_.load(std::memory_order_acquire) & expired) != 0) {
        throwExpired();
    }
    if (type_ == nullptr) {
        fail(
            "backward: an earlier call has passed through {} and freed what it saved. Run the ops "
            "again, or add the losses up and call backward once",
            op_);
    }
}

void OpNode::checkRunnable() const {
    checkHasInputs();
    if (stray_ != nullptr && stray_->needsNetwork()) {
        stray_->throwStray(op_);
    }
    for (std::size_t i = 0; i < saved_.size(); ++i) {
        saved(i);
    }
}

const Ref& OpNode::input(std::size_t index) const {
    if (index >= inputs_.size()) {
        fail("backward: {} has {} inputs, so there is none at {}", op_, inputs_.size(), index);
    }
    return inputs_[index];
}

void OpNode::clear() noexcept {
    gradient_ = {};
    if (const BackwardType* const type = std::exchange(type_, nullptr)) {
        type->destroy(function_);
        std::ranges::destroy(std::exchange(saved_, {}));
        std::ranges::destroy(std::exchange(inputs_, {}));
    }
}

void OpNode::expire() noexcept {
    if ((marks_.fetch_or(expired, std::memory_order_acq_rel) & visited) == 0) {
        clear();
    }
}

void OpNode::dispose() noexcept {
    nextToFree_ = std::exchange(nodesToFree, this);
    if (std::exchange(freeing, true)) {
        return;
    }
    while (OpNode* const node = nodesToFree) {
        nodesToFree = node->nextToFree_;
        node->clear();
        node->goHome();
    }
    freeing = false;
}

}  // namespace nd::detail
