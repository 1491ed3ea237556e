#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include <nd/detail/ref.hpp>

#include "backend/stand_in_backend.hpp"
#include "workspace/backlog/spin_lock.hpp"
#include "workspace/backlog/stand_ins.hpp"
#include "workspace/device/mirror.hpp"

namespace nd::detail {

class Buffer;
class WorkspaceCore;

/// The kernels that a thread has called on one device, and that have not run yet. This class looks
/// after their buffers, and src/compile after the kernels.
///
/// While one is active, ops run as ever, with two differences. A new buffer is *lazy*: it has no
/// bytes. And `Buffer::read` and `write` give a *stand-in*, an address that names a buffer and is
/// good only for the kernels of this back end.
///
/// Whoever needs real bytes first *flushes* the kernels that stand in the way, on any thread. So no
/// code can tell that they ran late. After a flush no buffer is lazy.
class Backlog : public StandInBackend {
public:
    /// A buffer that the waiting kernels use, or that is lazy.
    struct Slot {
        Buffer* buffer;        ///< held until `release`; null for memory that is in none
        std::byte* address;    ///< of that memory
        const char* op;        ///< that made it or first used it
        std::size_t bytes;     ///< that were asked for, if it is lazy
        std::size_t capacity;  ///< the room that it takes, if it is lazy
        std::int64_t base;     ///< the offset from which the kernels' offsets count
        std::uint64_t weight;  ///< of the hold
        bool isLazy;
        bool isUsed;
        bool isWritten;
        bool isGone;  ///< it is lazy, and its cycle has ended
    };

    /// The thread's kernels go to the backlog while this lives. It must be flushed before the end.
    class Scope {
    public:
        Scope(Backlog& backlog, Device device) noexcept;
        ~Scope();
        Scope(const Scope&) = delete;
        Scope& operator=(const Scope&) = delete;
    };

    /// The thread's, be it suspended. It may be null.
    static Backlog* ofThisThread() noexcept;

    /// The same, unless it is suspended.
    static Backlog* active() noexcept { return static_cast<Backlog*>(activeStandIn); }

    Backlog(const Backlog&) = delete;
    Backlog& operator=(const Backlog&) = delete;

    /// Whether a buffer that is made there, or with null on the heap, may be lazy.
    bool takesBuffersOf(const WorkspaceCore* workspace) const noexcept {
        return limits_.onlyWorkspace == nullptr || workspace == limits_.onlyWorkspace;
    }

    /// Takes on a new buffer that has no bytes.
    void adopt(const char* op, Buffer& buffer, std::size_t bytes);

    std::byte* standInFor(const char* op, Buffer& buffer, Access access);
    Buffer& bufferAt(const void* standIn) const noexcept { return *standIns_.at(standIn).buffer; }

    /// Before a use of the real bytes. It flushes any backlog that has to come first.
    [[gnu::noinline]] static void clearWayTo(Buffer& buffer, Access access);

    /// Before the end of the buffer's cycle, on its thread.
    void prepareExpiry(Buffer& buffer, bool survives) noexcept;

    /// The cause is a literal, or null at the end. If a kernel fails, this throws its error, and
    /// the results that are missing count as stale.
    void flush(const char* cause) final;

    /// Notes that the last kernel has moved a count on, which a failure should take back. It is
    /// left alone once its owner has gone.
    void noteAdvance(std::weak_ptr<const void> owner, std::uint64_t& count, std::uint64_t before);

    /// Lets go of a slot's buffer.
    static void release(Slot& slot) noexcept;

protected:
    struct Flush {
        const char* cause;  ///< null at the end of a call
        bool isOwnThread;
        std::size_t firstUndone = 0;  ///< after a failure, the first kernel that did not run
    };

    /// A place in a slot.
    struct Reference {
        std::uint32_t slot;
        std::int64_t offset;
    };

    /// Adds one kernel. It lives while that is written down.
    class Entry {
    public:
        explicit Entry(Backlog& backlog) noexcept : backlog_(backlog) { backlog.lock_.lock(); }
        ~Entry() { backlog_.lock_.unlock(); }
        Entry(const Entry&) = delete;
        Entry& operator=(const Entry&) = delete;

        /// For a stand-in, or a real address. There must be room for a slot.
        Reference refer(const void* address, bool writes) noexcept {
            if (StandIns::isOne(address)) [[likely]] {
                const StandIns::Known& known = backlog_.standIns_.at(address);
                if (known.round == backlog_.round_.load(std::memory_order_relaxed)) {
                    if (Slot& slot = backlog_.slots_[known.slot]; slot.isLazy) {
                        slot.isUsed = true;
                        slot.isWritten |= writes;
                        return {known.slot, StandIns::offsetOf(address)};
                    }
                }
            }
            return referToOlder(address, writes);
        }

        void makeRoom(std::size_t slots) {
            if (std::vector<Slot>& all = backlog_.slots_; all.capacity() - all.size() < slots)
                [[unlikely]] {
                all.reserve(2 * all.size() + slots);
            }
        }

        const char* op() const noexcept { return backlog_.op_; }

        /// Counts the kernel, and runs it if it cannot wait.
        void close() {
            if (++backlog_.kernels_ >= mostWaiting || urgency_ != nullptr) [[unlikely]] {
                flush();
            }
        }

    private:
        Reference referToOlder(const void* address, bool writes) noexcept;
        void flush();

        Backlog& backlog_;
        const char* urgency_ = nullptr;
    };

    struct Limits {
        const WorkspaceCore* onlyWorkspace = nullptr;  ///< for lazy buffers, unless it is null
        std::size_t bytesKeptAlive = 0;                ///< by its holds alone, before it flushes
    };

    Backlog();
    ~Backlog();

    void setLimits(Limits limits) noexcept { limits_ = limits; }

    /// Runs the kernels, gives each lazy buffer that has an owner its bytes, and forgets the
    /// kernels. If it throws, `isWritten` is left set for the slots that lack a write.
    virtual void run(std::span<Slot> slots, Flush& flush) = 0;

    /// Against a flush by another thread.
    std::unique_lock<SpinLock> locked() const noexcept { return std::unique_lock{lock_}; }

    /// Lets other threads find it. A derived class calls these when it is whole.
    void enlist();
    void delist() noexcept;

private:
    /// With so many kernels it is flushed, which bounds its memory and that of a program.
    static constexpr std::size_t mostWaiting = 1 << 14;

    struct Advance {
        std::weak_ptr<const void> owner;
        std::uint64_t* count;
        std::uint64_t before;
        std::uint64_t after;
        std::size_t kernel;
    };

    [[gnu::noinline]] static void flushOthers(const Buffer& buffer, Access access, Backlog* own);
    static void prepareForFork();

    std::uint64_t holdsOfOthers(const Buffer& buffer) noexcept;
    void flushFor(const Buffer& buffer, Access access) noexcept;
    bool keepsTooMuchAlive(const Buffer& added) noexcept;

    Slot* slotOf(const Buffer& buffer) noexcept;
    Slot& addSlot(StandIns::Known& known, std::int64_t base) noexcept;
    void clearOwnWayTo(Buffer& buffer, Access access);
    [[gnu::noinline]] void flushLocked(const char* cause, bool isOwnThread);
    void rewind(std::size_t firstUndone) noexcept;

    StandIns standIns_;  // for its own thread alone
    const char* op_ = "compile";
    Limits limits_;
    bool isAsked_ = false;  // by the thread that has the list of all backlogs locked

    mutable SpinLock lock_;                // for the rest
    std::atomic<std::uint64_t> round_{1};  // rises with each flush
    std::vector<Slot> slots_;
    std::size_t kernels_ = 0;
    std::size_t bytesSinceCount_ = 0;  // of the buffers that it has come to hold
    std::vector<Advance> advances_;
    std::exception_ptr failure_;  // of a flush that could not tell this thread
};

/// While one lives, this thread's ops run at once, on real addresses.
class [[nodiscard]] Suspension {
public:
    Suspension() noexcept : suspended_(std::exchange(activeStandIn, nullptr)) {}

    /// Flushes first, for code that looks at buffers without asking for their bytes.
    explicit Suspension(const char* cause) : Suspension() {
        if (suspended_ != nullptr) [[unlikely]] {
            suspended_->flush(cause);
        }
    }
    ~Suspension() { activeStandIn = suspended_; }
    Suspension(const Suspension&) = delete;
    Suspension& operator=(const Suspension&) = delete;

private:
    StandInBackend* suspended_;
};

/// For an address from `Buffer::read` or `write`: the same place for a kernel that runs at once,
/// or on the host, for any code.
std::byte* resolveStandIn(const char* op, const void* standIn, Access access);

inline std::byte* realAddress(const char* op, const void* address, Access access) {
    return StandIns::isOne(address) ? resolveStandIn(op, address, access)
                                    : static_cast<std::byte*>(const_cast<void*>(address));
}

}  // namespace nd::detail
