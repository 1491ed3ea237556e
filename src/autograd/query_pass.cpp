// `gradientOf`. It keeps all that it knows of a node to itself, so one may run within another pass.

#include <algorithm>
#include <map>
#include <memory>
#include <memory_resource>

#include <nd/elementwise.hpp>
#include <nd/views.hpp>

#include "array/copy.hpp"
#include "array/value_table.hpp"
#include "autograd/pass.hpp"
#include "core/fail.hpp"
#include "core/precision.hpp"

namespace nd {
namespace detail {
namespace {

/// Runs the ops that lie between a result and some wanted arrays, and no others.
class QueryPass final : public Pass {
public:
    QueryPass(const char* name, ArrayList wanted) : name_(name) {
        for (const NDArray& x : wanted) {
            checkUsable(name, x);
            if (!x.requiresGrad()) {
                fail("{}: array {} has no gradient. Call setRequiresGrad on it before it is used",
                     name, &x - wanted.data());
            }
            entryOf(nodeOf(x)).isWanted = true;
        }
        looksBehindWanted_ = entries_.size() > 1;
    }

    void run(const NDArray& y, const NDArray& weights) {
        const Assigned asRecorded{activePrecision, Precision::Float32};
        graft(nodeOf(y), seedFor(name_, y, weights.defined() ? &weights : nullptr));
        for (std::vector<OpNode*>& order = order_.values(); !order.empty();) {
            OpNode& node = *order.back();
            order.pop_back();
            Entry& entry = entries_.at(&node);
            if (entry.sum.defined()) {
                runOp(node, entry.isWanted ? NDArray{entry.sum} : std::move(entry.sum));
            }
            if (!entry.isWanted) {
                entries_.erase(&node);
            }
        }
    }

    /// It depends on `x` for the tape even if it is constant, so that its own gradient is zeros.
    NDArray resultFor(const NDArray& x) const {
        const Entry& entry = entries_.at(asNode(nodeOf(x)));
        if (const OpNode* const source = asOp(entry.node); source != nullptr && !entry.isSeen) {
            fail(
                "{}: the result was not computed from the given result of {}. Pass the very array "
                "that was used, and not a new view of it",
                name_, source->name());
        }
        const NDArray sum = entry.sum.defined() ? entry.sum.to(x.device()) : zerosLike(x);
        return withGradient<Derivatives::All>(
            name_, compactCopy(name_, sum, x.dtype()), {sum, linkTo(entry.node)}, {},
            [](const Backward& backward) { backward.give(0, backward.gradient()); });
    }

    const NDArray& saved(std::size_t index) const override {
        const NDArray& checked = op().saved(index);
        return isRecorded() ? placed_.values()[index] : checked;
    }

    TapeNode* target(std::size_t input) const override {
        const Ref& node = op().input(input);
        return leadsToWanted(node) ? asNode(node) : nullptr;
    }

    void give(TapeNode& target, NDArray&& gradient) override {
        const Assigned asAtFirst{noGradDepth, depth_};
        if (isRecorded() && remedy() != nullptr) {
            gradient = withRefusal(gradient);
        }
        NDArray& sum = entries_.at(&target).sum;
        if (sum.defined() && sum.dtype() != computeType(sum.dtype())) {
            sum = astype(sum, computeType(sum.dtype()));
        }
        sum = sum.defined() ? std::move(gradient) + std::move(sum) : std::move(gradient);
    }

    NDArray& sumFor(TapeNode& target) override {
        NDArray& sum = entries_.at(&target).sum;
        makeExclusive(sum, target);
        return sum;
    }

    LeafNode* holdLeaf(std::size_t /*input*/) override { return nullptr; }

private:
    struct EndReading {
        void operator()(OpNode* node) const noexcept { node->endReading(); }
    };

    struct Entry {
        Ref node;
        NDArray sum{};
        bool isWanted = false;
        bool isSeen = false;
        bool runs = false;
        std::unique_ptr<OpNode, EndReading> read{};
    };

    /// An op whose inputs the survey is going through.
    struct Visit {
        OpNode* op;
        std::size_t next = 0;
    };

    /// The entries come from here, so that a steady loop makes no heap call.
    static std::pmr::memory_resource* poolOfThisThread() {
        using Pool = std::pmr::unsynchronized_pool_resource;
        static const ThreadKey key{[](void* pool) { delete static_cast<Pool*>(pool); }};
        return &key.own<Pool>();
    }

    Entry& entryOf(const Ref& node) {
        return entries_.try_emplace(asNode(node), Entry{node}).first->second;
    }

    bool leadsToWanted(const Ref& node) const {
        const auto found = entries_.find(asNode(node));
        return found != entries_.end() && (found->second.isWanted || found->second.runs);
    }

    /// Puts the new ops behind a result next in the order, and gives the result its gradient.
    void graft(const Ref& root, NDArray&& gradient) {
        RecycledTable<Visit> table{0};
        std::vector<Visit>& path = table.values();
        const auto enter = [&](const Ref& ref) {
            OpNode* const node = asOp(ref);
            if (node == nullptr) {
                return;
            }
            Entry& entry = entryOf(ref);
            if (!std::exchange(entry.isSeen, true) && (!entry.isWanted || looksBehindWanted_)) {
                node->claim();
                entry.read.reset(node);
                node->beginReading();
                node->checkHasInputs();
                path.push_back({node});
            }
        };
        for (enter(root); !path.empty();) {
            OpNode& node = *path.back().op;
            if (path.back().next < node.inputs().size()) {
                enter(node.inputs()[path.back().next++]);
                continue;
            }
            path.pop_back();
            if (std::ranges::any_of(node.inputs(),
                                    [&](const Ref& input) { return leadsToWanted(input); })) {
                node.checkRunnable();
                entries_.at(&node).runs = true;
                order_.values().push_back(&node);
            }
        }
        if (leadsToWanted(root)) {
            TapeNode& node = *asNode(root);
            give(node, gradient.device() == node.device() ? std::move(gradient)
                                                          : gradient.to(node.device()));
        }
    }

    void runOp(OpNode& node, NDArray&& sum) {
        std::optional<FirstOrderOnly> once;
        if (!node.hasAllDerivatives()) {
            once.emplace(*this,
                         "If its backward function is made of nd's ops on its inputs and its "
                         "result, say so with withGradient<Derivatives::All>");
        }
        for (std::size_t i = 0; isRecorded() && i < node.savedCount(); ++i) {
            placed_.values().push_back(node.savedOnTape(i));
        }
        const Ref continuation = call(node, std::move(sum));
        once.reset();
        placed_.values().clear();
        if (continuation) {
            graft(continuation, std::exchange(gradient(), {}));
        }
    }

    /// A copy that depends on all that the running function was given, and has no gradient.
    NDArray withRefusal(const NDArray& given) {
        ValueTable sources{0};
        sources.values().push_back(linkTo(nodeOf(gradient())));
        std::ranges::transform(op().inputs(), std::back_inserter(sources.values()), linkTo);
        return withGradient<Derivatives::All>(
            op().name(), compactCopy(name_, given, given.dtype()), sources.values(), {},
            [of = op().name(), advice = remedy()](const Backward& /*backward*/) {
                fail("backward: the gradient of {} has no gradient itself. {}", of, advice);
            });
    }

    const char* name_;
    int depth_ = noGradDepth;
    bool looksBehindWanted_ = false;
    std::pmr::map<const TapeNode*, Entry> entries_{poolOfThisThread()};
    RecycledTable<OpNode*> order_{0};  // the last runs first
    mutable ValueTable placed_{0};     // the running op's saved arrays, if the pass is recorded
};

}  // namespace
}  // namespace detail

NDArray gradientOf(const NDArray& y, const NDArray& x, const NDArray& weights) try {
    detail::QueryPass pass{"gradientOf", {&x, 1}};
    pass.run(y, weights);
    return pass.resultFor(x);
} catch (const std::bad_alloc&) {
    detail::fail<OutOfMemoryError>("gradientOf: out of memory");
}

std::vector<NDArray> gradientsOf(const NDArray& y, ArrayList arrays, const NDArray& weights) try {
    detail::QueryPass pass{"gradientsOf", arrays};
    pass.run(y, weights);
    std::vector<NDArray> gradients(arrays.size());
    std::ranges::transform(arrays, gradients.begin(),
                           [&](const NDArray& x) { return pass.resultFor(x); });
    return gradients;
} catch (const std::bad_alloc&) {
    detail::fail<OutOfMemoryError>("gradientsOf: out of memory");
}

}  // namespace nd
