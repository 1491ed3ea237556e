#pragma once

#include <cstdint>
#include <source_location>
#include <span>

#include <nd/autograd.hpp>
#include <nd/creation.hpp>

#include "array/access.hpp"
#include "array/grad_mode.hpp"

// The tape is a graph of counted nodes. An array that requires a gradient refers to the node that
// made it, and each node to those of its inputs, so what no result can reach any more is freed.

namespace nd::detail {

class LeafNode;

/// Where the gradient of one array goes.
class Node : public Record {
public:
    const Shape& shape() const noexcept { return shape_; }
    DType dtype() const noexcept { return dtype_; }
    Device device() const noexcept { return device_; }

    /// Null for the node of an op.
    virtual LeafNode* asLeaf() noexcept { return nullptr; }

    /// Adds a gradient that has the array's shape, dtype and device.
    virtual void receive(NDArray gradient) = 0;

    /// The gradient so far, or zeros: a compact array that the caller adds to in place.
    virtual const NDArray& runningSum() = 0;

protected:
    explicit Node(const NDArray& array) noexcept
        : shape_(array.shape()),
          dtype_(array.dtype()),
          device_(asBuffer(ArrayAccess::buffer(array)).device()) {}

    void setDevice(Device device) noexcept { device_ = device; }

private:
    Shape shape_;
    DType dtype_;
    Device device_;
};

/// The node that a reference holds, or null.
inline Node* asNode(const Ref& ref) noexcept {
    return static_cast<Node*>(ref.get());
}

/// The node of an array that collects a gradient, which it keeps on the heap.
class LeafNode final : public Node {
public:
    explicit LeafNode(const NDArray& array) noexcept;

    /// The leaf of an array. Throws, naming `op`, if it collects no gradient.
    static LeafNode& of(const char* op, const NDArray& array);

    LeafNode* asLeaf() noexcept override { return this; }
    void receive(NDArray gradient) override;
    const NDArray& runningSum() override;

    /// Whether this is the array that the node was made for, and not a copy of its elements.
    bool isFor(const NDArray& array) const noexcept;

    /// Whether anything was written to the gradient since `clear`.
    bool hasGradient();

    /// The gradient's array, with arbitrary elements unless `hasGradient()`.
    const NDArray& storage();

    const NDArray& gradient();

    /// The zeros are written only if someone looks, so that the next pass can overwrite.
    void clear();

    /// Follows its array to another device.
    void moveTo(Device device);

private:
    class Replayed;

    /// All that decides which kernels the gradient gets.
    struct Contents {
        bool isWritten = false;
        bool isZeroed = false;
        bool isShared = false;

        friend bool operator==(const Contents&, const Contents&) = default;
    };

    Contents contents() const noexcept;
    void dispose() noexcept override;

    const Record* buffer_;  // only compared
    NDArray gradient_;
    std::uint64_t emptyVersion_ = 0;  // at this version the gradient counts as zero
    bool zeroed_ = false;
};

/// An array as an op saved it for backward.
struct SavedArray {
    NDArray array;
    std::uint64_t version = 0;
};

/// The node of one op. Its inputs, saved arrays and backward function follow it in memory.
class OpNode final : public Node {
public:
    /// `function` is moved from. The node belongs to the current cycle, if there is one.
    static Ref create(const char* op, const NDArray& result, ArrayList inputs, ArrayList saved,
                      const BackwardType& type, void* function);

    OpNode(const char* op, const NDArray& result) noexcept : Node(result), op_(op) {}

    /// The node behind a `Backward`.
    static OpNode& of(const Backward& backward) noexcept { return backward.node_; }

    const char* op() const noexcept { return op_; }
    const NDArray& gradient() const noexcept { return gradient_; }
    std::span<const Ref> inputs() const noexcept { return inputs_; }

    /// For a backward function that needs the gradient once, and may then reuse its memory.
    NDArray takeGradient() noexcept { return std::move(gradient_); }

    /// Throws if there is no such array, or if it is stale or has changed.
    const NDArray& saved(std::size_t index) const;

    /// Throws unless `run` could go ahead.
    void checkRunnable() const;

    void receive(NDArray gradient) override;
    const NDArray& runningSum() override;

    /// Passes the gradient that has arrived, if any, on to the inputs.
    void run();

    /// Lets go of the inputs and of all that was saved. The node cannot run after this.
    void clear() noexcept;

    void expire() noexcept override;

private:
    friend class BackwardPass;

    void dispose() noexcept override;

    const char* op_;
    NDArray gradient_;
    std::span<Ref> inputs_;
    std::span<SavedArray> saved_;
    const BackwardType* type_ = nullptr;  // null once cleared
    void* function_ = nullptr;

    bool expired_ = false;
    std::uint64_t cycle_ = 0;
    std::source_location opened_;

    // For the pass under way.
    std::uint64_t pass_ = 0;
    std::size_t waitingFor_ = 0;
    Ref nextInPass_;

    OpNode* nextToFree_ = nullptr;
};

/// Throws, naming `op`, if the array is a recorded op's result and has been written to since.
void checkUnchangedSinceComputed(const char* op, const NDArray& x);

/// The leaf that an input of the running op is, or null if it is none.
LeafNode* leafInput(const Backward& backward, std::size_t input);

/// For an op that reads a part of its first input. `add(total)` adds that part's gradient to a
/// compact array of the input's shape. Where it can, that is the input's own running sum, so that
/// the cost is that of the part.
template <class Add>
void givePart(const Backward& backward, DType dtype, const Add& add) {
    Node& node = *asNode(OpNode::of(backward).inputs()[0]);
    const Device device = backward.gradient().device();
    if (node.dtype() == dtype && node.device() == device) {
        add(node.runningSum());
    } else {
        NDArray total = zeros(node.shape(), dtype, device);
        add(total);
        backward.give(0, std::move(total));
    }
}

}  // namespace nd::detail
