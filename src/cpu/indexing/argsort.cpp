#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <span>
#include <type_traits>

#include "backend/elements.hpp"
#include "core/dtypes.hpp"
#include "cpu/arithmetic.hpp"
#include "cpu/kernels.hpp"
#include "cpu/threads/team.hpp"

namespace nd::detail::cpu {
namespace {

/// The type in which elements are compared.
template <class T>
using Compared =
    std::conditional_t<HalfFloat<T>, float, std::conditional_t<sizeof(T) < 4, std::int32_t, T>>;

/// An unsigned integer that orders as the value does, with both zeros equal and every NaN last.
template <class T>
auto keyOf(T value) {
    using Key = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
    constexpr Key sign = Key{1} << (std::numeric_limits<Key>::digits - 1);
    if constexpr (std::is_integral_v<T>) {
        return static_cast<Key>(value) ^ (std::is_signed_v<T> ? sign : 0);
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

/// One lane of the input, in the order wanted.
template <class T, class Entry>
struct SortLane {
    const T* values;
    std::int64_t length;
    std::int64_t stride;
    bool descending;

    Compared<T> at(std::int64_t i) const { return convertElement<Compared<T>>(values[i * stride]); }

    Entry entryAt(std::int64_t i) const {
        const std::uint64_t key = keyOf(at(i));
        return Entry::of(descending ? ~key : key, i);
    }

    /// Skips, from `i` on, what plainly comes after an earlier element. It stops at any NaN.
    std::int64_t skipAfter(Entry earlier, std::int64_t i) const {
        const Compared<T> bound = at(earlier.position());
        while (i < length && (descending ? at(i) <= bound : at(i) >= bound)) {
            ++i;
        }
        return i;
    }
};

/// Leaves the first `count` entries of a lane, sorted, at the front of `entries`. That has room for
/// the whole lane, or for more than `count`.
template <class T, class Entry>
void selectFirst(SortLane<T, Entry> lane, std::int64_t count, std::span<Entry> entries) {
    const auto kept = entries.begin() + count;
    std::int64_t next = 0;
    for (; next < std::ssize(entries); ++next) {
        entries[next] = lane.entryAt(next);
    }
    // Each round keeps the best `count`, then fills the rest of the room with entries that beat the
    // worst of those. Few do, so most of the lane costs one comparison an element.
    for (auto end = entries.end(); end != kept;) {
        std::nth_element(entries.begin(), kept - 1, end);
        const Entry worst = kept[-1];
        for (end = kept; end != entries.end(); ++next) {
            next = lane.skipAfter(worst, next);
            if (next == lane.length) {
                break;
            }
            if (const Entry entry = lane.entryAt(next); entry < worst) {
                *end++ = entry;
            }
        }
    }
    std::sort(entries.begin(), kept);
}

template <class T, class Entry>
void argsortAs(SortOrder order, Lanes lanes, std::int64_t count, const Sequence& in,
               std::int64_t* out, Scratch& scratch) {
    constexpr std::int64_t stackRoom = elementsIn<Entry>(16 << 10);
    constexpr std::int64_t grain = 4096;  // elements; 4 us of work when only a few are wanted
    const std::int64_t room = std::min(lanes.length, 2 * count);
    const std::int64_t laneCount = lanes.outer * lanes.inner;
    const Team team{std::min(laneCount, laneCount * lanes.length / grain)};
    const bool inOutput = sizeof(Entry) == sizeof(*out) && lanes.inner == 1 && room == count;
    Entry* lent = nullptr;
    if (!inOutput && room > stackRoom) {
        const auto bytes = static_cast<std::size_t>(room * team.size()) * sizeof(Entry);
        lent = reinterpret_cast<Entry*>(scratch.take(bytes));
        if (lent == nullptr) {
            return;
        }
    }
    const std::int64_t stride = in.offsetOf(lanes.inner);

    team.share(laneCount, [&](std::int64_t begin, std::int64_t end, int member) {
        std::array<Entry, stackRoom> onStack;
        Entry* const own = lent != nullptr ? lent + member * room : onStack.data();
        for (std::int64_t index = begin; index < end; ++index) {
            const std::int64_t column = index % lanes.inner;
            const T* values = static_cast<const T*>(in.data) +
                              in.offsetOf((index - column) * lanes.length + column);
            std::int64_t* positions = out + (index - column) * count + column;
            Entry* entries = inOutput ? reinterpret_cast<Entry*>(positions) : own;
            selectFirst<T, Entry>({values, lanes.length, stride, order == SortOrder::Descending},
                                  count, {entries, entries + room});
            for (std::int64_t i = 0; i < count; ++i) {
                positions[i * lanes.inner] = entries[i].position();
            }
        }
    });
}

}  // namespace

void argsort(SortOrder order, Lanes lanes, std::int64_t count, const Sequence& in,
             std::int64_t* out, Scratch& scratch) {
    if (lanes.outer == 0 || lanes.inner == 0 || count == 0) {
        return;
    }
    visitType(in.dtype, [&]<class T>(std::type_identity<T>) {
        if constexpr (sizeof(T) <= 4) {
            if (lanes.length <= std::numeric_limits<std::uint32_t>::max()) {
                argsortAs<T, NarrowEntry>(order, lanes, count, in, out, scratch);
                return;
            }
        }
        argsortAs<T, WideEntry>(order, lanes, count, in, out, scratch);
    });
}

}  // namespace nd::detail::cpu
