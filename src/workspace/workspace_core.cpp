#include "workspace/workspace_core.hpp"

#include <cstring>
#include <string_view>

#include "core/fail.hpp"
#include "workspace/settings.hpp"

namespace nd::detail {

WorkspaceCore::WorkspaceCore(std::string id, WorkspaceConfiguration configuration, ThreadId owner,
                             Device device)
    : id_(std::move(id)),
      configuration_(std::move(configuration)),
      arena_(id_, configuration_, {}),
      owner_(owner) {
    (device == Device::cpu() ? arena_ : partOn(Gpu::of(device)).arena).wake();
}

WorkspaceCore::Closed::Closed(const char* op, WorkspaceCore& workspace) : workspace_(workspace) {
    if (!workspace.tryHold()) {
        fail<WorkspaceError>(
            "{}: workspace \"{}\" is open{}", op, workspace.id_,
            workspace.isOpenHere() ? ". Leave its scope first" : " on another thread");
    }
}

void WorkspaceCore::checkOwner(const char* op, ThreadId thread) const {
    if (owner() == nobody) {
        fail<WorkspaceError>("{}: workspace \"{}\" has been destroyed", op, id_);
    }
    if (owner() != thread) {
        fail<WorkspaceError>(
            "{}: workspace \"{}\" belongs to another thread. To take it over, call "
            "setWorkspaceForCurrentThread while it is closed",
            op, id_);
    }
}

void WorkspaceCore::handTo(ThreadId thread) {
    constexpr const char* op = "setWorkspaceForCurrentThread";
    const Closed closed{op, *this};
    checkOwner(op, owner());
    owner_.store(thread, std::memory_order_relaxed);
}

bool WorkspaceCore::tryDestroy(ThreadId owner) noexcept {
    if (!tryHold()) {
        return false;
    }
    const bool owned = owner != nobody && owner_.compare_exchange_strong(owner, nobody);
    if (owned) {
        companion_.reset();
        forEachArena([](Arena& arena) { arena.shutDown(); });
        abandon();
    }
    letGo();
    return owned;
}

std::string WorkspaceCore::describeEnded(std::uint64_t cycle, SourceLine opened) const {
    std::string now = "the workspace has been destroyed";
    if (owner() != nobody) {
        now = isOpen() ? fmt::format("it is now in cycle {}", this->cycle())
                       : fmt::format("it is now closed, before cycle {}", this->cycle() + 1);
    }
    const std::string_view path = opened.file;
    return fmt::format("cycle {} of workspace \"{}\" (opened at {}:{}), which has ended; {}", cycle,
                       id_, path.substr(path.find_last_of('/') + 1), opened.line, now);
}

void WorkspaceCore::enter(ThreadId thread, SourceLine where) {
    if (!isOpenHere()) {
        // The owner is read while the workspace is held, so that it cannot be handed on meanwhile.
        const bool held = tryHold();
        if (!held || owner() != thread) {
            if (held) {
                letGo();
            }
            checkOwner("notifyScopeEntered", nobody);
        }
        open();
        const DebugMode mode = debugMode();
        debugging_ = mode != DebugMode::Disabled;
        bypassed_ = mode == DebugMode::BypassEverything;
        usesBlock_ = toggledOn_ && !debugging_;
        opened_ = where;
        cycle_.store(cycle() + 1, std::memory_order_relaxed);
        tracer_ = nextTracer_.lock();

        // A report shows one block, and that of a GPU matters more.
        const Arena* const traced = deviceArenas_.empty() ? &arena_ : &deviceArenas_.front().arena;
        forEachArena([&](Arena& arena) {
            arena.beginCycle(&arena == traced ? tracer_.get() : nullptr, cycle());
        });
    }
    ++depth_;
}

void WorkspaceCore::leave() noexcept {
    if (depth_ == 1) {
        endCycle();  // may run users' destructors, for which the workspace is still open
    }
    if (--depth_ == 0) {
        letGo();
    }
}

void WorkspaceCore::endCycle() noexcept {
    // Dependents go first, since the buffers that only they refer to have not escaped.
    while (Link* const link = dependents_.popFront()) {
        auto& record = static_cast<Record&>(*link);
        if (const Ref held = record.tryRetain()) {
            record.expire();
        }
    }
    collect();
    Link lent;  // each with a reference, since its lease can change only after the arena's cycle
    while (Link* const link = buffers_.popFront()) {
        auto& buffer = static_cast<Buffer&>(*link);
        if (const Ref held = buffer.tryRetain(); !held) {
            endLease(buffer, Drop::Remote);  // another thread is dropping it right now
        } else if (expire(buffer)) {
            retain(buffer);
            lent.append(buffer);
        }
    }
    forEachArena([this](Arena& arena) {
        if (arena.endCycle()) {
            trimPools();  // an outlier may also have been one of very many arrays
        }
    });
    while (Link* const link = lent.popFront()) {
        const Ref held{static_cast<Buffer*>(link)};
        keepOnlyLentBytes(asBuffer(held));
    }
    tracer_.reset();
    toggledOn_ = true;
}

bool WorkspaceCore::expire(Buffer& buffer) noexcept {
    using State = Buffer::State;
    bool survives = configuration_.policyEscape == EscapePolicy::Detach;
    if (Backlog* const backlog = buffer.holds() != 0 ? Backlog::ofThisThread() : nullptr) {
        backlog->prepareExpiry(buffer, survives);
    }
    survives = survives && !buffer.isLost_;
    // Either another thread's check came first, or it waits for the outcome.
    const bool visited =
        buffer.state_.exchange(State::Ending, std::memory_order_acquire) == State::Visited;
    const bool pinned = buffer.pins_.load(std::memory_order_acquire) > 0;
    if (!visited && !pinned) {
        survives =
            buffer.mirror_ ? expireOnDevice(buffer, survives) : expireOnHost(buffer, survives);
    } else if (survives && !pinned && buffer.lease_ == Buffer::Lease::Spill) {
        endLease(buffer, Drop::Local);  // it is on the heap already
    }
    buffer.state_.store(survives ? State::Heap : State::Stale, std::memory_order_release);
    return pinned && !visited && !survives;
}

bool WorkspaceCore::expireOnHost(Buffer& buffer, bool survives) noexcept {
    std::byte* data = buffer.data_;
    if (!survives) {
        buffer.owned_ = {};
    } else if (buffer.lease_ == Buffer::Lease::Block) {
        buffer.owned_ = HeapBytes{buffer.size_, alignment()};
        survives = static_cast<bool>(buffer.owned_);
        if (survives) {
            data = buffer.owned_.aligned(alignment());
            std::memcpy(data, buffer.data_, buffer.size_);
        }
    }
    endLease(buffer, Drop::Local);
    buffer.data_ = data;
    return survives;
}

void WorkspaceCore::keepOnlyLentBytes(Buffer& buffer) noexcept {
    buffer.ticket_ = noTicket;
    if (buffer.lease_ == Buffer::Lease::None) {
        return;
    }
    const std::size_t begin = buffer.lentBegin_ / alignment() * alignment();
    const std::size_t end = roundUp(std::max(buffer.lentEnd_, begin + 1), alignment());
    const std::span whole{buffer.data_, buffer.size_};
    const std::span kept = whole.subspan(begin, end - begin);
    if (kept.size() < whole.size()) {
        arena_.narrow(whole, kept, buffer.lease_ == Buffer::Lease::Spill);
        buffer.data_ = kept.data();
        buffer.size_ = kept.size();
    }
}

std::size_t WorkspaceCore::roomOn(Device device) {
    if (configuration_.memoryLimit == 0) {
        return SIZE_MAX;
    }
    const Arena& arena = device == Device::cpu() ? arena_ : partOn(Gpu::of(device)).arena;
    return configuration_.memoryLimit -
           std::min(configuration_.memoryLimit, arena.stats().liveBytes);
}

std::byte* WorkspaceCore::noBytes() noexcept {
    alignas(defaultAlignment) static std::byte nothing;
    return &nothing;
}

void WorkspaceCore::leaseSlowly(const char* op, Buffer& buffer) {
    if (buffer.size_ == 0) {
        buffer.data_ = noBytes();
    } else if (!usesBlock_) {
        leaseSpill(buffer, arena_.divert(op, buffer.size_));
    } else if (buffer.data_ = arena_.place(op, buffer.size_); buffer.data_ != nullptr) {
        buffer.lease_ = Buffer::Lease::Block;
    } else {
        leaseSpill(buffer, arena_.overflow(op, buffer.size_));
    }
}

Ref WorkspaceCore::allocateRefused(const char* op, std::size_t bytes) {
    Buffer& buffer = makeBuffer(op, bytes);
    Ref ref{&buffer};
    leaseSpill(buffer, arena_.overflow(op, buffer.size_));
    return ref;
}

void WorkspaceCore::leaseSpill(Buffer& buffer, Spill spill) noexcept {
    buffer.data_ = spill.data;
    buffer.owned_ = std::move(spill.onHost);
    buffer.ticket_ = spill.ticket;
    buffer.lease_ = Buffer::Lease::Spill;
}

void WorkspaceCore::endSpill(Arena& arena, const Buffer& buffer, Drop drop) noexcept {
    const bool inItsCycle = depth_ > 0 && buffer.cycle_ == cycle();
    arena.releaseSpill(buffer.data_, buffer.size_, inItsCycle ? buffer.ticket_ : noTicket, drop);
}

}  // namespace nd::detail
