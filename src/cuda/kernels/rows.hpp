#pragma once

#include <array>
#include <bit>

#include "cuda/kernels/walk.hpp"

// How a team goes through a row. An item is what a member loads at once: an element, or a pack.

namespace nd::detail::cuda {

/// The teams for rows of this many items, of which each member should get `share`. The elements of
/// a row lie `inner` apart.
inline TeamShape teamsFor(std::int64_t items, std::int64_t inner, int share, int mostThreads) {
    const auto powerOfTwo = [](std::int64_t wanted, int most) {
        return static_cast<int>(
            std::bit_ceil(static_cast<unsigned>(std::clamp<std::int64_t>(wanted, 1, most))));
    };
    constexpr int sector = 8;  // the floats that the memory delivers at the least
    const int fewestAbreast = powerOfTwo(inner, mostThreads > blockThreads ? sector : warpThreads);
    const int size = powerOfTwo(partsOf(items, share), mostThreads / fewestAbreast);
    return {size, std::max(fewestAbreast,
                           powerOfTwo(inner, std::clamp(blockThreads / size, 1, warpThreads)))};
}

struct Plus {
    template <class T>
    ND_DEVICE T operator()(T a, T b) const {
        return a + b;
    }
};

/// Calls `visit(i, read(i))` for each `step`-th item from `first` on. It reads `batch` items before
/// it visits them, so that their loads are under way together.
template <int batch, class Index, class Read, class Visit>
ND_DEVICE void forEachItem(Index first, Index count, int step, const Read& read,
                           const Visit& visit) {
    ND_NO_UNROLL
    for (; first < count; first += batch * step) {
        std::array<decltype(read(first)), batch> items{};
        ND_UNROLL
        for (int k = 0; k < batch; ++k) {
            if (first + k * step < count) {
                items[k] = read(first + k * step);
            }
        }
        ND_UNROLL
        for (int k = 0; k < batch; ++k) {
            if (first + k * step < count) {
                visit(first + k * step, items[k]);
            }
        }
    }
}

/// A row that a team passes over several times. Each member keeps its first `kept` items in
/// registers, and loads any others again, which the caches may still hold.
template <int kept, class Read>
class KeptRow {
public:
    ND_DEVICE KeptRow(const Team& team, std::int64_t count, const Read& read)
        : team_(team), count_(count), read_(read) {
        forEachKept([&](int k, int i) { items_[k] = read(i); });
    }

    /// Calls `visit(i, item)` for each of this member's items.
    template <class Visit>
    ND_DEVICE void forEach(const Visit& visit) const {
        forEachKept([&](int k, int i) { visit(i, items_[k]); });
        constexpr int batch = std::max<int>(32 / sizeof(Item), 1);
        forEachItem<batch, std::int64_t>(team_.rank() + kept * team_.size(), count_, team_.size(),
                                         read_, visit);
    }

    /// Calls `add(total, item)` for each item, and combines the members' totals.
    template <class T, class Add, class Combine = Plus>
    ND_DEVICE T fold(T identity, const Add& add, const Combine& combine = {}) const {
        T total = identity;
        forEach([&](std::int64_t /*i*/, const Item& item) { add(total, item); });
        return team_.combine(total, identity, combine);
    }

private:
    using Item = std::invoke_result_t<Read, std::int64_t>;

    template <class Visit>
    ND_DEVICE void forEachKept(const Visit& visit) const {
        ND_UNROLL
        for (int k = 0; k < kept; ++k) {
            if (const int i = team_.rank() + k * team_.size(); i < count_) {
                visit(k, i);
            }
        }
    }

    const Team& team_;
    std::int64_t count_;
    Read read_;
    std::array<Item, kept> items_{};
};

template <int kept, class Read>
ND_DEVICE KeptRow<kept, Read> keepRow(const Team& team, std::int64_t count, const Read& read) {
    return {team, count, read};
}

/// Where the items of each lane lie, when an item is a pack of `width` elements.
template <class T, int width>
class LaneItems {
public:
    using Item = Pack<T, width>;

    /// How many items a member should keep: 16 floats in all, or 8 if each needs a load.
    static constexpr int share = width > 1 ? 4 : 8;

    explicit LaneItems(Lanes lanes)
        : count_(lanes.length / width), lanes_(lanes.outer * lanes.inner), inner_(lanes.inner) {}

    std::int64_t lanes() const { return count_ > 0 ? lanes_ : 0; }
    TeamShape teams(int kept = share) const {
        return teamsFor(count_, inner_.length(), kept, mostTeamThreads);
    }
    constexpr std::int64_t count() const { return count_; }

    /// The number of the lane's first item.
    ND_DEVICE std::int64_t startOf(std::int64_t lane) const {
        const std::int64_t inner = width > 1 ? 0 : inner_.splitOff(lane);
        return lane * count_ * step() + inner;
    }

    ND_DEVICE Item read(const void* data, std::int64_t start, std::int64_t i) const {
        return load<Item>(data, start + i * step());
    }

    ND_DEVICE void write(void* data, std::int64_t start, std::int64_t i, const Item& item) const {
        store(data, start + i * step(), item);
    }

private:
    ND_DEVICE std::int64_t step() const { return width > 1 ? 1 : inner_.length(); }

    std::int64_t count_;
    std::int64_t lanes_;
    Divisor inner_;
};

/// An item of some array, and the gradient that belongs to it.
template <class Item>
struct WithGradient {
    Item value;
    Item gradient;
};

/// Whether lanes of float32 in these arrays can be taken in quads.
template <class... Ts>
bool hasQuads(Lanes lanes, const Ts*... data) {
    return lanes.inner == 1 && lanes.length % 4 == 0 && isAligned(data...);
}

}  // namespace nd::detail::cuda
