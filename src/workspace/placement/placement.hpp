#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>

#include "workspace/buffers/record.hpp"

namespace nd::detail {

/// In place of an offset: the request is not in the block.
inline constexpr std::size_t noRoom = SIZE_MAX;

/// Names a spilled request to the placement that was told of it.
using SpillTicket = std::uint32_t;
inline constexpr SpillTicket noTicket = UINT32_MAX;

/// Decides where in a block each request goes. It sees sizes and offsets, and never memory. Sizes
/// are above zero and multiples of the alignment.
template <class T>
concept Placement = requires(T placement, std::size_t bytes, SpillTicket ticket, Drop drop) {
    // Starts on an empty block of this size. Once a cycle has made a request, the size is 0: the
    // block is given up, and the requests in it are still released, unless this is a ring.
    { placement.useBlock(bytes) } noexcept;
    // An offset, or `noRoom`. A refusal or an exception leaves no trace of the request.
    { placement.place(bytes) } -> std::same_as<std::size_t>;
    // As `place`, for the usual case only: it calls nothing, and may refuse what `place` would not.
    { placement.placeQuickly(bytes) } noexcept -> std::same_as<std::size_t>;
    // The part of that which takes a few instructions. It gets any size, and refuses 0.
    { placement.placeAtOnce(bytes) } noexcept -> std::same_as<std::size_t>;
    // The request that was just refused has been served from the heap.
    { placement.noteSpill(bytes) } noexcept -> std::same_as<SpillTicket>;
    // The request at this offset, of this size, has died.
    { placement.release(bytes, bytes, drop) } noexcept;
    // As `release` with a local drop, for the usual case only. False means that it did nothing.
    { placement.releaseQuickly(bytes) } noexcept -> std::same_as<bool>;
    // The part of that which takes a few instructions.
    { placement.releaseAtOnce(bytes) } noexcept -> std::same_as<bool>;
    // A spill of this cycle has died.
    { placement.releaseSpill(ticket, bytes, drop) } noexcept;
    // Ends the cycle, and returns the bytes that a block would need for it.
    { placement.finishCycle() } noexcept -> std::same_as<std::size_t>;
    // The end of the latest request in the block.
    { placement.offset() } noexcept -> std::same_as<std::size_t>;
};

}  // namespace nd::detail
