#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <span>
#include <string>
#include <string_view>

#include <nd/autograd.hpp>
#include <nd/creation.hpp>
#include <nd/source_line.hpp>

#include "array/access.hpp"
#include "array/grad_mode.hpp"
#include "core/dtypes.hpp"

// The tape is a graph of counted nodes. An array that requires a gradient refers to the node that
// made it, and each node to those of its inputs, so what no result can reach any more is freed.

namespace nd::detail {

class LeafNode;
class RunningPass;

/// Where the gradient of one array goes.
class TapeNode : public Freezable {
public:
    const Shape& shape() const noexcept { return shape_; }
    DType dtype() const noexcept { return dtype_; }
    Device device() const noexcept { return device_; }

    /// Null for the node of an op.
    LeafNode* asLeaf() noexcept;

protected:
    TapeNode(const NDArray& array, bool isLeaf, bool frozen) noexcept
        : Freezable(frozen),
          isLeaf_(isLeaf),
          shape_(array.shape()),
          dtype_(array.dtype()),
          device_(asBuffer(ArrayAccess::buffer(array)).device()) {}

    void setDevice(Device device) noexcept { device_ = device; }

private:
    bool isLeaf_;
    Shape shape_;
    DType dtype_;
    Device device_;
};

/// The node that a reference holds, or null.
inline TapeNode* asNode(const Ref& ref) noexcept {
    return static_cast<TapeNode*>(ref.get());
}

/// The node of an array that collects a gradient, which it keeps on the heap.
class LeafNode final : public TapeNode {
public:
    enum class Role : std::uint8_t {
        Free,       ///< the user looks after it
        Parameter,  ///< of a layer
        Statistic,  ///< of a layer, and frozen for good
    };

    LeafNode(const NDArray& array, Role role) noexcept;

    /// A new leaf, for the array's handle to hold.
    static Ref create(const NDArray& array, Role role);

    /// The leaf of an array, be it frozen. Throws, naming `op`, if it has no gradient to keep.
    static LeafNode& of(const char* op, const NDArray& array);

    /// The leaf that is the array's own, or null: a result has none, nor has a copy.
    static LeafNode* ownedBy(const NDArray& array) noexcept;

    Role role() const noexcept { return role_; }

    /// For the array that owns it, when a layer shares that.
    void becomeParameter(const NDArray& array) noexcept;

    /// Adds a gradient that has the array's shape, dtype and device. For 16 bits it may be float32.
    void receive(const NDArray& gradient);

    /// The gradient so far, or zeros: a compact array that the caller adds to in place.
    NDArray& runningSum();

    /// Whether anything was written to the gradient since `clear`.
    bool hasGradient() noexcept;

    /// The gradient's array, with arbitrary elements unless `hasGradient()`.
    const NDArray& storage();

    const NDArray& gradient();

    /// The zeros are written only if someone looks, so that the next pass can overwrite.
    void clear();

    /// Whether a pass failed after adding to what others had left. `clear` ends that.
    bool isIncomplete() noexcept { return hasGradient() && isIncomplete_; }

    /// Follows its array to another device.
    void moveTo(Device device);

    void noteOptimizer() noexcept { hasOptimizer_ = true; }
    bool hasOptimizer() const noexcept { return hasOptimizer_; }

    /// Whether an optimizer or the user updates it from its gradient.
    bool isBeingTrained() const noexcept { return !isFrozen() && (hasOptimizer_ || isTended_); }

    /// Whether it must be among the parameters of a network that uses it. A free leaf need not, if
    /// an optimizer has it, if the user has asked for its gradient, or if a running layer made it.
    bool needsNetwork() const noexcept {
        return !isFrozen() && (role_ == Role::Parameter || !(hasOptimizer_ || isTended_));
    }

    /// Keeps the name of a layer that uses this parameter without having it, for the error.
    void noteStrayUse(std::string_view layer);
    [[noreturn]] void throwStray(const char* op);

private:
    friend class nd::NDArray;
    friend class LeafWriter;

    void dispose() noexcept override;

    const Record* buffer_;  // only compared
    Role role_;
    std::atomic<bool> hasOptimizer_ = false;
    std::atomic<bool> isTended_;

    std::mutex mutex_;  // for the rest, while threads run passes
    NDArray gradient_;
    std::uint64_t emptyVersion_ = 0;  // at this version the gradient counts as zero
    bool zeroed_ = false;
    bool isIncomplete_ = false;
    bool hasOneWriter_ = false;  // nothing but the last pass has added to the gradient
    std::uint64_t lastPass_ = 0;
    std::string strayIn_;
};

inline LeafNode* TapeNode::asLeaf() noexcept {
    return isLeaf_ ? static_cast<LeafNode*>(this) : nullptr;
}

/// Whether the array is a layer's statistic, which no call makes collect a gradient.
bool isStatistic(const NDArray& array) noexcept;

/// The way by which one backward pass writes to leaves. It holds one at a time, against the passes
/// of other threads, and remembers them all in case the pass fails.
class LeafWriter {
public:
    explicit LeafWriter(std::uint64_t pass);

    /// Unless `commit` was called, it empties each gradient that only this pass has added to, and
    /// marks the others that it has held as incomplete.
    ~LeafWriter();
    LeafWriter(const LeafWriter&) = delete;
    LeafWriter& operator=(const LeafWriter&) = delete;

    /// Lets go of the leaf that it holds, and holds this one.
    void hold(LeafNode& leaf);

    void letGo() noexcept {
        if (held_ != nullptr) {
            std::exchange(held_, nullptr)->mutex_.unlock();
        }
    }

    /// Holds a leaf, and returns where its gradient is summed, in float32 or float64. A 16-bit leaf
    /// has its sum here until `commit`, so that it is rounded once.
    NDArray& sumFor(LeafNode& leaf);

    void commit();

private:
    struct Journal;

    void undo(LeafNode& leaf) const noexcept;

    Journal& journal_;
    std::size_t first_;
    std::size_t firstWide_;
    std::uint64_t pass_;
    LeafNode* held_ = nullptr;
    bool isCommitted_ = false;
};

/// The network that a thread is running. A parameter that it uses but does not have would reach no
/// optimizer, so `backward` refuses to pass through such a use.
class RunningNetwork {
public:
    virtual bool has(const LeafNode& parameter) const noexcept = 0;

    /// Whether an optimizer has any of its parameters.
    virtual bool hasOptimizer() const noexcept = 0;

    /// That of the layer that is running, or empty.
    virtual std::string_view layerName() const noexcept = 0;

protected:
    RunningNetwork() = default;
    ~RunningNetwork() = default;
};

[[gnu::tls_model("initial-exec")]] inline constinit thread_local RunningNetwork* runningNetwork =
    nullptr;

/// An array as an op saved it for backward.
struct SavedArray {
    NDArray array;  ///< with no node
    Ref node{};
    std::uint64_t version = 0;
    bool isResult = false;  ///< whether its node is the op's own, which must not hold itself
};

/// The node of one op. Its inputs, saved arrays and backward function follow it in memory.
class OpNode final : public TapeNode {
public:
    /// `function` is moved from. The node belongs to the current cycle, if there is one.
    static Ref create(const char* op, const NDArray& result, ArrayList inputs, ArrayList saved,
                      const BackwardType& type, void* function);

    OpNode(const char* op, const NDArray& result) noexcept
        : TapeNode(result, false, false), op_(op) {}

    const char* name() const noexcept { return op_; }
    std::span<const Ref> inputs() const noexcept { return inputs_; }

    /// Throws if there is no such input.
    const Ref& input(std::size_t index) const;

    std::size_t savedCount() const noexcept { return saved_.size(); }

    /// Throws if there is no such array, or if it is stale or has changed.
    const NDArray& saved(std::size_t index) const;

    /// The same, with the place on the tape that it had.
    NDArray savedOnTape(std::size_t index);

    /// For a pass, before it touches the node. Throws if the node's cycle has ended. Otherwise the
    /// end of the cycle no longer clears it, which could happen while the pass reads it.
    void claim();

    /// For `backward`, which will clear it. Returns whether that pass had it already. Throws if
    /// another pass is using it.
    bool takeFor(const RunningPass& pass);

    /// For a pass that only reads it, up to `endReading`. That must follow also if this throws, as
    /// it does if another thread's `backward` has the node.
    void beginReading();
    void endReading() noexcept { readers_.fetch_sub(1, std::memory_order_release); }

    /// Throws if it has been cleared.
    void checkHasInputs() const;

    /// Throws unless its function can be called.
    void checkRunnable() const;

    bool hasAllDerivatives() const noexcept {
        return type_ != nullptr && type_->derivatives == Derivatives::All;
    }

    void callFunction(const Backward& backward) const { type_->call(function_, backward); }

    /// Lets go of the inputs and of all that was saved. The node cannot run after this.
    void clear() noexcept;

    void expire() noexcept override;

private:
    friend class BackwardPass;
    friend class Recomputation;

    /// Bits of `marks_`.
    static constexpr std::uint8_t expired = 1;
    static constexpr std::uint8_t visited = 2;  ///< by a pass on another thread than its scope's

    [[noreturn]] void throwExpired() const;
    [[noreturn]] void throwInUse() const;
    void dispose() noexcept override;

    const char* op_;
    std::span<Ref> inputs_;
    std::span<SavedArray> saved_;
    const BackwardType* type_ = nullptr;  // null once cleared
    void* function_ = nullptr;

    std::atomic<std::uint8_t> marks_{0};
    std::atomic<std::uint32_t> readers_{0};
    LeafNode* stray_ = nullptr;  // an input that the running network did not have
    std::uint64_t bornIn_ = watchNumber;
    std::uint64_t cycle_ = 0;
    SourceLine opened_;

    // For the `BackwardPass` under way.
    std::atomic<std::uint64_t> pass_ = 0;
    NDArray gradient_;
    std::size_t waitingFor_ = 0;
    Ref nextInPass_;

    OpNode* nextToFree_ = nullptr;
};

/// The op's node that a reference holds, or null.
inline OpNode* asOp(const Ref& ref) noexcept {
    TapeNode* const node = asNode(ref);
    return node == nullptr || node->asLeaf() != nullptr ? nullptr : static_cast<OpNode*>(node);
}

/// A handle with a place on the tape and no elements, for the inputs of `withGradient`.
inline NDArray linkTo(const Ref& node) noexcept {
    NDArray link;
    ArrayAccess::node(link) = node;
    return link;
}

/// Throws, naming `op`, if the array is a recorded op's result and has been written to since.
void checkUnchangedSinceComputed(const char* op, const NDArray& x);

}  // namespace nd::detail
