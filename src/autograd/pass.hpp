#pragma once

#include <utility>

#include <nd/views.hpp>

#include "autograd/tape.hpp"
#include "core/assigned.hpp"

// What a backward function sees of the walk that calls it. There are two: `NDArray::backward` adds
// to the leaves and uses the tape up, and `gradientOf` only reads the tape.
//
// The second may be *recorded*. Saved arrays then have their places on the tape, so a function that
// is composed of ops needs to do nothing more. One that calls a kernel gives that kernel's result a
// gradient, or hands a formula of its op to `continueAt`.

namespace nd::detail {

class Pass {
public:
    Pass(const Pass&) = delete;
    Pass& operator=(const Pass&) = delete;

    static Pass& of(const Backward& backward) noexcept { return backward.pass_; }

    /// The op whose backward function is running.
    OpNode& op() const noexcept { return *op_; }

    /// That of its result. A function that needs it once may move it away, to reuse its memory.
    NDArray& gradient() noexcept { return gradient_; }

    /// Whether the ops of the running function are recorded.
    static bool isRecorded() noexcept { return noGradDepth == 0; }

    /// As `OpNode::saved`.
    virtual const NDArray& saved(std::size_t index) const = 0;

    /// The node of an input whose gradient is wanted, or null. Throws if there is no such input.
    virtual TapeNode* target(std::size_t input) const = 0;

    /// Adds a gradient that fits the target.
    virtual void give(TapeNode& target, NDArray&& gradient) = 0;

    /// The target's gradient so far, or zeros: a compact array of at least 32 bits, to add to in
    /// place. No other thread writes there until the function turns to another input, or returns.
    virtual NDArray& sumFor(TapeNode& target) = 0;

    /// Holds an input in the same way, if it is a leaf to whose own gradient this pass adds.
    virtual LeafNode* holdLeaf(std::size_t input) = 0;

    /// For a function that has computed the op's result anew, by recorded ops on the op's inputs.
    /// The pass then takes the gradient through those.
    void continueAt(const NDArray& result) noexcept { continuation_ = nodeOf(result); }

    /// While it lives, the running function records nothing. To differentiate what it gives is an
    /// error, with `remedy` as its last sentence.
    class FirstOrderOnly {
    public:
        FirstOrderOnly(Pass& pass, const char* remedy) : remedy_(pass.remedy_, remedy) {}

    private:
        NoGrad noGrad_;
        Assigned<const char*> remedy_;
    };

protected:
    Pass() = default;
    ~Pass() = default;

    /// Calls the op's function. Returns where it has the pass continue, with `gradient()`, or null.
    Ref call(OpNode& op, NDArray&& gradient);

    /// Null unless a `FirstOrderOnly` lives.
    const char* remedy() const noexcept { return remedy_; }

    /// Makes a node's gradient so far fit for `sumFor`. A copy keeps its place on the tape.
    static void makeExclusive(NDArray& sum, const TapeNode& node);

private:
    OpNode* op_ = nullptr;
    NDArray gradient_;
    Ref continuation_;
    const char* remedy_ = nullptr;
};

/// The gradient with which a pass from `y` starts: a copy of `given`, or without that, 1. Throws,
/// naming `op`, unless `y` has a gradient and the two suit each other.
NDArray seedFor(const char* op, const NDArray& y, const NDArray* given);

/// For an op that reads a part of its first input. `add(total)` adds that part's gradient to a
/// compact array of the input's shape, of float32 or float64. Where it can, that is the input's own
/// running sum, so that the cost is that of the part.
///
/// `pick(backward)` is for a gradient of that sum. It reads the same part of `backward.gradient()`,
/// by recorded ops, and has the arrays in `saved`.
template <class Add, class Pick>
void givePart(const Backward& backward, const Add& add, ArrayList saved, Pick pick) {
    Pass& pass = Pass::of(backward);
    TapeNode* const node = pass.target(0);
    if (node == nullptr) {
        return;
    }
    const NDArray& g = backward.gradient();
    const DType dtype = computeType(g.dtype());
    const bool fits = computeType(node->dtype()) == dtype && node->device() == g.device();
    NDArray apart = fits ? NDArray{} : zeros(node->shape(), dtype, g.device());
    NDArray& total = fits ? pass.sumFor(*node) : apart;
    {
        const NoGrad noGrad;
        add(total);
    }
    if (Pass::isRecorded()) [[unlikely]] {
        const NDArray before = linkTo(nodeOf(total));
        total = withGradient<Derivatives::All>(pass.op().name(), std::move(total), {before, g},
                                               saved, [pick](const Backward& second) {
                                                   // Made compact once, for all the parts that pass
                                                   // it on.
                                                   NDArray& whole = Pass::of(second).gradient();
                                                   whole = asContiguous(whole);
                                                   second.give(0, whole);
                                                   second.give(1, pick(second));
                                               });
    }
    if (!fits) {
        backward.give(0, std::move(apart));
    }
}

}  // namespace nd::detail
