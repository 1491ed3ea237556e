#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <string>

#include <nd/source_line.hpp>
#include <nd/workspace.hpp>

#include "workspace/buffers/buffer.hpp"
#include "workspace/buffers/home.hpp"
#include "workspace/buffers/pending_work.hpp"
#include "workspace/device/device_arena.hpp"
#include "workspace/placement/arena.hpp"
#include "workspace/workspace_resource.hpp"

namespace nd::detail {

/// Tells threads apart for the life of the process. No thread has the id `nobody`.
using ThreadId = std::uint64_t;
inline constexpr ThreadId nobody = 0;

/// What a `Workspace` really is: an owner, a run of cycles, and the buffers that each cycle lends.
///
/// Its owner holds it, as a `Home`, for the length of each cycle. After it is destroyed it lingers,
/// without its block, until its last record is back: stale arrays read their message from it.
class WorkspaceCore final : public Workspace,
                            public Home,
                            public std::enable_shared_from_this<WorkspaceCore> {
public:
    /// The configuration must be valid. The initial block is taken on `device` now, and on any
    /// other at its first request.
    WorkspaceCore(std::string id, WorkspaceConfiguration configuration, ThreadId owner,
                  Device device);

    static WorkspaceCore& of(Workspace& workspace) noexcept {
        return static_cast<WorkspaceCore&>(workspace);
    }

    // Ownership. Any thread may call these.

    ThreadId owner() const noexcept { return owner_.load(std::memory_order_relaxed); }

    /// Throws `WorkspaceError` unless `thread` is the owner.
    void checkOwner(const char* op, ThreadId thread) const;

    /// Throws `WorkspaceError` if the workspace is open or destroyed.
    void handTo(ThreadId thread);

    /// Frees the block and ends the workspace, if it is closed and `owner` still has it.
    bool tryDestroy(ThreadId owner) noexcept;

    /// Holds a closed workspace while it lives. Throws `WorkspaceError` for an open one.
    class Closed {
    public:
        Closed(const char* op, WorkspaceCore& workspace);
        ~Closed() { workspace_.letGo(); }
        Closed(const Closed&) = delete;
        Closed& operator=(const Closed&) = delete;

    private:
        WorkspaceCore& workspace_;
    };

    /// The number of the open cycle, or else of the last, counted from 1.
    std::uint64_t cycle() const noexcept { return cycle_.load(std::memory_order_relaxed); }

    /// "cycle 3 of workspace "step" (opened at train.cpp:41), which has ended; it is now in cycle
    /// 4"
    std::string describeEnded(std::uint64_t cycle, SourceLine opened) const;

    // Scopes, for the owner. The first to enter starts a cycle, and the last to leave ends it.

    void enter(ThreadId thread, SourceLine where);
    void leave() noexcept;

    /// Has the cycles from the next on recorded, for as long as the tracer lives.
    void trace(const std::shared_ptr<CycleTracer>& tracer) noexcept { nextTracer_ = tracer; }

    // Requests, for the thread that has the workspace open.

    Ref allocate(const char* op, std::size_t bytes) {
        Buffer& buffer = makeBuffer(op, bytes);
        Ref ref{&buffer};
        leaseOnHost(op, buffer);
        return ref;
    }

    Ref allocateOn(const char* op, std::size_t bytes, Gpu& gpu);

    /// The two halves of a request, for a lazy buffer. They are called in one cycle.
    Ref makeWithoutBytes(const char* op, std::size_t bytes, Device device) {
        Ref buffer{&makeBuffer(op, bytes)};
        if (device != Device::cpu()) {
            addMirror(asBuffer(buffer), bytes, device);
        }
        return buffer;
    }
    void lease(const char* op, Buffer& buffer) {
        buffer.mirror_ ? leaseOnDevice(op, buffer) : leaseOnHost(op, buffer);
    }

    /// What `memoryLimit` still allows on a device. It is `SIZE_MAX` if there is none.
    std::size_t roomOn(Device device);

    /// Null unless the open cycle is being recorded.
    CycleTracer* tracer() const noexcept { return tracer_.get(); }

    /// For a request that the arena has just refused to place.
    Ref allocateRefused(const char* op, std::size_t bytes);

    /// Has `expire` called on a record of this home, if it is still referenced when the cycle ends.
    void bindToCycle(Record& record) noexcept { dependents_.append(record); }

    /// Takes a buffer's bytes back.
    void endLease(Buffer& buffer, Drop drop) noexcept {
        const Buffer::Lease lease = std::exchange(buffer.lease_, Buffer::Lease::None);
        if (lease == Buffer::Lease::Block) {
            arena_.release(buffer.data_, buffer.size_, drop);
        } else if (lease == Buffer::Lease::Spill) {
            endSpill(arena_, buffer, drop);
        } else if (lease != Buffer::Lease::None) {
            endDeviceLease(buffer, lease, drop);
        }
    }

    bool usesBlock() const noexcept { return usesBlock_; }
    bool isBypassed() const noexcept { return bypassed_; }
    SourceLine openedAt() const noexcept { return opened_; }
    std::size_t alignment() const noexcept { return configuration_.alignment; }
    Arena& arena() noexcept { return arena_; }

    /// Something of the owner's that rests on the blocks, and goes when they are given back.
    std::shared_ptr<void>& companion() noexcept { return companion_; }

    /// What another thread has to finish before it uses a buffer of the open cycle.
    std::atomic<PendingWork*> pendingWork{nullptr};

    /// Calls `visit(arena)` for that of the host, and then for those of the GPUs.
    template <class Visit>
    void forEachArena(const Visit& visit) {
        visit(arena_);
        for (DeviceArena& part : deviceArenas_) {
            visit(part.arena);
        }
    }

private:
    friend class nd::Workspace;

    // Bytes on a GPU always have a record.
    bool hasLoans() const noexcept override { return arena_.stats().liveBytes > 0; }

    static std::byte* noBytes() noexcept;

    Buffer& makeBuffer(const char* op, std::size_t bytes) {
        if (bytes > largestRequest) {
            throwOutOfMemory(op, bytes);
        }
        auto& buffer = make<Buffer>(0);
        buffer.size_ = roundUp(bytes, alignment());
        buffer.cycle_ = cycle();
        buffer.opened_ = opened_;
        buffer.state_.store(Buffer::State::Attached, std::memory_order_relaxed);
        if (!arena_.isRing()) {
            buffers_.append(buffer);
        }
        return buffer;
    }

    void leaseOnHost(const char* op, Buffer& buffer) {
        buffer.data_ = usesBlock_ && buffer.size_ > 0 ? arena_.placeQuickly(buffer.size_) : nullptr;
        if (buffer.data_ != nullptr) [[likely]] {
            buffer.lease_ = Buffer::Lease::Block;
        } else {
            leaseSlowly(op, buffer);
        }
    }

    void leaseSlowly(const char* op, Buffer& buffer);
    void endSpill(Arena& arena, const Buffer& buffer, Drop drop) noexcept;
    static void leaseSpill(Buffer& buffer, Spill spill) noexcept;
    void endCycle() noexcept;

    /// Returns whether the buffer lives on for its loans alone.
    [[nodiscard]] bool expire(Buffer& buffer) noexcept;
    bool expireOnHost(Buffer& buffer, bool survives) noexcept;
    void keepOnlyLentBytes(Buffer& buffer) noexcept;

    // In device/device_buffer.cpp.
    DeviceArena& partOn(Gpu& gpu);
    void addMirror(Buffer& buffer, std::size_t bytes, Device device);
    void leaseOnDevice(const char* op, Buffer& buffer);
    void endDeviceLease(const Buffer& buffer, Buffer::Lease lease, Drop drop) noexcept;
    bool expireOnDevice(Buffer& buffer, bool survives) noexcept;

    const std::string id_;
    const WorkspaceConfiguration configuration_;
    bool usesBlock_ = true;  // false while toggled off, and in a debug mode
    bool toggledOn_ = true;
    bool debugging_ = false;
    bool bypassed_ = false;
    Arena arena_;
    std::list<DeviceArena> deviceArenas_;

    std::shared_ptr<void> companion_;

    std::atomic<ThreadId> owner_;
    std::atomic<std::uint64_t> cycle_{0};
    std::size_t depth_ = 0;
    SourceLine opened_;
    Link buffers_;     // those that end with the open cycle
    Link dependents_;  // other records that do
    std::weak_ptr<CycleTracer> nextTracer_;
    std::shared_ptr<CycleTracer> tracer_;
    WorkspaceResource resource_{*this};
};

}  // namespace nd::detail
