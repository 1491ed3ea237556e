#include "workspace/workspace_resource.hpp"

#include <new>

#include "workspace/buffers/buffer.hpp"
#include "workspace/workspace_core.hpp"

namespace nd::detail {
namespace {

constexpr const char* op = "resource";

/// Even an empty request takes bytes, since it needs an address of its own.
std::size_t nonZero(std::size_t bytes) noexcept {
    return std::max<std::size_t>(bytes, 1);
}

/// Carries bytes that have no record back to a workspace that is not open on this thread.
class ReturnedBytes final : public Returned {
public:
    ReturnedBytes(Arena& arena, const std::byte* data, std::size_t bytes) noexcept
        : arena_(arena), data_(data), bytes_(bytes) {}

    void settle(Drop drop) noexcept override {
        arena_.release(data_, bytes_, drop);
        delete this;
    }

private:
    Arena& arena_;
    const std::byte* data_;
    std::size_t bytes_;
};

}  // namespace

WorkspaceResource::WorkspaceResource(WorkspaceCore& workspace) noexcept
    : workspace_(workspace), lowBits_(workspace.alignment() - 1) {}

bool WorkspaceResource::isPlain(std::size_t alignment) const noexcept {
    return workspace_.isOpenHere() && workspace_.usesBlock() && alignment - 1 <= lowBits_;
}

// These four call nothing but in their last step, so the usual case saves no registers.

void* WorkspaceResource::do_allocate(std::size_t bytes, std::size_t alignment) {
    if (!isPlain(alignment) || workspace_.hasMail()) [[unlikely]] {
        return allocateSlowly(bytes, alignment);
    }
    if (void* const data = workspace_.arena().placeAtOnce(rounded(bytes))) [[likely]] {
        return data;
    }
    return allocateQuickly(bytes, alignment);
}

void WorkspaceResource::do_deallocate(void* data, std::size_t bytes, std::size_t alignment) {
    if (!workspace_.isOpenHere() || alignment - 1 > lowBits_) [[unlikely]] {
        takeBack(data, rounded(nonZero(bytes)));
    } else if (bytes == 0 || !workspace_.arena().releaseAtOnce(static_cast<std::byte*>(data),
                                                               rounded(bytes))) [[unlikely]] {
        deallocateQuickly(data, bytes);
    }
}

[[gnu::noinline]] void* WorkspaceResource::allocateQuickly(std::size_t bytes,
                                                           std::size_t alignment) {
    if (bytes - 1 < largestRequest) [[likely]] {
        if (void* const data = workspace_.arena().placeQuickly(rounded(bytes))) [[likely]] {
            return data;
        }
    }
    return allocateSlowly(bytes, alignment);
}

[[gnu::noinline]] void WorkspaceResource::deallocateQuickly(void* data,
                                                            std::size_t bytes) noexcept {
    bytes = rounded(nonZero(bytes));
    if (!workspace_.arena().releaseQuickly(static_cast<std::byte*>(data), bytes)) [[unlikely]] {
        deallocateSlowly(data, bytes);
    }
}

[[gnu::noinline]] void* WorkspaceResource::allocateSlowly(std::size_t bytes,
                                                          std::size_t alignment) {
    bytes = nonZero(bytes);
    const bool plain = isPlain(alignment) && bytes <= largestRequest;
    if (plain) {
        workspace_.collect();
        if (void* data = workspace_.arena().place(op, rounded(bytes))) {
            return data;
        }
    }
    return lend(bytes, alignment, plain);
}

[[gnu::noinline]] void WorkspaceResource::deallocateSlowly(void* data, std::size_t bytes) noexcept {
    if (workspace_.arena().isInBlock(data)) {
        workspace_.arena().release(static_cast<std::byte*>(data), bytes, Drop::Local);
    } else {
        takeBack(data, bytes);
    }
}

void* WorkspaceResource::lend(std::size_t bytes, std::size_t alignment, bool refused) {
    if (bytes > largestRequest) {
        throwOutOfMemory(op, bytes);
    }
    Ref buffer;
    if (refused) {
        buffer = workspace_.allocateRefused(op, bytes);
    } else if (workspace_.isOpenHere() && !workspace_.isBypassed()) {
        buffer =
            workspace_.allocate(op, bytes + (alignment > workspace_.alignment() ? alignment : 0));
    } else {
        buffer = heapBuffer(op, bytes, alignment);
    }
    std::byte* const data = alignUp(asBuffer(buffer).address(), alignment);
    asBuffer(buffer).pin({data, bytes});
    const std::scoped_lock lock{mutex_};
    loans_.emplace(data, Loan{workspace_.shared_from_this(), std::move(buffer)});
    return data;
}

[[gnu::noinline]] void WorkspaceResource::takeBack(void* data, std::size_t bytes) noexcept {
    Loan loan;  // may be the last owner of this resource, so it must outlive the lock
    {
        const std::scoped_lock lock{mutex_};
        if (const auto found = loans_.find(data); found != loans_.end()) {
            loan = std::move(found->second);
            loans_.erase(found);
            return;
        }
    }
    // Only if the workspace is open on another thread, and there is no memory for the message, are
    // the bytes never used again, which is safe.
    WorkspaceCore& workspace = workspace_;
    const auto* const start = static_cast<std::byte*>(data);
    if (workspace.isOpenHere()) {
        workspace.arena().release(start, bytes, Drop::Local);
    } else if (auto* returned = new (std::nothrow) ReturnedBytes{workspace.arena(), start, bytes}) {
        workspace.giveBack(*returned);
    } else if (workspace.tryHold()) {
        workspace.arena().release(start, bytes, Drop::Remote);
        workspace.letGo();
    }
}

}  // namespace nd::detail
