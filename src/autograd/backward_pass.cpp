#include <nd/elementwise.hpp>
#include <nd/views.hpp>

#include "autograd/leaf_watcher.hpp"
#include "autograd/pass.hpp"
#include "autograd/running_pass.hpp"
#include "core/fail.hpp"
#include "core/precision.hpp"

namespace nd {
namespace detail {

/// Runs each op behind a result once all that use it have run. Its work lists are threaded through
/// the nodes, so they need neither the heap nor recursion.
class BackwardPass final : public Pass {
public:
    BackwardPass() = default;
    BackwardPass(const BackwardPass&) = delete;
    BackwardPass& operator=(const BackwardPass&) = delete;

    ~BackwardPass() {
        while (pop()) {
        }
    }

    static void run(const NDArray& y, const NDArray* gradient) try {
        const NoGrad noGrad;
        const Assigned asRecorded{activePrecision, Precision::Float32};
        NDArray seed = seedFor("backward", y, gradient);
        BackwardPass{}.runFrom(nodeOf(y), std::move(seed));
    } catch (const std::bad_alloc&) {
        fail<OutOfMemoryError>("backward: out of memory");
    }

    const NDArray& saved(std::size_t index) const override { return op().saved(index); }

    TapeNode* target(std::size_t input) const override {
        const Ref& node = op().input(input);
        return collects(node) ? asNode(node) : nullptr;
    }

    // Gradients of 16 bits are summed in 32.
    void give(TapeNode& target, NDArray&& gradient) override {
        const bool isNarrow = computeType(target.dtype()) != target.dtype();
        if (LeafNode* const leaf = target.asLeaf(); leaf == nullptr) {
            NDArray& sum = static_cast<OpNode&>(target).gradient_;
            if (isNarrow && sum.defined()) [[unlikely]] {
                gradient = astype(gradient, DType::Float32);
            }
            sum = sum.defined() ? std::move(gradient) + std::move(sum) : std::move(gradient);
        } else if (isNarrow) [[unlikely]] {
            writer_.sumFor(*leaf) += gradient;
        } else {
            writer_.hold(*leaf);
            leaf->receive(gradient);
        }
        writer_.letGo();
    }

    NDArray& sumFor(TapeNode& target) override {
        if (LeafNode* const leaf = target.asLeaf()) {
            return writer_.sumFor(*leaf);
        }
        NDArray& sum = static_cast<OpNode&>(target).gradient_;
        makeExclusive(sum, target);
        return sum;
    }

    LeafNode* holdLeaf(std::size_t input) override {
        TapeNode* const node = target(input);
        LeafNode* const leaf = node == nullptr ? nullptr : node->asLeaf();
        if (leaf != nullptr) {
            writer_.hold(*leaf);
        }
        return leaf;
    }

private:
    void runFrom(const Ref& root, NDArray seed) {
        graft(root, std::move(seed));
        while (const Ref next = pop()) {
            OpNode& node = *asOp(next);
            if (node.gradient_.defined()) {
                const Ref continuation = call(node, std::move(node.gradient_));
                writer_.letGo();
                if (continuation) [[unlikely]] {
                    graft(continuation, std::exchange(gradient(), {}));
                }
            }
            for (const Ref& input : node.inputs()) {
                if (OpNode* const source = asOp(input); source && --source->waitingFor_ == 0) {
                    push(input);
                }
            }
            tellWatcher(node, &LeafWatcher::noteUse);
            node.clear();
        }
        writer_.commit();
    }

    /// Adds the ops behind a result to the pass. Those that it has already wait for the new ones.
    void graft(const Ref& root, NDArray gradient) {
        if (asOp(root) != nullptr) {
            survey(root);
            push(root);
        }
        TapeNode& node = *asNode(root);
        give(node,
             gradient.device() == node.device() ? std::move(gradient) : gradient.to(node.device()));
    }

    /// Counts each node's users. It also finds every misuse before any gradient has changed.
    void survey(const Ref& root) {
        const Record* const ready = top_.get();
        visit(root);
        while (top_.get() != ready) {
            const Ref next = pop();
            const OpNode& node = *asOp(next);
            node.checkRunnable();
            tellWatcher(node, &LeafWatcher::expectUse);
            for (const Ref& input : node.inputs()) {
                if (OpNode* const source = asOp(input)) {
                    visit(input);
                    ++source->waitingFor_;
                }
            }
        }
    }

    static void tellWatcher(const OpNode& node, void (LeafWatcher::*tell)(const LeafNode&)) {
        if (activeLeafWatcher != nullptr) [[unlikely]] {
            for (const Ref& input : node.inputs()) {
                if (const LeafNode* const leaf = input ? asNode(input)->asLeaf() : nullptr) {
                    (activeLeafWatcher->*tell)(*leaf);
                }
            }
        }
    }

    void visit(const Ref& ref) {
        OpNode& node = *asOp(ref);
        node.claim();
        if (!node.takeFor(running_)) {
            node.waitingFor_ = 0;
            node.gradient_ = {};
            push(ref);
        }
    }

    void push(const Ref& ref) noexcept { asOp(ref)->nextInPass_ = std::exchange(top_, ref); }

    Ref pop() noexcept {
        return top_ ? std::exchange(top_, std::exchange(asOp(top_)->nextInPass_, {})) : Ref{};
    }

    RunningPass running_;
    LeafWriter writer_{running_.number()};
    Ref top_;
};

}  // namespace detail

void NDArray::backward() const {
    detail::BackwardPass::run(*this, nullptr);
}

void NDArray::backward(const NDArray& gradient) const {
    detail::BackwardPass::run(*this, &gradient);
}

}  // namespace nd
