#pragma once

#include <memory>
#include <memory_resource>
#include <mutex>
#include <unordered_map>

#include <nd/detail/ref.hpp>

#include "workspace/memory/node_pool.hpp"

namespace nd::detail {

class WorkspaceCore;

/// A workspace as a `std::pmr` allocator.
///
/// Plain requests that fit the block go straight to the arena, and have no record. All others
/// (spills, a larger alignment, a closed workspace, another thread) are *loans*: pinned buffers,
/// found again by their address.
class WorkspaceResource final : public std::pmr::memory_resource {
public:
    /// The workspace must have its configuration by now.
    explicit WorkspaceResource(WorkspaceCore& workspace) noexcept;

private:
    struct Loan {
        std::shared_ptr<WorkspaceCore> workspace;  // of which this resource is a part
        Ref buffer;
    };

    void* do_allocate(std::size_t bytes, std::size_t alignment) override;
    void do_deallocate(void* data, std::size_t bytes, std::size_t alignment) override;
    bool do_is_equal(const memory_resource& other) const noexcept override {
        return this == &other;
    }

    /// To the workspace's alignment. It is 0 for 0, and for a size that would overflow.
    std::size_t rounded(std::size_t bytes) const noexcept { return ((bytes - 1) | lowBits_) + 1; }

    bool isPlain(std::size_t alignment) const noexcept;
    void* allocateQuickly(std::size_t bytes, std::size_t alignment);
    void deallocateQuickly(void* data, std::size_t bytes) noexcept;
    void* allocateSlowly(std::size_t bytes, std::size_t alignment);
    void deallocateSlowly(void* data, std::size_t bytes) noexcept;
    void* lend(std::size_t bytes, std::size_t alignment, bool refused);
    void takeBack(void* data, std::size_t bytes) noexcept;

    WorkspaceCore& workspace_;
    std::size_t lowBits_;  // the workspace's alignment, less 1
    std::mutex mutex_;
    NodePool nodes_;
    std::pmr::unordered_map<void*, Loan> loans_{&nodes_};
};

}  // namespace nd::detail
