#pragma once

#include <atomic>
#include <bit>
#include <cstddef>
#include <memory>
#include <new>
#include <type_traits>
#include <utility>

#include "workspace/buffers/record.hpp"

namespace nd::detail {

/// Tells the running threads apart, for the price of one load.
inline const void* threadMark() noexcept {
    return __builtin_thread_pointer();
}

/// Pooled memory for records, and the rule for who may touch the state that goes with them.
///
/// One thread at a time *holds* a home, and uses it without locks: a workspace is held for each
/// cycle, and a thread's home for heap arrays for the thread's life. What another thread gives back
/// meanwhile waits in a lock-free inbox. If nobody holds the home, the thread that gives something
/// back holds it for that moment. So a drop never blocks, and needs no living owner.
///
/// A home keeps itself alive until it has been abandoned and all that it lent has come back.
class Home {
public:
    Home();
    virtual ~Home();
    Home(const Home&) = delete;
    Home& operator=(const Home&) = delete;

    template <class T, class... Args>
    static std::shared_ptr<T> create(Args&&... args) {
        auto home = std::make_shared<T>(std::forward<Args>(args)...);
        home->self_ = home;
        return home;
    }

    /// Holds the home for a moment, unless it is open. Waits for other such moments to pass.
    [[nodiscard]] bool tryHold() noexcept;

    /// Turns a hold into one that may last: other threads no longer wait for it.
    void open() noexcept { opener_.store(threadMark(), std::memory_order_relaxed); }

    /// Ends the hold, open or not. The home may be destroyed by this call.
    void letGo() noexcept;

    bool isOpen() const noexcept { return opener_.load(std::memory_order_relaxed) != nullptr; }
    bool isOpenHere() const noexcept {
        return opener_.load(std::memory_order_relaxed) == threadMark();
    }

    /// May be called on any thread. The home may be destroyed by this call.
    void giveBack(Returned& item) noexcept {
        if (isOpenHere()) {
            item.settle(Drop::Local);
        } else {
            post(item);
        }
    }

    // The rest is for the holder alone.

    bool hasMail() const noexcept { return inbox_.load(std::memory_order_relaxed) != nullptr; }

    /// Settles what other threads have given back.
    void collect() noexcept {
        if (hasMail()) [[unlikely]] {
            emptyInbox();
        }
    }

    /// Makes a record with one reference, followed by `extraBytes` of raw memory.
    template <class T, class... Args>
    T& make(std::size_t extraBytes, Args&&... args) {
        static_assert(std::is_nothrow_constructible_v<T, Args...>);
        const std::size_t bytes = sizeof(T) + extraBytes;
        const auto sizeClass =
            static_cast<std::uint32_t>(std::bit_width((bytes - 1) / smallestChunk));
        void* const memory = takeChunk(sizeClass, bytes);
        // Without arguments, `T()` would clear the whole record first.
        T* record = nullptr;
        if constexpr (sizeof...(Args) == 0) {
            record = new (memory) T;
        } else {
            record = new (memory) T(std::forward<Args>(args)...);
        }
        record->sizeClass_ = sizeClass;
        record->home_ = this;
        return *record;
    }

    void destroy(Record& record) noexcept;

    /// The same without a virtual call, for a record whose most derived type is `T`.
    template <class T>
    void destroyExactly(T& record) noexcept {
        const std::uint32_t sizeClass = record.sizeClass_;
        record.T::~T();
        giveChunk(&record, sizeClass);
    }

    /// Gives the pooled memory back to the system, unless a record is still out.
    void trimPools() noexcept;

    /// Says that no more records will be made.
    void abandon() noexcept { abandoned_ = true; }

protected:
    /// Whether anything but records is still to come back.
    virtual bool hasLoans() const noexcept { return false; }

private:
    struct Pools;

    // A buffer record fits the smallest chunk, and a tape node with a few saved arrays the larger
    // ones.
    static constexpr std::size_t smallestChunk = 192;

    void* takeChunk(std::uint32_t sizeClass, std::size_t bytes);
    void* takeChunkSlowly(std::uint32_t sizeClass, std::size_t bytes);
    void giveChunk(void* chunk, std::uint32_t sizeClass) noexcept;
    void post(Returned& item) noexcept;
    void emptyInbox() noexcept;

    std::atomic<Returned*> inbox_;  // a stack of items while held, and a sentinel otherwise
    std::atomic<const void*> opener_{nullptr};
    std::unique_ptr<Pools> pools_;
    std::size_t records_ = 0;
    bool abandoned_ = false;
    std::shared_ptr<Home> self_;
};

}  // namespace nd::detail
