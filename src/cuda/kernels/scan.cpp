// Each team takes a chunk of a lane. The totals of the chunks are scanned first, in the same way.

#include "cuda/kernels/rows.hpp"

namespace nd::detail::cuda {
namespace {

/// A member takes this many neighbours in each of a team's steps, and a chunk is so many steps.
constexpr int width = 8;
constexpr int steps = 32;

struct Chunks {
    explicit Chunks(Lanes all)
        : lanes(all),
          teams(all.inner == 1 ? teamsFor(all.length, 1, width, blockThreads / 2) : TeamShape{}),
          length(std::int64_t{teams.size} * width * steps),
          parts(partsOf(all.length, length)) {}

    Lanes lanes;
    TeamShape teams;
    std::int64_t length;
    std::int64_t parts;
};

/// Without `out`, it writes each chunk's total. With it, `totals` is null or has their running
/// sums.
template <class T, class Sum>
void sumChunks(const KernelStream& stream, const Chunks& chunks, const void* in, Sum* totals,
               void* out) {
    const Lanes lanes = chunks.lanes;
    const bool isWide =
        hasQuads({.length = lanes.outer > 1 ? lanes.length : 0, .inner = lanes.inner}, in, out);
    const auto nothing = static_cast<Sum>(-0.0);  // which, added to -0, leaves its sign
    forEachRow(
        stream, lanes.outer * chunks.parts * lanes.inner, chunks.teams,
        [=] ND_DEVICE(const Team& team, std::int64_t number) {
            std::int64_t outer = number;
            const std::int64_t inner = splitOff(outer, lanes.inner);
            const std::int64_t begin = splitOff(outer, chunks.parts) * chunks.length;
            Sum sum =
                out != nullptr && begin > 0 ? load<Sum>(totals, number - lanes.inner) : nothing;
            // The teams of one block make equally many steps, since they wait for each other.
            const std::int64_t end = begin + std::min(chunks.length, lanes.length);
            for (std::int64_t first = begin; first < end;
                 first += std::int64_t{team.size()} * width) {
                const std::int64_t i = first + std::int64_t{team.rank()} * width;
                const PackPlace<T, width> place{(outer * lanes.length + i) * lanes.inner + inner,
                                                lanes.length - i, isWide, lanes.inner};
                const Pack<T, width> values = place.read(in, static_cast<T>(nothing));
                Sum mine = nothing;
                ND_UNROLL
                for (const T value : values.items) {
                    mine += value;
                }
                sum = team.sumsBefore(mine, sum);
                if (out != nullptr) {
                    place.write(out, packOf<width>([&](int k) {
                                    return static_cast<T>(mine += values.items[k]);
                                }));
                }
            }
            if (out == nullptr && team.isFirst()) {
                store(totals, number, sum);
            }
        });
}

template <class T, class Sum>
void scanAs(const KernelStream& stream, Lanes lanes, const void* in, void* out, Scratch& scratch) {
    const Chunks chunks{lanes};
    Sum* totals = nullptr;
    if (chunks.parts > 1) {
        totals = takeElements<Sum>(scratch, lanes.outer * chunks.parts * lanes.inner);
        sumChunks<T>(stream, chunks, in, totals, nullptr);
        scanAs<Sum, Sum>(stream, {lanes.outer, chunks.parts, lanes.inner}, totals, totals, scratch);
    }
    sumChunks<T>(stream, chunks, in, totals, out);
}

}  // namespace

void KernelStream::scan(Lanes lanes, Compact in, void* out, Scratch& scratch) const {
    if (in.dtype == DType::Float32) {
        scanAs<float, double>(*this, lanes, in.data, out, scratch);
    } else if (in.dtype == DType::Float64) {
        scanAs<double, double>(*this, lanes, in.data, out, scratch);
    } else {
        scanAs<std::uint64_t, std::uint64_t>(*this, lanes, in.data, out, scratch);
    }
}

}  // namespace nd::detail::cuda
