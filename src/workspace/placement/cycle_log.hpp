#pragma once

#include <span>
#include <vector>

#include "workspace/placement/placement.hpp"

namespace nd::detail {

/// The births and deaths with which the last cycle began, for as long as it kept to its plan.
///
/// Each of those births was checked to be safe after the events before it. So a cycle that
/// *follows* the log, event by event, needs no check and no record. Where it departs, it writes the
/// log anew from there, until it *closes* it by leaving the plan.
class CycleLog {
public:
    struct Event {
        std::size_t room = 0;  ///< the most that the request may be, or 0 for a death
        std::size_t offset = noRoom;
        std::size_t bytes = 0;  ///< of the request in the latest cycle
    };

    CycleLog() = default;
    CycleLog(const CycleLog&) = delete;
    CycleLog& operator=(const CycleLog&) = delete;

    /// Forgets all events, and closes the log. No cycle may be following it.
    void clear() noexcept {
        writing_ = nullptr;
        if (!events_.empty()) {
            events_.front() = {};
        }
    }

    /// As `clear`, and makes room for a plan of this many requests.
    void resize(std::size_t requests) {
        expected_ = &nothing_;
        clear();
        events_ = std::vector<Event>(requests == 0 ? 0 : 2 * requests + 1);
    }

    void startCycle() noexcept {
        close();
        expected_ = events_.empty() ? &nothing_ : events_.data();
    }

    /// The request's offset if it is the next event, and otherwise `noRoom`. So it is for 0 bytes.
    std::size_t followBirth(std::size_t bytes) noexcept {
        if (bytes - 1 >= expected_->room) [[unlikely]] {
            return noRoom;
        }
        if (expected_->offset == noRoom) {
            __builtin_unreachable();  // which spares the callers their test
        }
        expected_->bytes = bytes;
        return expected_++->offset;
    }

    /// A birth is never expected at the offset of a live request, so the offset alone tells.
    bool followDeath(std::size_t offset) noexcept {
        if (offset != expected_->offset) [[unlikely]] {
            return false;
        }
        ++expected_;
        return true;
    }

    bool isFollowed() const noexcept { return expected_ != &nothing_; }

    /// The events so far, of a cycle that follows the log.
    std::span<const Event> followed() const noexcept { return {events_.data(), expected_}; }

    void depart() noexcept {
        writing_ = expected_;
        expected_ = &nothing_;
    }

    /// Does nothing if the log is closed.
    void write(const Event& event) noexcept {
        if (writing_ != nullptr) {
            *writing_++ = event;
        }
    }

    void close() noexcept {
        write({});
        writing_ = nullptr;
    }

private:
    Event* expected_ = &nothing_;
    Event* writing_ = nullptr;
    Event nothing_;
    std::vector<Event> events_;  // they end with one that nothing matches
};

}  // namespace nd::detail
