#pragma once

#include <utility>

#include "workspace/placement/placement.hpp"

namespace nd::detail {

/// Puts each request after the last, and starts again when the cycle ends.
class BumpPlacement {
public:
    void useBlock(std::size_t capacity) noexcept {
        capacity_ = capacity;
        spilled_ += std::exchange(offset_, 0);
    }

    std::size_t place(std::size_t bytes) noexcept { return placeAtOnce(bytes); }
    std::size_t placeQuickly(std::size_t bytes) noexcept { return placeAtOnce(bytes); }

    std::size_t placeAtOnce(std::size_t bytes) noexcept {
        if (bytes - 1 >= capacity_ - offset_) [[unlikely]] {
            return noRoom;
        }
        if (offset_ == noRoom) {
            __builtin_unreachable();  // which spares the callers their test
        }
        return std::exchange(offset_, offset_ + bytes);
    }

    SpillTicket noteSpill(std::size_t bytes) noexcept {
        spilled_ += bytes;
        return noTicket;
    }

    void release(std::size_t /*offset*/, std::size_t /*bytes*/, Drop /*drop*/) noexcept {}
    bool releaseQuickly(std::size_t /*offset*/) noexcept { return true; }
    bool releaseAtOnce(std::size_t /*offset*/) noexcept { return true; }
    void releaseSpill(SpillTicket /*ticket*/, std::size_t /*bytes*/, Drop /*drop*/) noexcept {}

    std::size_t finishCycle() noexcept {
        return std::exchange(offset_, 0) + std::exchange(spilled_, 0);
    }

    std::size_t offset() const noexcept { return offset_; }

private:
    std::size_t capacity_ = 0;
    std::size_t offset_ = 0;
    std::size_t spilled_ = 0;
};

}  // namespace nd::detail
