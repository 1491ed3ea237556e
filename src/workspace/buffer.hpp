#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <source_location>

#include <nd/device.hpp>

#include "workspace/heap_bytes.hpp"
#include "workspace/placement/placement.hpp"
#include "workspace/record.hpp"

namespace nd::detail {

class WorkspaceCore;

/// The bytes behind an array and all its views, with what is known of their validity.
class Buffer : public Record {
public:
    enum class State : std::uint8_t {
        Heap,      ///< nd's own bytes, in no workspace
        Foreign,   ///< the caller's bytes
        Attached,  ///< in a workspace, and valid
        Stale,     ///< in a workspace whose cycle has ended
    };

    Buffer() noexcept = default;

    /// The only way to the bytes. Throws `StaleArrayError`, starting with `op`, if they are gone.
    std::byte* read(const char* op) const {
        if (state() == State::Stale) [[unlikely]] {
            throwStale(op);
        }
        return data_;
    }

    /// As `read`, and raises the version. Throws `Error` if the bytes are read-only.
    std::byte* write(const char* op) {
        std::byte* const data = read(op);
        if (readOnly_) [[unlikely]] {
            throwReadOnly(op);
        }
        // Two racing writers may count as one, which still changes the version.
        version_.store(version() + 1, std::memory_order_relaxed);
        return data;
    }

    State state() const noexcept { return state_.load(std::memory_order_relaxed); }
    std::uint64_t version() const noexcept { return version_.load(std::memory_order_relaxed); }
    Device device() const noexcept { return device_; }

    /// The size that was asked for, or more. It is 0 for foreign bytes.
    std::size_t size() const noexcept { return size_; }

    /// The workspace that an attached or stale buffer was made in, and otherwise null.
    WorkspaceCore* workspace() const noexcept;

    /// Whether a new buffer would now be made in the same place: the heap, or the same cycle.
    bool isWhereNewOnesGo() const noexcept;

    /// Marks the present contents as the result of a recorded op, which a later write would
    /// falsify.
    void seal() noexcept { sealedVersion_ = version(); }
    void unseal() noexcept { sealedVersion_ = unsealed; }
    bool isSealed() const noexcept { return sealedVersion_ != unsealed; }
    bool changedSinceSeal() const noexcept { return isSealed() && sealedVersion_ != version(); }

    /// While a buffer is pinned, its bytes stay where they are, even past the end of its cycle.
    /// Whoever pins it holds a reference until they unpin it.
    void pin() noexcept { pins_.fetch_add(1, std::memory_order_relaxed); }
    void unpin() noexcept { pins_.fetch_sub(1, std::memory_order_release); }

    void settle(Drop drop) noexcept final;

protected:
    void dispose() noexcept override;

private:
    friend class WorkspaceCore;
    friend Ref heapBuffer(const char* op, std::size_t bytes, std::size_t alignment);
    friend Ref foreignBuffer(void* data, bool writable, std::shared_ptr<const void> owner);

    static constexpr std::uint64_t unsealed = UINT64_MAX;

    [[noreturn]] void throwStale(const char* op) const;
    [[noreturn]] static void throwReadOnly(const char* op);

    std::byte* data_ = nullptr;
    HeapBytes owned_;  // unless the bytes are foreign or in a block
    std::size_t size_ = 0;
    std::atomic<std::uint64_t> version_{0};
    std::uint64_t sealedVersion_ = unsealed;
    Device device_;
    std::atomic<std::uint32_t> pins_{0};
    std::atomic<State> state_{State::Heap};
    bool readOnly_ = false;

    // Set for a buffer from a workspace, and changed only by that workspace's holder.
    enum class Lease : std::uint8_t { None, Block, Spill } lease_ = Lease::None;
    SpillTicket ticket_ = noTicket;
    std::uint64_t cycle_ = 0;
    std::source_location opened_;
};

inline Buffer& asBuffer(const Ref& ref) noexcept {
    return static_cast<Buffer&>(*ref.get());
}

/// A buffer in the thread's current workspace, or on the heap if there is none. This is the one
/// allocation path of results, temporaries and kernel scratch.
Ref newBuffer(const char* op, std::size_t bytes);

Ref heapBuffer(const char* op, std::size_t bytes, std::size_t alignment = defaultAlignment);

/// A buffer on the caller's bytes. It holds `owner` until its last reference goes.
Ref foreignBuffer(void* data, bool writable, std::shared_ptr<const void> owner);

}  // namespace nd::detail
