#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>

#include <nd/workspace.hpp>

#include "workspace/block.hpp"

namespace nd::detail {

/// The bytes of all blocks and spills in the process.
std::size_t totalReservedBytes() noexcept;

/// How far `to` lies after `from`, for any two addresses. It wraps to a huge value if it lies
/// before.
inline std::size_t addressGap(const void* from, const void* to) noexcept {
    return reinterpret_cast<std::uintptr_t>(to) - reinterpret_cast<std::uintptr_t>(from);
}

/// What one workspace has from the system, and how much of it is in use: its block, its spills, and
/// earlier blocks that wait for their last request to die.
class MemoryLedger {
public:
    /// The configuration must outlive this object.
    MemoryLedger(const WorkspaceConfiguration& configuration, DeviceMemory memory);
    ~MemoryLedger();
    MemoryLedger(const MemoryLedger&) = delete;
    MemoryLedger& operator=(const MemoryLedger&) = delete;

    std::byte* base() const noexcept { return base_; }
    DeviceMemory memory() const noexcept { return memory_; }
    std::size_t capacity() const noexcept { return capacity_; }
    std::size_t reserved() const noexcept { return reserved_; }
    std::size_t liveInBlock() const noexcept { return liveInBlock_; }
    std::size_t peakLive() const noexcept { return peakLive_; }

    /// The offset of an address in the block. It is `capacity()` or more for any other address.
    std::size_t offsetOf(const void* data) const noexcept { return addressGap(base_, data); }

    /// Whether `memoryLimit` allows this many more bytes.
    bool allows(std::size_t bytes) const noexcept;

    /// Whether the block could now be exchanged for one of this size.
    bool canReplaceBlock(std::size_t bytes) const noexcept;

    /// Takes a block, when there is none. Throws `Error` if the system refuses.
    void reserveBlock(std::size_t bytes);

    /// Frees the block, or sets it aside if some of it is in use.
    void dropBlock() noexcept;

    /// Says that no block will be reserved again.
    void closeFile() noexcept { file_.reset(); }

    void addToBlock(std::size_t bytes) noexcept {
        liveInBlock_ += bytes;
        peakLive_ = std::max(peakLive_, liveInBlock_ + liveElsewhere_);
    }
    void removeFromBlock(std::size_t bytes) noexcept { liveInBlock_ -= bytes; }

    /// An old block that this empties is freed, unless its size is `wanted`: then it becomes the
    /// block again, and the result is true. `wanted` must be 0 while there is a block.
    bool removeFromOldBlock(const std::byte* data, std::size_t bytes, std::size_t wanted) noexcept;

    void addSpill(std::size_t bytes) noexcept;
    void removeSpill(std::size_t bytes) noexcept;

    void resetPeak() noexcept { peakLive_ = liveInBlock_ + liveElsewhere_; }

    /// Fills in the capacity, the live bytes, their peak and the system allocations.
    WorkspaceStats stats() const noexcept;

private:
    struct Entry {
        template <class Source>
        Entry(std::size_t bytes, std::size_t alignment, Source source)
            : block(bytes, alignment, source) {}

        Block block;
        std::size_t liveBytes = 0;  // once it has been set aside
    };

    void addReserved(std::size_t bytes) noexcept;
    void removeReserved(std::size_t bytes) noexcept;

    std::byte* base_ = nullptr;
    std::size_t capacity_ = 0;
    std::size_t liveInBlock_ = 0;
    std::size_t liveElsewhere_ = 0;
    std::size_t peakLive_ = 0;
    std::size_t reserved_ = 0;
    std::uint64_t systemAllocations_ = 0;
    const WorkspaceConfiguration& configuration_;
    DeviceMemory memory_;
    std::optional<BackingFile> file_;
    using Blocks = std::map<const std::byte*, Entry>;  // by their start
    Blocks::node_type current_;  // a node, so that setting it aside cannot fail
    Blocks old_;
};

}  // namespace nd::detail
