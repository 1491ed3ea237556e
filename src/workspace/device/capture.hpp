#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include <nd/detail/ref.hpp>

#include "workspace/device/mirror.hpp"

namespace nd::detail {

class Buffer;
class Capture;
class WorkspaceCore;
struct DeviceArena;

/// The capture that this thread is recording, or null.
[[gnu::tls_model("initial-exec")]] inline constinit thread_local Capture* activeCapture = nullptr;

/// State on the host that captured work depends on or changes, and that a replay, which skips the
/// host's code, has to look after.
class Follower {
public:
    virtual ~Follower() = default;

    /// Called when the recording is whole. Returns why it cannot be replayed, or null.
    virtual const char* finish() { return nullptr; }

    /// Whether the state is one for which the recording is right.
    virtual bool allowsReplay() const { return true; }

    /// Called before a replay, but not before the first launch.
    virtual void prepare(std::span<std::uint64_t> /*inputs*/) {}

    /// Called once a replay has been launched.
    virtual void advance() {}

    /// Called after each launch, if there are any results, and so after a wait. It may throw.
    virtual void check(std::span<const std::int64_t> /*results*/) const {}
};

/// The kernels that one thread gives to one GPU over a stretch of its code, and all that has to
/// hold for them to stand in for that code again.
///
/// Buffers from cycles that lie within the capture are just addresses in a block, which must then
/// stay the same and be out of use. It holds all other buffers that it touches.
class Capture {
public:
    /// Begins to record. The thread must have no active capture.
    explicit Capture(Gpu& gpu);
    ~Capture();
    Capture(const Capture&) = delete;
    Capture& operator=(const Capture&) = delete;

    // While it is active.

    /// Runs what there is so far, and leaves the rest to run eagerly. The reason is a literal.
    void interrupt(const char* reason) noexcept;

    void noteUse(Buffer& buffer, Access access);
    void noteHeapBuffer(Buffer& buffer);
    void noteBlock(WorkspaceCore& workspace, DeviceArena& part);

    /// The follower for some state, which is made from the arguments at the first call.
    template <class F, class... Args>
    F& follow(const void* state, Args&&... args) {
        Follower*& known = followerOf_[state];
        if (known == nullptr) {
            known = &add(std::make_unique<F>(std::forward<Args>(args)...));
        }
        return static_cast<F&>(*known);
    }

    Follower& add(std::unique_ptr<Follower> follower);

    /// Some words on the device, by their first one's number and address.
    struct Words {
        std::size_t first = 0;
        std::byte* data = nullptr;
    };

    /// Words that followers set for each replay, and words that they check after it. If there is
    /// no room, it interrupts the capture, and the address is null.
    Words addInputs(std::span<const std::uint64_t> values);
    Words addResults(std::size_t count);

    /// Ends the recording and launches it, unless it was interrupted. Throws what a check throws,
    /// or what went wrong on the device, also at an interruption.
    void finish();

    // Afterwards.

    /// Why it can never be replayed, or null.
    const char* obstacle() const noexcept { return obstacle_; }

    bool canReplay() const;
    void replay();

private:
    struct Held {
        Ref buffer;
        const std::byte* address = nullptr;
        bool isNew = false;
        bool isWritten = false;
        bool hasOwner = false;  // at the end of the recording
    };
    struct Borrowed {
        std::weak_ptr<WorkspaceCore> workspace;
        DeviceArena* part;
        std::uint64_t block;
    };

    Held& hold(Buffer& buffer);
    const char* findObstacle();
    void endRecording();
    void launch();
    void checkResults() const;

    Gpu& gpu_;
    const Queue& queue_;
    Ref inputWords_;
    Ref resultWords_;  // pinned, so that reading them needs no copy
    std::vector<std::uint64_t> inputs_;
    std::size_t resultCount_ = 0;
    std::unique_ptr<Recording> recording_;
    std::unordered_map<const Buffer*, Held> held_;
    std::vector<Borrowed> borrowed_;
    std::vector<std::unique_ptr<Follower>> followers_;
    std::unordered_map<const void*, Follower*> followerOf_;
    const char* obstacle_ = nullptr;
    std::exception_ptr failure_;
};

/// For whatever a replay could not repeat.
inline void interruptCapture(const char* reason) noexcept {
    if (activeCapture != nullptr) [[unlikely]] {
        activeCapture->interrupt(reason);
    }
}

}  // namespace nd::detail
