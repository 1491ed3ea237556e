#pragma once

#include <map>
#include <memory_resource>
#include <utility>

#include "workspace/memory/node_pool.hpp"
#include "workspace/placement/placement.hpp"

namespace nd::detail {

/// Puts each request after the last, from cycle to cycle, and wraps when one does not fit. It
/// refuses a request that would overwrite one that is still live.
class RingPlacement {
public:
    void useBlock(std::size_t capacity) noexcept;
    std::size_t place(std::size_t bytes);
    std::size_t placeQuickly(std::size_t /*bytes*/) noexcept { return noRoom; }
    std::size_t placeAtOnce(std::size_t /*bytes*/) noexcept { return noRoom; }
    SpillTicket noteSpill(std::size_t bytes) noexcept;

    void release(std::size_t offset, std::size_t bytes, Drop /*drop*/) noexcept {
        live_.erase(offset);
        liveBytes_ -= bytes;
        tooLarge_ = SIZE_MAX;
    }
    bool releaseQuickly(std::size_t /*offset*/) noexcept { return false; }
    bool releaseAtOnce(std::size_t /*offset*/) noexcept { return false; }
    void releaseSpill(SpillTicket /*ticket*/, std::size_t /*bytes*/, Drop /*drop*/) noexcept {}

    std::size_t finishCycle() noexcept { return std::exchange(cycleBytes_, 0); }
    std::size_t offset() const noexcept { return offset_; }

private:
    std::size_t firstGap(std::size_t from, std::size_t bytes, std::size_t mostSkips) const noexcept;

    std::size_t capacity_ = 0;
    std::size_t offset_ = 0;
    std::size_t cycleBytes_ = 0;
    std::size_t liveBytes_ = 0;
    std::size_t tooLarge_ = SIZE_MAX;  // for any gap, since the last release
    NodePool nodes_;
    std::pmr::map<std::size_t, std::size_t> live_{&nodes_};  // from start to end
};

}  // namespace nd::detail
