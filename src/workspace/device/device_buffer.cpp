// What a buffer does if it is on a GPU, and how a workspace lends such buffers.

#include <algorithm>
#include <cstring>

#include "core/fail.hpp"
#include "workspace/scopes/thread_state.hpp"

namespace nd::detail {
void Buffer::moveTo(const char* op, Device device) {
    if (device == device_) {
        return;
    }
    if (state() != State::Heap || isPinned() || lease_ != Lease::None) {
        fail("{}: the array cannot move, since its memory is lent or is not nd's own", op);
    }
    Backlog::clearWayTo(*this, Access::Write);
    size_ = mirror_ ? mirror().size() : size_;
    const Ref moved = heapBuffer(op, size_, device);
    Buffer& other = asBuffer(moved);
    std::memcpy(other.onHost(op, Access::Overwrite), onHost(op, Access::Read), size_);
    if (other.mirror_) {
        other.mirror().leaveHost();
    }
    std::swap(data_, other.data_);
    std::swap(owned_, other.owned_);
    std::swap(mirror_, other.mirror_);
    std::swap(device_, other.device_);
}

Ref heapBuffer(const char* op, std::size_t bytes, Device device) {
    return device == Device::cpu() ? heapBuffer(op, bytes)
                                   : heapBuffer(op, bytes, DeviceMemory{&Gpu::of(device)});
}

Ref heapBuffer(const char* op, std::size_t bytes, DeviceMemory memory) {
    Home& home = ThreadState::get().heapHome();
    auto& buffer = home.make<Buffer>(0);
    Ref ref{&buffer};
    buffer.mirror_ = Ref{&home.make<Mirror>(0, memory, bytes)};
    buffer.data_ = buffer.mirror().attachOwn(op);
    buffer.size_ = bytes;
    buffer.device_ = memory.gpu->device();
    return ref;
}

Ref newDeviceBuffer(const char* op, std::size_t bytes, Device device) {
    WorkspaceCore* const workspace = servingWorkspace();
    return workspace == nullptr ? heapBuffer(op, bytes, device)
                                : workspace->allocateOn(op, bytes, Gpu::of(device));
}

DeviceArena& WorkspaceCore::partOn(Gpu& gpu) {
    for (DeviceArena& part : deviceArenas_) {
        if (part.memory.gpu == &gpu) {
            return part;
        }
    }
    if (configuration_.policyLocation == LocationPolicy::Mmap) {
        fail<WorkspaceError>(
            "workspace \"{}\" has policyLocation Mmap, which is for the host only, and cannot "
            "serve "
            "{}",
            id_, gpu.device());
    }
    DeviceArena& part = deviceArenas_.emplace_back(id_, configuration_, gpu);
    if (depth_ > 0) {
        part.arena.beginCycle(nullptr, cycle());
    }
    return part;
}

Ref WorkspaceCore::allocateOn(const char* op, std::size_t bytes, Gpu& gpu) {
    Ref buffer = makeWithoutBytes(op, bytes, gpu.device());
    leaseOnDevice(op, asBuffer(buffer));
    return buffer;
}

void WorkspaceCore::addMirror(Buffer& buffer, std::size_t bytes, Device device) {
    buffer.mirror_ = Ref{&make<Mirror>(0, partOn(Gpu::of(device)).memory, bytes)};
    buffer.device_ = device;
}

void WorkspaceCore::leaseOnDevice(const char* op, Buffer& buffer) {
    DeviceArena& part = partOn(buffer.mirror().gpu());
    const Queue& queue = buffer.mirror().gpu().queue();
    DeviceBytes owned;
    if (buffer.size_ == 0) {
        buffer.data_ = noBytes();
    } else if (buffer.data_ = usesBlock_ ? part.arena.place(op, buffer.size_) : nullptr;
               buffer.data_ != nullptr) {
        buffer.lease_ = Buffer::Lease::DeviceBlock;

        part.uses.write(queue);
    } else {
        Spill spill = usesBlock_ ? part.arena.overflow(op, buffer.size_)
                                 : part.arena.divert(op, buffer.size_);
        buffer.data_ = spill.data;
        buffer.ticket_ = spill.ticket;
        buffer.lease_ = Buffer::Lease::DeviceSpill;
        owned = std::move(spill.onDevice);
    }
    buffer.mirror().attach(queue, buffer.data_, std::move(owned));
}

void WorkspaceCore::endDeviceLease(const Buffer& buffer, Buffer::Lease lease, Drop drop) noexcept {
    DeviceArena& part = *std::ranges::find(deviceArenas_, &buffer.mirror().gpu(),
                                           [](const DeviceArena& one) { return one.memory.gpu; });
    if (lease == Buffer::Lease::DeviceBlock) {
        part.uses.add(buffer.mirror().uses());
        part.arena.release(buffer.data_, buffer.size_, drop);
    } else {
        endSpill(part.arena, buffer, drop);
    }
}

bool WorkspaceCore::expireOnDevice(Buffer& buffer, bool survives) noexcept {
    std::byte* data = buffer.data_;
    if (survives) {
        try {
            data = buffer.lease_ == Buffer::Lease::DeviceBlock
                       ? buffer.mirror().moveOut(alignment())
                       : data;
        } catch (const std::exception&) {
            survives = false;
        }
    }
    endLease(buffer, Drop::Local);
    buffer.data_ = data;
    if (!survives) {
        buffer.mirror_ = {};
    }
    return survives;
}

}  // namespace nd::detail
