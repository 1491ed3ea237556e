#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <span>
#include <type_traits>

#include "cpu/arithmetic.hpp"
#include "cpu/kernels.hpp"
#include "cpu/team.hpp"

namespace nd::detail::cpu {
namespace {

/// An unsigned integer that orders as the value does, with both zeros equal and every NaN last.
template <class T>
auto keyOf(T value) {
    using Key = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
    constexpr Key sign = Key{1} << (std::numeric_limits<Key>::digits - 1);
    if constexpr (std::is_integral_v<T>) {
        return static_cast<Key>(value) ^ sign;
    } else {
        const auto bits = std::bit_cast<Key>(value + T{0});
        const Key key = (bits & sign) != 0 ? ~bits : bits | sign;
        return std::isnan(value) ? std::numeric_limits<Key>::max() : key;
    }
}

// An entry orders by key and then by position. No two are equal, so any sort of them is stable.

/// A 32-bit key above a 32-bit position.
struct NarrowEntry {
    std::uint64_t bits;

    static NarrowEntry of(std::uint64_t key, std::int64_t position) {
        return {key << 32 | static_cast<std::uint64_t>(position)};
    }
    std::int64_t position() const { return static_cast<std::uint32_t>(bits); }
    bool operator<(NarrowEntry other) const { return bits < other.bits; }
};

struct WideEntry {
    std::uint64_t key;
    std::int64_t index;

    static WideEntry of(std::uint64_t key, std::int64_t position) { return {key, position}; }
    std::int64_t position() const { return index; }
    bool operator<(WideEntry other) const {
        return key != other.key ? key < other.key : index < other.index;
    }
};

/// Leaves the first `count` entries of a lane, sorted, at the front of `entries`. That has room for
/// the whole lane, or for more than `count`.
template <class Entry, class EntryAt>
void selectFirst(const EntryAt& entryAt, std::int64_t length, std::int64_t count,
                 std::span<Entry> entries) {
    const auto room = std::ssize(entries);
    const auto kept = entries.begin() + count;
    std::int64_t next = 0;
    for (; next < room; ++next) {
        entries[next] = entryAt(next);
    }
    // Each round keeps the best `count`, then fills the rest of the room with entries that beat the
    // worst of those. Few do, so most of the lane costs one comparison an element.
    for (auto end = entries.end(); end != kept;) {
        std::nth_element(entries.begin(), kept - 1, end);
        const Entry worst = kept[-1];
        for (end = kept; next < length && end != entries.end(); ++next) {
            if (const Entry entry = entryAt(next); entry < worst) {
                *end++ = entry;
            }
        }
    }
    std::sort(entries.begin(), kept);
}

template <class T, class Entry>
void argsortAs(SortOrder order, Lanes lanes, std::int64_t count, const void* in, std::int64_t* out,
               Scratch& scratch) {
    constexpr std::int64_t stackRoom = elementsIn<Entry>(16 << 10);
    constexpr std::int64_t grain = 4096;  // elements; 4 us of work when only a few are wanted
    const std::int64_t room = std::min(lanes.length, 2 * count);
    const std::int64_t laneCount = lanes.outer * lanes.inner;
    const Team team{std::min(laneCount, laneCount * lanes.length / grain)};
    Entry* lent = nullptr;
    if (room > stackRoom) {
        const auto bytes = static_cast<std::size_t>(room * team.size()) * sizeof(Entry);
        lent = reinterpret_cast<Entry*>(scratch.take(bytes));
    }
    const std::uint64_t flip = order == SortOrder::Descending ? ~std::uint64_t{0} : 0;

    team.share(laneCount, [&](std::int64_t begin, std::int64_t end, int member) {
        std::array<Entry, stackRoom> onStack;
        const std::span entries{lent != nullptr ? lent + member * room : onStack.data(),
                                static_cast<std::size_t>(room)};
        for (std::int64_t lane = begin; lane < end; ++lane) {
            const std::int64_t column = lane % lanes.inner;
            const T* values = static_cast<const T*>(in) + (lane - column) * lanes.length + column;
            const auto entryAt = [values, flip, stride = lanes.inner](std::int64_t i) {
                return Entry::of(keyOf(values[i * stride]) ^ flip, i);
            };
            selectFirst(entryAt, lanes.length, count, entries);
            std::int64_t* positions = out + (lane - column) * count + column;
            for (std::int64_t i = 0; i < count; ++i) {
                positions[i * lanes.inner] = entries[i].position();
            }
        }
    });
}

}  // namespace

void argsort(SortOrder order, Lanes lanes, std::int64_t count, Compact in, std::int64_t* out,
             Scratch& scratch) {
    if (lanes.outer == 0 || lanes.inner == 0 || count == 0) {
        return;
    }
    if (in.dtype == DType::Int64) {
        argsortAs<std::int64_t, WideEntry>(order, lanes, count, in.data, out, scratch);
    } else if (in.dtype == DType::Float64) {
        argsortAs<double, WideEntry>(order, lanes, count, in.data, out, scratch);
    } else if (lanes.length > std::numeric_limits<std::uint32_t>::max()) {
        argsortAs<float, WideEntry>(order, lanes, count, in.data, out, scratch);
    } else {
        argsortAs<float, NarrowEntry>(order, lanes, count, in.data, out, scratch);
    }
}

}  // namespace nd::detail::cpu
