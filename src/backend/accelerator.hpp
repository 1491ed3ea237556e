#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <string>

#include "backend/backend.hpp"

// What the plug-in for a GPU implements. A call that fails throws `Error`, unless it is noexcept.

namespace nd::detail {

/// A point in a stream's work. One that was never recorded counts as reached.
class Event {
public:
    virtual ~Event() = default;

    virtual bool isReached() const = 0;
    virtual void synchronize() const = 0;
};

/// The kernels of one capture, ready to run on the stream that made it.
class Recording {
public:
    virtual ~Recording() = default;

    /// Why the device could not make one launch of them, as a literal, or null. They then run one
    /// by one.
    virtual const char* refusal() const noexcept = 0;
};

using FloatArrays = std::span<const std::span<const float>>;

/// Runs work in order, some time after it was given. Its kernels take device or pinned addresses,
/// and use the host's memory only for operands that are marked as numbers.
///
/// One thread at a time gives it kernels and captures them. Any thread may make the other calls,
/// which a capture never includes: their work comes before the launch of that capture.
class Stream : public Backend {
public:
    /// Device bytes, aligned to `deviceAlignment`, for the work that follows. Null if there is no
    /// room.
    virtual std::byte* allocate(std::size_t bytes) const = 0;
    virtual void release(std::byte* data) const noexcept = 0;

    /// Copies between any two addresses that are on the device or pinned.
    virtual void transfer(std::byte* to, const std::byte* from, std::size_t bytes) const = 0;

    /// Copies from one to `mostUploaded` bytes of the host's memory, which it reads during the
    /// call.
    virtual void upload(std::byte* to, const std::byte* from, std::size_t bytes) const = 0;
    static constexpr std::size_t mostUploaded = 2048;

    virtual void record(Event& event) const = 0;

    /// Holds later work back until all that `other` has been given so far is done.
    virtual void follow(const Stream& other) const = 0;

    virtual void synchronize() const = 0;

    /// Between these two, kernels are recorded and do not run.
    virtual void beginCapture() = 0;
    virtual std::unique_ptr<Recording> endCapture() = 0;

    virtual void launch(const Recording& recording) const = 0;

    /// A kernel that writes the least and the greatest of some integers. There is at least one.
    virtual void findRange(Compact integers, std::int64_t count, std::int64_t* out,
                           Scratch& scratch) const = 0;

    /// A kernel that writes the sum of the squares of all their elements.
    virtual void sumSquares(FloatArrays arrays, double* out, Scratch& scratch) const = 0;

    /// Replaces each element with its sum over the ranks of `Accelerator::joinRanks`.
    virtual void sumOverRanks(Compact elements, std::int64_t count) const = 0;

protected:
    ~Stream() = default;
};

inline constexpr std::size_t deviceAlignment = 256;

/// What the ranks of one group tell each other by.
using GroupId = std::array<unsigned char, 128>;

/// Tells a GPU from all others, in any process and on any machine.
using GpuId = std::array<unsigned char, 16>;

/// One GPU. It and its streams last as long as the process.
class Accelerator {
public:
    virtual Stream& newStream() = 0;
    virtual std::unique_ptr<Event> newEvent() = 0;

    /// Host bytes that the device can read and write at the same address, aligned to
    /// `deviceAlignment`. Null if there is no room.
    virtual std::byte* allocatePinned(std::size_t bytes) = 0;
    virtual void releasePinned(std::byte* data) noexcept = 0;

    /// Gives the system the device bytes whose release is done.
    virtual void trim() noexcept = 0;

    virtual GpuId id() const = 0;
    virtual GroupId newGroup() = 0;

    /// All ranks call this together, each on a GPU of its own.
    virtual void joinRanks(const GroupId& group, int rank, int count) = 0;

protected:
    ~Accelerator() = default;
};

struct AcceleratorPlugin {
    /// The number of devices. If there is none, it throws with the reason.
    int (*count)();
    std::string (*name)(int index);

    /// Called once for each device that is used.
    Accelerator& (*open)(int index);

    void (*allowTf32)(bool allowed);
};

/// The name of the plug-in's `AcceleratorPlugin`. Its number changes whenever these interfaces do.
inline constexpr const char* acceleratorPluginSymbol = "ndAcceleratorPlugin6";

}  // namespace nd::detail
