// The first run records its ops as usual. One node then takes their place, whose inputs are the
// older nodes that they reach. Its backward runs the function again, and hands the new ops to the
// pass that is under way.

#include <nd/recompute.hpp>

#include <algorithm>

#include "array/value_table.hpp"
#include "autograd/footprint.hpp"
#include "autograd/pass.hpp"
#include "core/assigned.hpp"
#include "core/fail.hpp"
#include "core/precision.hpp"
#include "ops/channel_norm.hpp"

namespace nd::detail {
namespace {

/// For the second run, since the first has found any parameter that its network lacks.
class AnyNetwork final : public RunningNetwork {
public:
    bool has(const LeafNode& /*parameter*/) const noexcept override { return true; }
    bool hasOptimizer() const noexcept override { return false; }
    std::string_view layerName() const noexcept override { return {}; }
};

[[gnu::tls_model("initial-exec")]] constinit thread_local Record* runningRecomputation = nullptr;

}  // namespace

/// One call of `recompute`. Its function follows it in memory.
class Recomputation final : public Record {
public:
    static NDArray start(const RecomputedType& type, void* function, ArrayList inputs) {
        auto& self = ThreadState::get().heapHome().make<Recomputation>(alignment + type.size);
        Ref held{&self};
        type.move(function, self.function());
        self.type_ = &type;
        self.inputCount_ = inputs.size();
        self.outer_ = runningRecomputation != nullptr ? runningRecomputation->tryRetain() : Ref{};
        return self.runFirst(std::move(held), inputs);
    }

private:
    static constexpr std::size_t alignment = alignof(std::max_align_t);

    /// A run's result, and the number of its watch.
    struct Outcome {
        NDArray result;
        std::uint64_t watch;

        /// The op behind a reference, if this run recorded it.
        OpNode* own(const Ref& ref) const noexcept {
            OpNode* const op = asOp(ref);
            return op != nullptr && op->bornIn_ >= watch ? op : nullptr;
        }
    };

    void* function() noexcept {
        return alignUp(reinterpret_cast<std::byte*>(this) + sizeof(*this), alignment);
    }

    Outcome run(ArrayList inputs) {
        const Assigned running{runningRecomputation, this};
        const Footprint::Run watch{footprint_};
        Outcome outcome{type_->call(function(), inputs), watch.number()};
        checkUsable("recompute: the function's result", outcome.result);
        return outcome;
    }

    /// Calls `visit(op, input)` for each input that leads out of the ops behind a run's result.
    template <class Visit>
    static void forEachExit(const Outcome& outcome, const Visit& visit) {
        const std::uint64_t mark = ~outcome.watch;  // which no backward pass has for its id
        PooledList<OpNode*> found;
        found.append(outcome.own(nodeOf(outcome.result)));
        for (OpNode* const op : found) {
            op->checkHasInputs();
            for (Ref& input : op->inputs_) {
                if (OpNode* const source = outcome.own(input); source == nullptr) {
                    visit(*op, input);
                } else if (source->pass_.exchange(mark, std::memory_order_relaxed) != mark) {
                    found.append(source);
                }
            }
        }
    }

    NDArray runFirst(Ref self, ArrayList inputs) {
        Outcome first = run(inputs);
        if (first.own(nodeOf(first.result)) == nullptr) {
            return std::move(first.result);
        }
        ValueTable table{0};
        std::vector<NDArray>& sources = table.values();
        sources.assign(inputs.begin(), inputs.end());
        LeafNode* stray = nullptr;
        forEachExit(first, [&](const OpNode& op, const Ref& input) {
            stray = stray != nullptr ? stray : op.stray_;
            if (input && std::ranges::none_of(sources, [&](const NDArray& source) {
                    return nodeOf(source).get() == input.get();
                })) {
                sources.push_back(linkTo(input));
            }
        });
        auto backward = [held = std::move(self)](const Backward& given) {
            static_cast<Recomputation*>(held.get())->runAgain(Pass::of(given));
        };
        Ref node = OpNode::create("recompute", first.result, sources, inputs,
                                  backwardTypeOf<decltype(backward), Derivatives::All>, &backward);
        static_cast<OpNode*>(node.get())->stray_ = stray;
        ArrayAccess::node(first.result) = std::move(node);
        ArrayAccess::setApart(first.result);
        return std::move(first.result);
    }

    /// Runs the function as at first: on its inputs, with gradients, and in the same surroundings.
    Outcome repeat(const OpNode& node) {
        ValueTable table{inputCount_};
        for (std::size_t i = 0; i < inputCount_; ++i) {
            NDArray& input = table.values()[i] = node.saved(i);
            ArrayAccess::node(input) = node.inputs()[i];
            footprint_.allow(input);
        }
        AnyNetwork network;
        const Assigned recording{noGradDepth, 0};
        const Assigned trusted{runningNetwork, &network};
        const Assigned shared{statisticsOverRanks, overRanks_};
        const Assigned rounding{activePrecision, precision_};
        Outcome second;
        try {
            footprint_.rewind();
            second = run(table.values());
        } catch (...) {
            footprint_.restore();
            throw;
        }
        footprint_.restore();
        return second;
    }

    void runAgain(Pass& pass) {
        const OpNode& node = pass.op();
        footprint_.checkUnchanged();
        const Outcome second = repeat(node);
        const Ref& root = nodeOf(second.result);
        if (second.result.shape() != node.shape() || second.result.dtype() != node.dtype() ||
            (collects(root) && second.own(root) == nullptr)) {
            Footprint::Run::throwDiffers("gave another result");
        }
        if (!collects(root)) {
            return;  // all that it depends on has been frozen since
        }
        forEachExit(second, [&](const OpNode& /*op*/, Ref& input) {
            if (!input || std::ranges::count(node.inputs(), input.get(), &Ref::get) > 0) {
                return;
            }
            if (asNode(input)->asLeaf() == nullptr) {
                Footprint::Run::throwDiffers("used other arrays");
            }
            input = {};  // thawed since, which holds only for later ops
        });
        pass.continueAt(second.result);
    }

    void dispose() noexcept override {
        if (type_ != nullptr) {
            type_->destroy(function());
        }
        footprint_.clear();
        outer_ = {};
        goHome();
    }

    const RecomputedType* type_ = nullptr;
    std::size_t inputCount_ = 0;
    RankSum overRanks_ = statisticsOverRanks;
    Precision precision_ = activePrecision;
    Footprint footprint_;
    Ref outer_;  // the call that this one is in, to whose captures its function may refer
};

NDArray recompute(const RecomputedType& type, void* function, ArrayList inputs) try {
    for (const NDArray& input : inputs) {
        if (input.defined()) {
            checkUsable("recompute", input);
        }
    }
    return noGradDepth > 0 ? type.call(function, inputs)
                           : Recomputation::start(type, function, inputs);
} catch (const std::bad_alloc&) {
    fail<OutOfMemoryError>("recompute: out of memory");
}

}  // namespace nd::detail
