#pragma once

#include <atomic>
#include <cstdint>

#include <nd/detail/ref.hpp>

namespace nd::detail {

class Home;

/// Where something was given back: by the thread that has its home open, or in any other way.
enum class Drop : std::uint8_t { Local, Remote };

/// Something that is given back to a `Home`, possibly from another thread.
class Returned {
public:
    /// Updates the books and destroys this object. The home is held during the call.
    virtual void settle(Drop drop) noexcept = 0;

protected:
    Returned() = default;
    ~Returned() = default;

private:
    friend class Home;
    Returned* nextInInbox_ = nullptr;
};

/// A member of a circular list, or its head. Only the holder of the home touches these.
class Link {
public:
    Link() = default;
    Link(const Link&) = delete;
    Link& operator=(const Link&) = delete;
    ~Link() { unlink(); }

    void append(Link& member) noexcept {
        member.previous_ = previous_;
        member.next_ = this;
        previous_->next_ = &member;
        previous_ = &member;
    }

    /// Takes the first member off the list, or returns null.
    Link* popFront() noexcept {
        Link* const first = next_;
        if (first == this) {
            return nullptr;
        }
        first->unlink();
        return first;
    }

private:
    void unlink() noexcept {
        previous_->next_ = next_;
        next_->previous_ = previous_;
        previous_ = next_ = this;
    }

    Link* previous_ = this;
    Link* next_ = this;
};

/// A counted object in the pooled memory of a `Home`: a buffer or a tape node.
///
/// It ends in two steps. `dispose` runs at once, on whichever thread drops the last reference.
/// `settle` runs when the home is next held.
class Record : public Returned, public Link {
public:
    Home& home() const noexcept { return *home_; }

    std::uint32_t references() const noexcept { return static_cast<std::uint32_t>(counts()); }

    // A *hold* is the reference of a `Backlog`, whose kernels are still to use a buffer. It keeps
    // the record alive, but does not count as an owner. Its weight tells whether they write.

    static constexpr std::uint64_t holdWeight = std::uint64_t{1} << 32;
    static constexpr std::uint64_t writerWeight = std::uint64_t{1} << 48;

    /// The sum of their weights.
    std::uint64_t holds() const noexcept { return counts() / holdWeight * holdWeight; }

    std::uint32_t owners() const noexcept {
        const std::uint64_t all = counts();
        return static_cast<std::uint32_t>(all) - static_cast<std::uint16_t>(all / holdWeight);
    }

    /// Begins a hold, or adds to the weight of one.
    void hold(std::uint64_t weight, bool begins) noexcept {
        counts_.fetch_add(weight + (begins ? 1 : 0), std::memory_order_relaxed);
    }

    /// Begins a hold on a record that has one reference, which no other thread has seen.
    void holdNew(std::uint64_t weight) noexcept {
        counts_.store(weight + 2, std::memory_order_relaxed);
    }

    void releaseHold(std::uint64_t weight) noexcept { drop(weight + 1); }

    /// A new reference, or none if the last is gone and the record is on its way home.
    Ref tryRetain() noexcept;

    /// Called on a record that is bound to a cycle and still referenced when that ends.
    virtual void expire() noexcept {}

    void settle(Drop drop) noexcept override;

protected:
    Record() = default;
    virtual ~Record() = default;

    /// Lets go of what the record owns, and must end by calling `goHome`.
    virtual void dispose() noexcept = 0;
    void goHome() noexcept;

private:
    friend class Home;
    friend void retain(Record& record) noexcept;
    friend void release(Record& record) noexcept;

    std::uint64_t counts() const noexcept { return counts_.load(std::memory_order_acquire); }
    void drop(std::uint64_t counts) noexcept;

    std::atomic<std::uint64_t> counts_{1};  // the references, plus the weights of the holds
    Home* home_ = nullptr;
    std::uint32_t sizeClass_ = 0;
};

}  // namespace nd::detail
