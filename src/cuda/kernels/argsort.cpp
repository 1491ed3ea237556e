// A merge sort of positions. In each pass every element finds its place by a binary search in the
// run that its own is merged with.

#include <utility>

#include "cuda/kernels/walk.hpp"

namespace nd::detail::cuda {
namespace {

/// Merges sorted runs of `run` positions. With runs of one, `from` is not read. The result keeps
/// the first `kept` of each lane, in the arrangement of the keys.
struct Merge {
    SortOrder order;
    Lanes lanes;
    const void* keys;
    std::int64_t run;
    const std::int64_t* from;
    std::int64_t* to;
    std::int64_t kept;
};

template <class T>
ND_DEVICE bool isLess(T a, T b) {
    return a < b || (isNan(b) && !isNan(a));
}

template <class T>
void mergeRuns(const KernelStream& stream, const Merge& merge) {
    const Lanes lanes = merge.lanes;
    forEach(stream, lanes.outer * lanes.length * lanes.inner, [=] ND_DEVICE(std::int64_t outer) {
        const std::int64_t inner = splitOff(outer, lanes.inner);
        const std::int64_t place = splitOff(outer, lanes.length);
        const auto at = [&](std::int64_t i) {
            return (outer * lanes.length + i) * lanes.inner + inner;
        };
        const auto positionAt = [&](std::int64_t i) {
            return merge.run == 1 ? i : load<std::int64_t>(merge.from, at(i));
        };
        const auto precedes = [&](T a, T b) {
            return merge.order == SortOrder::Ascending ? isLess(a, b) : isLess(b, a);
        };

        const std::int64_t position = positionAt(place);
        const T key = load<T>(merge.keys, at(position));
        const bool isInFirst = (place & merge.run) == 0;
        const std::int64_t other = (place & ~(merge.run - 1)) ^ merge.run;
        std::int64_t low = other;
        std::int64_t high = other + merge.run < lanes.length ? other + merge.run : lanes.length;
        while (low < high) {
            const std::int64_t middle = low + (high - low) / 2;
            const T rival = load<T>(merge.keys, at(positionAt(middle)));
            if (isInFirst ? precedes(rival, key) : !precedes(key, rival)) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        if (const std::int64_t rank = (place & ~merge.run) + low - other; rank < merge.kept) {
            store(merge.to, (outer * merge.kept + rank) * lanes.inner + inner, position);
        }
    });
}

}  // namespace

void KernelStream::argsort(SortOrder order, Lanes lanes, std::int64_t count, Compact in,
                           std::int64_t* out, Scratch& scratch) const {
    const std::int64_t size = lanes.outer * lanes.length * lanes.inner;
    auto* const spare = lanes.length > 2 ? takeElements<std::int64_t>(scratch, 2 * size) : nullptr;
    const auto merge =
        in.dtype == DType::Float32
            ? mergeRuns<float>
            : (in.dtype == DType::Float64 ? mergeRuns<double> : mergeRuns<std::int64_t>);
    const std::int64_t* from = nullptr;
    std::int64_t run = 1;
    for (; 2 * run < lanes.length; run *= 2) {
        std::int64_t* const to = from == spare ? spare + size : spare;
        merge(*this, {order, lanes, in.data, run, from, to, lanes.length});
        from = to;
    }
    merge(*this, {order, lanes, in.data, run, from, out, count});
}

}  // namespace nd::detail::cuda
