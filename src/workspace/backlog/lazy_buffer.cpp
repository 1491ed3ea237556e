// Buffers that get their bytes only when a backlog is flushed, if at all.

#include "core/flatten.hpp"
#include "workspace/scopes/thread_state.hpp"
#include "workspace/workspace_core.hpp"

namespace nd::detail {

ND_FLATTEN Ref lazyBuffer(const char* op, std::size_t bytes, Backlog& backlog) {
    WorkspaceCore* const workspace = servingWorkspace();
    const Device device = backlog.device;
    // The order of a ring's requests is seen, and a request that is too large has to fail here.
    if (bytes == 0 || bytes >= StandIns::reach || !backlog.takesBuffersOf(workspace) ||
        (workspace != nullptr && (!workspace->usesBlock() || workspace->arena().isRing())))
        [[unlikely]] {
        return device == Device::cpu() ? newHostBuffer(op, bytes)
                                       : newDeviceBuffer(op, bytes, device);
    }
    Ref ref;
    if (workspace != nullptr) [[likely]] {
        ref = workspace->makeWithoutBytes(op, bytes, device);
    } else {
        Home& home = ThreadState::get().heapHome();
        auto& buffer = home.make<Buffer>(0);
        ref = Ref{&buffer};
        buffer.size_ = bytes;
        if (device != Device::cpu()) {
            buffer.mirror_ = Ref{&home.make<Mirror>(0, DeviceMemory{&Gpu::of(device)}, bytes)};
            buffer.device_ = device;
        }
    }
    backlog.adopt(op, asBuffer(ref), bytes);
    return ref;
}

void Buffer::place(const char* op, bool isOwnThread) {
    if (WorkspaceCore* const own = isOwnThread ? workspace() : nullptr) [[likely]] {
        own->lease(op, *this);
    } else if (mirror_) {
        data_ = mirror().attachOwn(op);
    } else if (owned_ = {lazyCapacity(), defaultAlignment}; owned_) {
        data_ = owned_.aligned(defaultAlignment);
    } else {
        throwOutOfMemory(op, size_);
    }
}

void Buffer::lose() noexcept {
    isLost_ = true;
    state_.store(State::Stale, std::memory_order_release);
}

}  // namespace nd::detail
