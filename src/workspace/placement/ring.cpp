#include "workspace/placement/ring.hpp"

namespace nd::detail {

void RingPlacement::useBlock(std::size_t capacity) noexcept {
    capacity_ = capacity;
    offset_ = 0;
    liveBytes_ = 0;
    tooLarge_ = SIZE_MAX;
    live_.clear();
}

std::size_t RingPlacement::place(std::size_t bytes) {
    const std::size_t start = bytes <= capacity_ - offset_ ? offset_ : 0;
    if (firstGap(start, bytes, 0) == noRoom) {
        return noRoom;
    }
    live_.emplace(start, start + bytes);
    liveBytes_ += bytes;
    offset_ = start + bytes;
    cycleBytes_ += bytes;
    return start;
}

SpillTicket RingPlacement::noteSpill(std::size_t bytes) noexcept {
    cycleBytes_ += bytes;
    // An array that is kept for long must not stop the ring, so the offset moves past it. If the
    // ring is simply full, the offset stays by the oldest array, which is the next to go.
    if (bytes > capacity_ - liveBytes_ || bytes >= tooLarge_) {
        return noTicket;
    }
    std::size_t gap = firstGap(offset_, bytes, live_.size());
    if (gap == noRoom) {
        gap = firstGap(0, bytes, live_.size());
    }
    if (gap != noRoom) {
        offset_ = gap;
    } else {
        tooLarge_ = bytes;
    }
    return noTicket;
}

// No live request straddles `from`, so only those that start from there on can be in the way.
std::size_t RingPlacement::firstGap(std::size_t from, std::size_t bytes,
                                    std::size_t mostSkips) const noexcept {
    for (auto next = live_.lower_bound(from); next != live_.end(); ++next) {
        if (bytes <= next->first - from) {
            return from;
        }
        if (mostSkips-- == 0) {
            return noRoom;
        }
        from = next->second;
    }
    return bytes <= capacity_ - from ? from : noRoom;
}

}  // namespace nd::detail
