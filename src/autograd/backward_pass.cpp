#include <atomic>

#include "array/copy.hpp"
#include "autograd/tape.hpp"
#include "core/assigned.hpp"
#include "core/fail.hpp"
#include "core/precision.hpp"

namespace nd {
namespace detail {

/// Runs each op behind a result once all that use it have run. Its work lists are threaded through
/// the nodes, so they need neither the heap nor recursion.
class BackwardPass {
public:
    BackwardPass() = default;
    BackwardPass(const BackwardPass&) = delete;
    BackwardPass& operator=(const BackwardPass&) = delete;

    ~BackwardPass() {
        while (pop()) {
        }
    }

    void run(const Ref& root, NDArray gradient) {
        if (opNode(root) == nullptr) {
            writer_.hold(asNode(root));
            asNode(root)->receive(std::move(gradient));
            writer_.commit();
            return;
        }
        graft(root, std::move(gradient));
        while (const Ref next = pop()) {
            OpNode& node = *opNode(next);
            node.run(writer_);
            if (node.nextInPass_) [[unlikely]] {
                graft(std::exchange(node.nextInPass_, {}), node.takeGradient());
            }
            for (const Ref& input : node.inputs()) {
                if (OpNode* const source = opNode(input); source && --source->waitingFor_ == 0) {
                    push(input);
                }
            }
            node.clear();
        }
        writer_.commit();
    }

private:
    static OpNode* opNode(const Ref& ref) noexcept {
        TapeNode* const node = asNode(ref);
        return node == nullptr || node->asLeaf() != nullptr ? nullptr : static_cast<OpNode*>(node);
    }

    /// Adds the ops behind a result to the pass. Those that it has already wait for the new ones.
    void graft(const Ref& root, NDArray gradient) {
        survey(root);
        const Device device = opNode(root)->device();
        opNode(root)->receive(gradient.device() == device ? std::move(gradient)
                                                          : gradient.to(device));
        push(root);
    }

    /// Counts each node's users. It also finds every misuse before any gradient has changed.
    void survey(const Ref& root) {
        const Record* const ready = top_.get();
        visit(root);
        while (top_.get() != ready) {
            const Ref next = pop();
            const OpNode& node = *opNode(next);
            node.checkRunnable();
            for (const Ref& input : node.inputs()) {
                if (OpNode* const source = opNode(input)) {
                    visit(input);
                    ++source->waitingFor_;
                }
            }
        }
    }

    void visit(const Ref& ref) {
        OpNode& node = *opNode(ref);
        node.claim();
        if (std::exchange(node.pass_, id_) != id_) {
            node.waitingFor_ = 0;
            node.gradient_ = {};
            push(ref);
        }
    }

    void push(const Ref& ref) noexcept { opNode(ref)->nextInPass_ = std::exchange(top_, ref); }

    Ref pop() noexcept {
        return top_ ? std::exchange(top_, std::exchange(opNode(top_)->nextInPass_, {})) : Ref{};
    }

    static std::uint64_t newId() noexcept {
        static std::atomic<std::uint64_t> last{0};
        return last.fetch_add(1, std::memory_order_relaxed) + 1;
    }

    std::uint64_t id_ = newId();
    LeafWriter writer_{id_};
    Ref top_;
};

}  // namespace detail

using namespace detail;

void NDArray::backward() const {
    checkUsable("backward", *this);
    if (size_ != 1) {
        fail(
            "backward: the array must be one number, but its shape is {}. Reduce it with sum or "
            "mean, or pass its gradient",
            shape_);
    }
    const NDArray one = allocate("backward", shape_, dtype_, device());
    fill("backward", one, 1);
    backward(one);
}

void NDArray::backward(const NDArray& gradient) const try {
    checkUsable("backward", *this);
    checkUsable("backward", gradient);
    const Ref& root = nodeOf(*this);
    if (!collects(root)) {
        fail(
            "backward: the array depends on nothing that requires a gradient. Call setRequiresGrad "
            "on the inputs, and compute it outside NoGrad. A layer or a graph must be run with "
            "training = true");
    }
    checkUnchangedSinceComputed("backward", *this);
    if (gradient.shape() != shape_) {
        fail("backward: the array has the shape {}, but the gradient has {}", shape_,
             gradient.shape());
    }
    const NoGrad noGrad;
    const Assigned asRecorded{activePrecision, Precision::Float32};
    // A copy, since the caller's array may be the very gradient that the pass is about to change.
    BackwardPass{}.run(root, compactCopy("backward", gradient, dtype_).to(asNode(root)->device()));
} catch (const std::bad_alloc&) {
    fail<OutOfMemoryError>("backward: out of memory");
}

}  // namespace nd
