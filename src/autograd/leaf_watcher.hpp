#pragma once

namespace nd::detail {

class LeafNode;

/// Follows a thread's `backward`, to learn when the gradient of a leaf is complete. A pass that
/// recomputes finds more uses as it goes, so a gradient that seemed complete may yet change.
class LeafWatcher {
public:
    /// The pass has found an op that has the leaf as an input.
    virtual void expectUse(const LeafNode& leaf) = 0;

    /// Such an op has run.
    virtual void noteUse(const LeafNode& leaf) = 0;

protected:
    LeafWatcher() = default;
    ~LeafWatcher() = default;
};

[[gnu::tls_model("initial-exec")]] inline constinit thread_local LeafWatcher* activeLeafWatcher =
    nullptr;

}  // namespace nd::detail
