#pragma once

#include <atomic>
#include <cstdint>

#include "array/access.hpp"

namespace nd::detail {

/// How many `NoGrad` guards live on this thread. A count lets them end in any order.
[[gnu::tls_model("initial-exec")]] inline constinit thread_local int noGradDepth = 0;

/// What an array knows of its node on the tape. All the array's handles share it.
class Freezable : public Record {
public:
    bool isFrozen() const noexcept { return isFrozen_.load(std::memory_order_relaxed); }
    void setFrozen(bool frozen) noexcept { isFrozen_.store(frozen, std::memory_order_relaxed); }

protected:
    explicit Freezable(bool frozen) noexcept : isFrozen_(frozen) {}

private:
    std::atomic<bool> isFrozen_;
};

/// Whether there is a node, and it takes a gradient.
inline bool collects(const Ref& node) noexcept {
    return node && !static_cast<const Freezable*>(node.get())->isFrozen();
}

/// `nodeOf`, for an array whose buffer lists leaves.
[[gnu::cold, gnu::pure]] const Ref& listedNodeOf(const NDArray& x) noexcept;

/// The array's node on the tape, be it frozen. It may be null.
inline const Ref& nodeOf(const NDArray& x) noexcept {
    if (x.defined() && !asBuffer(ArrayAccess::buffer(x)).leaves().isEmpty()) [[unlikely]] {
        return listedNodeOf(x);
    }
    return ArrayAccess::node(x);
}

/// Whether an op on these arrays has to be recorded.
template <class... Arrays>
bool tracks(const Arrays&... arrays) noexcept {
    return (collects(nodeOf(arrays)) || ...) && noGradDepth == 0;
}

/// Throws, naming `op`, if writing `source` into an existing array would lose its gradient.
void checkUntracked(const char* op, const NDArray& source);

}  // namespace nd::detail
