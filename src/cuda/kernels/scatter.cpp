// The values that go to one element are taken by one thread, in order. So no atomic op is needed,
// and a sum is the same in every run.

#include "cuda/kernels/picker.hpp"
#include "cuda/kernels/rows.hpp"

namespace nd::detail::cuda {
namespace {

/// The positions of a scatter, by what changes along each axis.
struct Scatter {
    Walk<3> turns;   ///< the index alone, so that these may meet in one element
    Walk<3> lanes;   ///< the index and the place in the target
    Walk<3> across;  ///< the place alone
    const void* in;
    Picker target;
    bool adds;

    ND_DEVICE Bits sumOf(Bits a, Bits b) const {
        if (target.array.dtype == DType::Float32) {
            return bitsOf(fromBits<float>(a) + fromBits<float>(b));
        }
        return target.array.dtype == DType::Float64
                   ? bitsOf(fromBits<double>(a) + fromBits<double>(b))
                   : a + b;
    }

    ND_DEVICE Bits valueAt(std::int64_t offset) const {
        return loadBits(in, offset, target.array.dtype);
    }

    ND_DEVICE void put(std::int64_t offset, Bits value) const {
        const Compact array = target.array;
        storeBits(array.data, offset, array.dtype,
                  adds ? sumOf(loadBits(array.data, offset, array.dtype), value) : value);
    }
};

/// Up to this many turns take less time than a sort.
constexpr std::int64_t fewTurns = 64;

void scatterInTurn(const KernelStream& stream, const Scatter& scatter) {
    const Divisor columns{scatter.across.count};
    forEach(stream, scatter.lanes.count * columns.length(), [=] ND_DEVICE(std::int64_t lane) {
        const auto column = scatter.across.at(columns.splitOff(lane));
        const auto start = scatter.lanes.at(lane);
        forEachItem<4>(
            0, static_cast<int>(scatter.turns.count), 1,
            [&](int turn) {
                const auto offsets = scatter.turns.at(turn);
                return std::pair{scatter.target.indexAt(start[1] + offsets[1]),
                                 scatter.valueAt(column[2] + start[2] + offsets[2])};
            },
            [&](int /*turn*/, const auto& item) {
                scatter.put(column[0] + start[0] + item.first * scatter.target.stride, item.second);
            });
    });
}

/// The entries, one for each turn of each lane, in the order of the elements that they go to. Those
/// of one element are a run.
struct Sorted {
    std::int64_t count;
    const Bits* keys;             ///< lane * axis length + index
    const std::int64_t* sources;  ///< where the values are

    /// A long run would keep one thread busy, so its whole stretches of this many are summed first.
    static constexpr int stretch = 128;

    ND_DEVICE Bits keyAt(std::int64_t entry) const {
        return entry >= 0 && entry < count ? load<Bits>(keys, entry) : ~Bits{0};
    }

    ND_DEVICE bool isWholeStretch(std::int64_t entry, Bits key) const {
        return entry % stretch == 0 && keyAt(entry + stretch - 1) == key;
    }
};

Sorted sortEntries(const KernelStream& stream, const Scatter& scatter, Scratch& scratch) {
    const Divisor turns{scatter.turns.count};
    const std::int64_t count = scatter.lanes.count * turns.length();
    Bits* const keys = takeElements<Bits>(scratch, 2 * count);
    auto* const sources = takeElements<std::int64_t>(scratch, 2 * count);
    forEach(stream, count, [=] ND_DEVICE(std::int64_t entry) {
        std::int64_t lane = entry;
        const auto offsets = scatter.turns.at(turns.splitOff(lane));
        const auto start = scatter.lanes.at(lane);
        store(keys, entry,
              static_cast<Bits>(lane * scatter.target.length +
                                scatter.target.indexAt(start[1] + offsets[1])));
        store(sources, entry, start[2] + offsets[2]);
    });
    stream.sortPairs(
        {count, bitsToCount(scatter.lanes.count * scatter.target.length), keys, sources}, scratch);
    return {count, keys + count, sources + count};
}

const Bits* sumStretches(const KernelStream& stream, const Scatter& scatter, Sorted sorted,
                         Scratch& scratch) {
    const Divisor columns{scatter.across.count};
    const std::int64_t count = sorted.count / Sorted::stretch * columns.length();
    Bits* const sums = takeElements<Bits>(scratch, count);
    forEach(stream, count, [=] ND_DEVICE(std::int64_t i) {
        std::int64_t first = i;
        const std::int64_t column = scatter.across.at(columns.splitOff(first))[2];
        first *= Sorted::stretch;
        if (sorted.isWholeStretch(first, sorted.keyAt(first))) {
            Bits sum = 0;
            forEachItem<8>(
                0, Sorted::stretch, 1,
                [&](int k) {
                    return scatter.valueAt(column + load<std::int64_t>(sorted.sources, first + k));
                },
                [&](int k, Bits value) { sum = k == 0 ? value : scatter.sumOf(sum, value); });
            store(sums, i, sum);
        }
    });
    return sums;
}

/// The first entry of a run adds the run up. Of values that are assigned, the last counts.
void scatterSorted(const KernelStream& stream, const Scatter& scatter, Scratch& scratch) {
    const Sorted sorted = sortEntries(stream, scatter, scratch);
    const Bits* const sums =
        scatter.adds ? sumStretches(stream, scatter, sorted, scratch) : nullptr;
    const Divisor columns{scatter.across.count};
    const Divisor length{scatter.target.length};
    forEach(stream, sorted.count * columns.length(), [=] ND_DEVICE(std::int64_t first) {
        const std::int64_t number = columns.splitOff(first);
        const Bits key = sorted.keyAt(first);
        if (sorted.keyAt(scatter.adds ? first - 1 : first + 1) == key) {
            return;
        }
        const auto column = scatter.across.at(number);
        Bits total = 0;
        for (std::int64_t entry = first; sorted.keyAt(entry) == key;) {
            const bool isStretch = scatter.adds && sorted.isWholeStretch(entry, key);
            const Bits value =
                isStretch ? load<Bits>(sums, entry / Sorted::stretch * columns.length() + number)
                          : scatter.valueAt(column[2] + load<std::int64_t>(sorted.sources, entry));
            total = entry == first ? value : scatter.sumOf(total, value);
            entry += isStretch ? Sorted::stretch : 1;
        }
        auto lane = static_cast<std::int64_t>(key);
        const std::int64_t index = length.splitOff(lane);
        scatter.put(column[0] + scatter.lanes.at(lane)[0] + index * scatter.target.stride, total);
    });
}

}  // namespace

void KernelStream::scatter(ScatterMode mode, Extents shape, Strided in, const Indexed& target,
                           Scratch& scratch) const {
    Scatter scatter{{}, {}, {}, in.data, Picker{target}, mode == ScatterMode::Add};
    for (std::size_t axis = shape.size(); axis-- > 0;) {
        Walk<3>& walk = target.array.strides[axis] == 0   ? scatter.turns
                        : target.index.strides[axis] != 0 ? scatter.lanes
                                                          : scatter.across;
        walk.wrap(shape[axis], {target.array.strides, target.index.strides, in.strides}, axis);
    }
    if (target.axisLength == 0 || scatter.lanes.count * scatter.across.count == 0) {
        return;
    }
    scatter.turns.count <= fewTurns ? scatterInTurn(*this, scatter)
                                    : scatterSorted(*this, scatter, scratch);
}

}  // namespace nd::detail::cuda
