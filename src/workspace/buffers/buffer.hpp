#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include <nd/device.hpp>
#include <nd/source_line.hpp>

#include "workspace/backlog/backlog.hpp"
#include "workspace/buffers/buffer_watch.hpp"
#include "workspace/buffers/home.hpp"
#include "workspace/buffers/leaf_list.hpp"
#include "workspace/buffers/record.hpp"
#include "workspace/device/mirror.hpp"
#include "workspace/memory/heap_bytes.hpp"
#include "workspace/placement/placement.hpp"

namespace nd::detail {

class WorkspaceCore;

/// The bytes behind an array and all its views, with what is known of their validity.
class Buffer : public Record {
public:
    enum class State : std::uint8_t {
        Heap,      ///< nd's own bytes, in no workspace
        Foreign,   ///< the caller's bytes
        Attached,  ///< in a workspace, and valid
        Visited,   ///< the same, and another thread than the workspace's has used it
        Ending,    ///< for the moment in which the end of its cycle decides its fate
        Stale,     ///< in a workspace whose cycle has ended
    };

    Buffer() noexcept = default;

    /// Throws `StaleArrayError`, starting with `op`, if the bytes are gone.
    ///
    /// Nothing tells when an op on another thread is done. So once such a thread has passed this
    /// check, the bytes stay where they are until the last reference goes, even if the cycle ends.
    void check(const char* op) const {
        if (const State now = state();
            now >= State::Attached && (now != State::Attached || !home().isOpenHere()))
            [[unlikely]] {
            visit(op);
        }
    }

    // These three give the bytes, and each calls `check`.

    /// The address for a kernel of the buffer's device that this thread calls next. It may be the
    /// stand-in of a `Backlog`, so no other code may follow it.
    std::byte* read(const char* op) {
        check(op);
        tellWatches(op, false);
        return isPlain() ? data_ : addressFor(op, Access::Read);
    }

    /// As `read`, and raises the version. Throws `Error` if the bytes are read-only.
    std::byte* write(const char* op) {
        check(op);
        raiseVersion(op);
        return isPlain() ? data_ : addressFor(op, Access::Write);
    }

    /// The address for the host's own code, on whichever device the buffer is.
    std::byte* onHost(const char* op, Access access);

    /// What `read` would return, for a view that may never be read. It follows a `check`.
    std::byte* unreadAddress(const char* op) {
        Backlog* const backlog = Backlog::active();
        return (backlog != nullptr && backlog->device == device_) || holds() != 0
                   ? addressFor(op, Access::Read)
                   : data_;
    }

    /// Whether it is on the host, where `check` passes and no list of leaves has a say.
    bool isOrdinary() const noexcept {
        const State now = state();
        return !mirror_ && leaves_.isEmpty() &&
               (now < State::Attached || (now == State::Attached && home().isOpenHere()));
    }

    /// Raises the version of a new buffer, for which `write` would check nothing.
    void noteFirstWrite() noexcept { version_.store(1, std::memory_order_relaxed); }

    /// The end of `read` and `write`, without their checks.
    std::byte* addressFor(const char* op, Access access);

    /// Where its bytes are, for comparisons after a `check`. A lazy buffer has none.
    std::byte* address() const noexcept { return data_; }

    /// For a buffer on a GPU that is not stale.
    Mirror& mirror() const noexcept { return static_cast<Mirror&>(*mirror_.get()); }

    /// Moves a buffer on the heap, and so all its views. No other thread may be using it.
    void moveTo(const char* op, Device device);

    bool isShared() const noexcept { return owners() > 1; }

    // For the run of a backlog.

    /// Gives a lazy buffer its bytes. Any other thread than its own takes them from the heap.
    void place(const char* op, bool isOwnThread);

    /// The bytes that a lazy buffer is going to get.
    std::size_t lazyCapacity() const noexcept {
        return state() == State::Heap && !mirror_ ? roundUp(size_, defaultAlignment) : size_;
    }

    /// As `addressFor`, for the backlog that holds it.
    std::byte* addressForRun(Access access) { return mirror_ ? mirror().onDevice(access) : data_; }

    bool isInDeviceBlock() const noexcept { return lease_ == Lease::DeviceBlock; }

    /// Says that the kernels which were to fill a lazy buffer have failed. It is then stale.
    void lose() noexcept;

    /// Says that a write has raised the version, and has then not happened.
    void noteMissedWrite() noexcept {
        hasMissedWrite_ = true;
        forgetIntegers();
    }
    bool takeMissedWrite() noexcept {
        return hasMissedWrite_ && std::exchange(hasMissedWrite_, false);
    }

    State state() const noexcept { return state_.load(std::memory_order_acquire); }
    std::uint64_t version() const noexcept { return version_.load(std::memory_order_relaxed); }
    Device device() const noexcept { return device_; }
    bool isReadOnly() const noexcept { return readOnly_; }

    /// The `watchNumber` at which it was made.
    std::uint64_t bornIn() const noexcept { return bornIn_; }

    /// Lets the watch in which it was made hear of its uses too.
    void becomeOld() noexcept { bornIn_ = 0; }

    /// For a caller that has just put back the bytes which the buffer had at that version.
    void returnToVersion(std::uint64_t version) noexcept {
        version_.store(version, std::memory_order_relaxed);
        forgetIntegers();
    }

    /// The size that was asked for, or more. It is 0 for foreign bytes.
    std::size_t size() const noexcept { return size_; }

    /// The workspace that an attached or stale buffer was made in, and otherwise null.
    WorkspaceCore* workspace() const noexcept;

    /// Whether a new buffer would now be made in the same place: the heap, or the same cycle.
    bool isWhereNewOnesGo() const noexcept;

    /// Marks the present contents as the result of a recorded op, which a later write would
    /// falsify.
    void seal() noexcept { sealedVersion_ = version(); }
    bool isSealed() const noexcept { return sealedVersion_ != unsealed; }
    bool changedSinceSeal() const noexcept { return isSealed() && sealedVersion_ != version(); }

    /// Marks it as one that has been made to collect a gradient, and may so be written to.
    void becomeLeaf() noexcept {
        sealedVersion_ = unsealed;
        isLeaf_ = true;
    }

    /// Whether the user has ever got a pointer to it, through which no use is seen.
    bool isExposed() const noexcept { return exposure_.load(std::memory_order_relaxed) != 0; }
    bool isExposedToWrites() const noexcept {
        return exposure_.load(std::memory_order_relaxed) > 1;
    }
    void expose(bool toWrites) noexcept {
        if (!(toWrites ? isExposedToWrites() : isExposed())) {
            exposure_.fetch_or(toWrites ? 2 : 1, std::memory_order_relaxed);
        }
    }

    /// Whether it was made for a model's cache: see `CacheGrowth`.
    bool isCache() const noexcept { return isCache_; }
    void becomeCache() noexcept { isCache_ = true; }

    bool isLeaf() const noexcept { return isLeaf_; }
    LeafList& leaves() noexcept { return leaves_; }

    /// While a buffer is pinned, these of its bytes stay where they are, even past the end of its
    /// cycle. Whoever pins it has checked it, and holds a reference until they unpin it.
    void pin(std::span<const std::byte> bytes) noexcept;
    bool isPinned() const noexcept { return pins_.load(std::memory_order_relaxed) > 0; }
    void unpin() noexcept { pins_.fetch_sub(1, std::memory_order_release); }

    void settle(Drop drop) noexcept final;

protected:
    void dispose() noexcept override;

private:
    friend class WorkspaceCore;
    friend Ref heapBuffer(const char* op, std::size_t bytes, std::size_t alignment);
    friend Ref heapBuffer(const char* op, std::size_t bytes, DeviceMemory memory);
    friend Ref lazyBuffer(const char* op, std::size_t bytes, Backlog& backlog);
    friend Ref foreignBuffer(void* data, bool writable, std::shared_ptr<const void> owner);

    static constexpr std::uint64_t unsealed = UINT64_MAX;

    void tellWatches(const char* op, bool writes) {
        if (watchNumber > bornIn_) [[unlikely]] {
            BufferWatch::report(op, *this, writes);
        }
    }

    void raiseVersion(const char* op) {
        if (readOnly_) [[unlikely]] {
            throwReadOnly(op);
        }
        tellWatches(op, true);
        // Two racing writers may count as one, which still changes the version.
        version_.store(version() + 1, std::memory_order_relaxed);
    }

    void forgetIntegers() noexcept {
        if (mirror_) {
            mirror().noteIntegers({});
        }
    }

    bool isPlain() const noexcept { return activeStandIn == nullptr && holds() == 0 && !mirror_; }

    void visit(const char* op) const;
    [[noreturn]] static void throwReadOnly(const char* op);

    std::atomic<std::uint32_t> pins_{0};
    std::byte* data_ = nullptr;
    HeapBytes owned_;  // unless the bytes are foreign or in a block
    Ref mirror_;       // on a GPU
    LeafList leaves_;
    std::size_t size_ = 0;
    std::atomic<std::uint64_t> version_{0};
    std::uint64_t sealedVersion_ = unsealed;
    std::uint64_t bornIn_ = watchNumber;
    Device device_;

    mutable std::atomic<State> state_{State::Heap};
    bool readOnly_ = false;
    bool isLeaf_ = false;
    bool isCache_ = false;
    bool isLost_ = false;
    bool hasMissedWrite_ = false;
    std::atomic<std::uint8_t> exposure_{0};

    // Set for a buffer from a workspace, and changed only by that workspace's holder.
    enum class Lease : std::uint8_t { None, Block, Spill, DeviceBlock, DeviceSpill };
    Lease lease_ = Lease::None;
    SpillTicket ticket_ = noTicket;
    std::uint64_t cycle_ = 0;
    SourceLine opened_;
    std::size_t lentBegin_ = 0;  // the offsets between which all pinned bytes lie
    std::size_t lentEnd_ = 0;
};

inline Buffer& asBuffer(const Ref& ref) noexcept {
    return static_cast<Buffer&>(*ref.get());
}

// These two have their bytes at once, whatever a backlog does.
Ref newHostBuffer(const char* op, std::size_t bytes);
Ref newDeviceBuffer(const char* op, std::size_t bytes, Device device);

/// One on the backlog's device. It is lazy if its workspace can give it bytes later.
Ref lazyBuffer(const char* op, std::size_t bytes, Backlog& backlog);

/// A buffer in the thread's current workspace, or on the heap if there is none. This is the one
/// allocation path of results, temporaries and kernel scratch.
inline Ref newBuffer(const char* op, std::size_t bytes, Device device) {
    if (Backlog* const backlog = Backlog::active(); backlog != nullptr && backlog->device == device)
        [[unlikely]] {
        return lazyBuffer(op, bytes, *backlog);
    }
    return device == Device::cpu() ? newHostBuffer(op, bytes) : newDeviceBuffer(op, bytes, device);
}

Ref heapBuffer(const char* op, std::size_t bytes, std::size_t alignment = defaultAlignment);
Ref heapBuffer(const char* op, std::size_t bytes, Device device);
Ref heapBuffer(const char* op, std::size_t bytes, DeviceMemory memory);

/// A buffer on the caller's bytes. It holds `owner` until its last reference goes.
Ref foreignBuffer(void* data, bool writable, std::shared_ptr<const void> owner);

}  // namespace nd::detail
