#include "workspace/buffers/buffer.hpp"

#include <algorithm>
#include <thread>

#include "core/fail.hpp"
#include "core/flatten.hpp"
#include "workspace/scopes/thread_state.hpp"
#include "workspace/workspace_core.hpp"

namespace nd::detail {
namespace {

class ForeignBuffer final : public Buffer {
public:
    explicit ForeignBuffer(std::shared_ptr<const void> owner) noexcept : owner_(std::move(owner)) {}

private:
    void dispose() noexcept override {
        owner_.reset();
        leaves().clear();
        goHome();
    }

    std::shared_ptr<const void> owner_;
};

}  // namespace

WorkspaceCore* Buffer::workspace() const noexcept {
    return state() >= State::Attached && !isLost_ ? &static_cast<WorkspaceCore&>(home()) : nullptr;
}

bool Buffer::isWhereNewOnesGo() const noexcept {
    const WorkspaceCore* const current = servingWorkspace();
    return current == nullptr ? state() == State::Heap
                              : workspace() == current && cycle_ == current->cycle();
}

ND_FLATTEN void Buffer::dispose() noexcept {
    owned_ = {};
    leaves_.clear();
    if (home().isOpenHere()) [[likely]] {
        settle(Drop::Local);
    } else {
        if (state() == State::Heap && lease_ == Lease::None) {
            mirror_ = {};  // the thread that made it may not look at its inbox for long
        }
        goHome();
    }
}

void Buffer::settle(Drop drop) noexcept {
    if (lease_ == Lease::None) {
        home().destroy(*this);
        return;
    }
    static_cast<WorkspaceCore&>(home()).endLease(*this, drop);
    home().destroyExactly(*this);  // a workspace makes no derived buffer
}

ND_FLATTEN std::byte* Buffer::addressFor(const char* op, Access access) {
    if (Backlog* const backlog = Backlog::active();
        backlog != nullptr && backlog->device == device_) {
        return backlog->standInFor(op, *this, access);
    }
    if (holds() != 0) {
        Backlog::clearWayTo(*this, access);
        check(op);
    }
    return addressForRun(access);
}

std::byte* Buffer::onHost(const char* op, Access access) {
    check(op);
    if (access != Access::Read) {
        raiseVersion(op);
    } else {
        tellWatches(op, false);
    }
    if (holds() != 0) [[unlikely]] {
        Backlog::clearWayTo(*this, access);
        check(op);
    }
    return mirror_ ? mirror().onHost(op, access) : data_;
}

void Buffer::pin(std::span<const std::byte> bytes) noexcept {
    // A buffer that another thread pins has been visited, and so stays whole.
    if (state() == State::Attached) {
        const std::size_t begin = addressGap(data_, bytes.data());
        lentBegin_ = lentEnd_ == 0 ? begin : std::min(lentBegin_, begin);
        lentEnd_ = std::max(lentEnd_, begin + bytes.size());
    }
    pins_.fetch_add(1, std::memory_order_relaxed);
}

void Buffer::visit(const char* op) const {
    if (const WorkspaceCore* const owner = workspace()) {
        if (PendingWork* const pending = owner->pendingWork.load(std::memory_order_acquire)) {
            pending->finish();
        }
    }
    State seen = state();
    while (seen == State::Attached || seen == State::Ending) {
        if (seen == State::Ending) {
            std::this_thread::yield();
            seen = state();
        } else if (state_.compare_exchange_weak(seen, State::Visited, std::memory_order_acquire)) {
            return;
        }
    }
    if (seen != State::Stale) {
        return;
    }
    if (isLost_) {
        fail<StaleArrayError>(
            "{}: the array has no elements, since the compiled function that made it has failed",
            op);
    }
    fail<StaleArrayError>(
        "{}: the array was made in {}.\n"
        "To keep an array, call detach() or leverageTo() before its scope closes.",
        op, workspace()->describeEnded(cycle_, opened_));
}

void Buffer::throwReadOnly(const char* op) {
    fail("{}: the array wraps read-only memory. To write to a copy, call dup()", op);
}

ND_FLATTEN Ref newHostBuffer(const char* op, std::size_t bytes) {
    WorkspaceCore* const workspace = servingWorkspace();
    return workspace == nullptr ? heapBuffer(op, bytes) : workspace->allocate(op, bytes);
}

[[gnu::noinline]] Ref heapBuffer(const char* op, std::size_t bytes, std::size_t alignment) {
    HeapBytes owned{bytes, alignment};
    if (!owned) {
        throwOutOfMemory(op, bytes);
    }
    auto& buffer = ThreadState::get().heapHome().make<Buffer>(0);
    buffer.data_ = owned.aligned(alignment);
    buffer.owned_ = std::move(owned);
    buffer.size_ = bytes;
    return Ref{&buffer};
}

Ref foreignBuffer(void* data, bool writable, std::shared_ptr<const void> owner) {
    Buffer& buffer = ThreadState::get().heapHome().make<ForeignBuffer>(0, std::move(owner));
    buffer.data_ = static_cast<std::byte*>(data);
    buffer.readOnly_ = !writable;
    buffer.state_.store(Buffer::State::Foreign, std::memory_order_relaxed);
    return Ref{&buffer};
}

}  // namespace nd::detail
