#include "workspace/device/mirror.hpp"

#include <algorithm>
#include <utility>

namespace nd::detail {

void Mirror::attach(const Queue& queue, std::byte* data, DeviceBytes owned) {
    data_ = data;
    owned_ = std::move(owned);
    uses_.write(queue);
}

std::byte* Mirror::attachOwn(const char* op) {
    DeviceBytes owned{op, memory_, std::max<std::size_t>(bytes_, 1), deviceAlignment};
    std::byte* const data = owned.data();
    attach(gpu().queue(), data, std::move(owned));
    return data;
}

std::byte* Mirror::onDevice(Access access, const Queue& queue) {
    const std::scoped_lock lock{mutex_};
    if (current_ == Side::Host) {
        uses_.write(queue);
        if (bytes_ <= Stream::mostUploaded) {
            queue.stream.upload(data_, host_.front().data, bytes_);
        } else {
            queue.stream.transfer(data_, host_.front().data, bytes_);
            queue.stream.record(*host_.front().lastUse);
        }
        current_ = Side::Both;
    }
    access == Access::Read ? uses_.read(queue) : uses_.write(queue);
    // An op may fill its new result through an address that it got for reading.
    if (access != Access::Read || current_ == Side::Neither) {
        current_ = Side::Device;
    }
    return data_;
}

std::byte* Mirror::onHost(const char* op, Access access) {
    Gpu::checkProcess();
    const std::scoped_lock lock{mutex_};
    if (bytes_ == 0) {
        return data_;
    }
    if (memory_.pinned) {
        gpu().synchronize(access == Access::Read ? uses_.writers() : uses_.all());
        return data_;
    }
    const PinnedPool::Chunk& host = hostSide(op);
    if (current_ == Side::Device && access != Access::Overwrite) {
        copyToHost(host).stream.synchronize();
    }
    if (access != Access::Read || isArriving_) {
        host.lastUse->synchronize();
        isArriving_ = false;
    }
    if (access != Access::Read) {
        current_ = Side::Host;
    }
    return host.data;
}

void Mirror::startDownload(const char* op) {
    const std::scoped_lock lock{mutex_};
    if (bytes_ > 0 && !memory_.pinned && current_ == Side::Device) {
        const PinnedPool::Chunk& host = hostSide(op);
        copyToHost(host).stream.record(*host.lastUse);
        isArriving_ = true;
    }
}

const PinnedPool::Chunk& Mirror::hostSide(const char* op) {
    if (host_.empty()) {
        host_ = takePinned(op, gpu(), bytes_);
    }
    return host_.front();
}

const Queue& Mirror::copyToHost(const PinnedPool::Chunk& host) {
    const Queue& queue = gpu().queue();
    uses_.read(queue);
    queue.stream.transfer(host.data, data_, bytes_);
    current_ = Side::Both;
    return queue;
}

bool Mirror::isOnHost() {
    const std::scoped_lock lock{mutex_};
    return memory_.pinned || (current_ != Side::Device && !isArriving_);
}

bool Mirror::hasCopyOnHost() {
    const std::scoped_lock lock{mutex_};
    return !memory_.pinned && !isArriving_ && (current_ == Side::Host || current_ == Side::Both);
}

void Mirror::leaveHost() {
    onDevice(Access::Write);
    const std::scoped_lock lock{mutex_};
    gpu().pinned().giveBack(std::exchange(host_, {}));
    isArriving_ = false;
}

std::byte* Mirror::moveOut(std::size_t alignment) {
    DeviceBytes own{"detach", memory_, bytes_, alignment};
    const Queue& queue = gpu().queue();
    const std::scoped_lock lock{mutex_};
    uses_.write(queue);
    queue.stream.transfer(own.data(), data_, bytes_);
    data_ = own.data();
    owned_ = std::move(own);
    return data_;
}

std::optional<KnownIntegers> Mirror::knownIntegers() {
    const std::scoped_lock lock{mutex_};
    return known_;
}

void Mirror::noteIntegers(const std::optional<KnownIntegers>& known) noexcept {
    const std::scoped_lock lock{mutex_};
    known_ = known;
}

StreamUses Mirror::uses() {
    const std::scoped_lock lock{mutex_};
    return uses_;
}

void Mirror::dispose() noexcept {
    owned_.release(uses_.all());
    gpu().pinned().giveBack(std::move(host_));
    goHome();
}

}  // namespace nd::detail
