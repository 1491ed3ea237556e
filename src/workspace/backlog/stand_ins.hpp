#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace nd::detail {

class Buffer;

/// Gives each buffer a range of addresses that no memory has, and finds it again by them.
///
/// It goes by the address of a buffer's record, and never hears of a death. Records are pooled, so
/// it grows only with the number that are alive at once.
class StandIns {
public:
    struct Known {
        Buffer* buffer = nullptr;

        // Where the backlog has it, if the round is the present one.
        std::uint64_t round = 0;
        std::uint64_t weight = 0;
        std::uint32_t slot = 0;
        std::uint32_t number = 0;
    };

    /// An offset lies within this distance of 0.
    static constexpr std::int64_t reach = std::int64_t{1} << 40;

    StandIns() { clear(); }

    static bool isOne(const void* address) noexcept {
        return std::bit_cast<std::int64_t>(address) < 0;
    }
    static std::int64_t offsetOf(const void* standIn) noexcept {
        return (std::bit_cast<std::int64_t>(standIn) & (2 * reach - 1)) - reach;
    }
    static std::byte* addressOf(const Known& known) noexcept {
        return std::bit_cast<std::byte*>(INT64_MIN + 2 * reach * known.number + reach);
    }

    /// The reference lasts until another is added.
    Known& of(Buffer& buffer) {
        Known* const known = find(buffer);
        return known != nullptr ? *known : add(buffer);
    }

    Known* find(const Buffer& buffer) noexcept {
        const std::uint32_t entry = table_[placeOf(buffer)];
        return entry != 0 ? &known_[entry - 1] : nullptr;
    }

    Known& at(const void* standIn) noexcept { return known_[numberOf(standIn)]; }
    const Known& at(const void* standIn) const noexcept { return known_[numberOf(standIn)]; }

    std::size_t size() const noexcept { return known_.size(); }
    void clear();

private:
    static constexpr std::size_t mostKnown = INT64_MAX / (2 * reach);

    static std::size_t numberOf(const void* standIn) noexcept {
        return (std::bit_cast<std::uint64_t>(standIn) & INT64_MAX) / (2 * reach);
    }

    /// Where the table has the buffer, or would have it.
    std::size_t placeOf(const Buffer& buffer) const noexcept {
        constexpr std::uint64_t spread = 0x9e37'79b9'7f4a'7c15;
        std::size_t place = (std::bit_cast<std::uintptr_t>(&buffer) * spread >> 32) & mask_;
        while (table_[place] != 0 && known_[table_[place] - 1].buffer != &buffer) {
            place = (place + 1) & mask_;
        }
        return place;
    }

    [[gnu::noinline]] Known& add(Buffer& buffer);

    std::vector<Known> known_;
    std::vector<std::uint32_t> table_;  // numbers from 1, with linear probing
    std::size_t mask_ = 0;
};

}  // namespace nd::detail
