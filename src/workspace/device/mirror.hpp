#pragma once

#include <cstdint>
#include <mutex>
#include <optional>

#include "workspace/buffers/record.hpp"
#include "workspace/device/device_bytes.hpp"
#include "workspace/device/known_integers.hpp"

namespace nd::detail {

enum class Access : std::uint8_t {
    Read,
    Write,
    Overwrite,  ///< all that matters is written, so nothing need be copied first
};

/// The two sides of a buffer on a GPU: which is current, and which streams have work on it. A side
/// is brought up to date when it is used, and the host's gets its pinned bytes only then. Pinned
/// `DeviceMemory` is both sides at once. Any thread may use it.
class Mirror final : public Record {
public:
    Mirror(DeviceMemory memory, std::size_t bytes) noexcept : memory_(memory), bytes_(bytes) {}

    /// Takes bytes that are ready in the order of `queue`, and owns them if `owned` does.
    void attach(const Queue& queue, std::byte* data, DeviceBytes owned = {});

    /// Takes bytes from the heap, and returns them.
    std::byte* attachOwn(const char* op);

    /// The address for work that the queue gets next. That is by default the calling thread's.
    std::byte* onDevice(Access access, const Queue& queue);
    std::byte* onDevice(Access access) { return onDevice(access, gpu().queue()); }

    /// The address for the host, once the device is done as far as this access needs.
    std::byte* onHost(const char* op, Access access);

    /// Starts the copy that the host's next read would need. That read then waits for no later
    /// work.
    void startDownload(const char* op);

    /// Whether the host could read it now without a copy.
    bool isOnHost();

    /// Whether it has been written, and a separate host's side has the same elements.
    bool hasCopyOnHost();

    /// Brings the device up to date, and gives the pinned bytes back.
    void leaveHost();

    /// Moves the contents from a workspace's block to bytes of its own, and returns those. What
    /// `uses` returns next includes the work on the bytes that it has left.
    std::byte* moveOut(std::size_t alignment);

    std::optional<KnownIntegers> knownIntegers();
    void noteIntegers(const std::optional<KnownIntegers>& known) noexcept;

    StreamUses uses();
    Gpu& gpu() const noexcept { return *memory_.gpu; }
    DeviceMemory memory() const noexcept { return memory_; }
    std::byte* address() const noexcept { return data_; }

    /// The bytes that were asked for, without rounding.
    std::size_t size() const noexcept { return bytes_; }

private:
    enum class Side : std::uint8_t { Neither, Device, Host, Both };

    void dispose() noexcept override;
    const PinnedPool::Chunk& hostSide(const char* op);
    const Queue& copyToHost(const PinnedPool::Chunk& host);

    DeviceMemory memory_;
    std::byte* data_ = nullptr;
    std::size_t bytes_;
    DeviceBytes owned_;

    std::mutex mutex_;
    Side current_ = Side::Neither;
    bool isArriving_ = false;  // whether the host's side is ready only after its last use
    std::optional<KnownIntegers> known_;
    StreamUses uses_;
    PinnedPool::Loan host_;
};

}  // namespace nd::detail
