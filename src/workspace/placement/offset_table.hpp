#pragma once

#include <algorithm>
#include <bit>
#include <utility>
#include <vector>

#include "workspace/placement/plan_book.hpp"

namespace nd::detail {

/// Finds the live request at an offset, since `std::pmr` hands back nothing but the address.
///
/// It is a hash table with linear probing. Only offsets that are present are ever looked up, so a
/// search may run over empty entries, and removal needs no tombstones.
class OffsetTable {
public:
    bool hasRoom() const noexcept { return count_ < room_; }

    /// Makes room for this many more calls of `insert`.
    void reserve(std::size_t more = 1) {
        while (count_ + more > room_) {
            grow();
        }
    }

    void insert(std::size_t offset, RequestIndex request) noexcept {
        probe(offset, noRoom) = {offset, request};
        ++count_;
    }

    RequestIndex remove(std::size_t offset) noexcept {
        Entry& entry = probe(offset, offset);
        entry.offset = noRoom;
        --count_;
        return entry.request;
    }

    void clear() noexcept {
        if (std::exchange(count_, 0) != 0) {
            std::ranges::fill(entries_, Entry{});
        }
    }

private:
    struct Entry {
        std::size_t offset = noRoom;
        RequestIndex request = 0;
    };

    Entry& probe(std::size_t offset, std::size_t wanted) noexcept {
        constexpr std::size_t goldenRatio = 0x9e3779b97f4a7c15;  // Fibonacci hashing
        std::size_t position = (offset * goldenRatio) >> shift_;
        while (entries_[position].offset != wanted) {
            position = (position + 1) & (SIZE_MAX >> shift_);
        }
        return entries_[position];
    }

    [[gnu::noinline]] void grow() {
        const std::size_t size = std::max<std::size_t>(64, 2 * entries_.size());
        const std::vector<Entry> old = std::exchange(entries_, std::vector<Entry>(size));
        shift_ = 64 - std::countr_zero(size);
        room_ = size / 4;  // at this load nearly every probe hits at once
        for (const Entry& entry : old) {
            if (entry.offset != noRoom) {
                probe(entry.offset, noRoom) = entry;
            }
        }
    }

    std::vector<Entry> entries_;
    std::size_t count_ = 0;
    std::size_t room_ = 0;
    int shift_ = 0;
};

}  // namespace nd::detail
