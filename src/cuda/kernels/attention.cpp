// Attention's result. Each row keeps its largest score so far, and scales its sums down when that
// grows (Milakov and Gimelshein, 2018).

#include "cuda/kernels/attention_tiles.hpp"

namespace nd::detail::cuda {
namespace {

/// The softmax of a member's four rows, over the tiles so far.
template <class T>
struct RunningSoftmax {
    /// Turns scores into weights that are not yet divided by the total, and returns the factor for
    /// each row's earlier ones. A NaN goes into the total alone.
    ND_DEVICE Quad<T> weigh(const Team& rowTeam, Quad<Quad<T>>& pairs) {
        const auto larger = [](const Quad<T>& a, const Quad<T>& b) {
            return packOf<4>([&](int i) { return std::fmax(a.items[i], b.items[i]); });
        };
        const Quad<T> before = largest;
        ND_UNROLL
        for (int j = 0; j < 4; ++j) {
            largest = larger(largest, packOf<4>([&](int i) { return pairs.items[i].items[j]; }));
        }
        largest = rowTeam.combine(largest, before, larger);
        return packOf<4>([&](int i) {
            const T top = largest.items[i];
            const T kept = before.items[i] == top ? 1 : std::exp(before.items[i] - top);
            totals.items[i] *= kept;
            ND_UNROLL
            for (T& pair : pairs.items[i].items) {
                pair = pair == hiddenScore<T> ? 0 : std::exp(pair - top);
                totals.items[i] += pair;
                pair = isNan(pair) ? 0 : pair;
            }
            return kept;
        });
    }

    Quad<T> largest{{hiddenScore<T>, hiddenScore<T>, hiddenScore<T>, hiddenScore<T>}};
    Quad<T> totals{};  ///< of this member's keys
};

template <class T, int side>
void attendInTiles(const KernelStream& stream, const AttentionCall& call) {
    using Tile = ScoreTile<T, side>;
    using Shared = typename Tile::Shared;
    const ScoreInputs in{call};
    const HeadMatrices values{call, call.values, call.length, call.columns};
    const HeadMatrices out{call, call.out, call.rows, call.columns};
    const Divisor heads{out.heads.count};
    const Divisor strips{partsOf(call.columns, Tile::strip)};
    const std::int64_t blocks = partsOf(call.rows, side);
    const bool ignoresHidden = call.ignoresHidden;
    const bool nanToZero = call.nanToZero;
    void* const normalizers = call.normalizers;
    forEachTile<Shared, Tile::threads>(
        stream, out.heads.count * strips.length() * blocks,
        [=] ND_DEVICE(const Team& team, Shared& shared, std::int64_t block) {
            const std::int64_t column = strips.splitOff(block) * Tile::strip;
            const std::int64_t head = heads.splitOff(block);
            const std::int64_t row = (blocks - 1 - block) * side;  // the last may see the most keys
            const Tile tile{team, shared};
            RunningSoftmax<T> softmax;
            typename Tile::Sums sums{};
            ND_NO_UNROLL
            for (std::int64_t key = 0; key < std::min(values.lines, row + side + in.lead);
                 key += side) {
                auto pairs = tile.scores(in, head, row, key);
                const Quad<T> kept = softmax.weigh(tile.rowTeam(), pairs);
                Tile::update(sums, [&](int i, T sum) {
                    return ignoresHidden && kept.items[i] == 0 ? 0 : sum * kept.items[i];
                });
                tile.template add<false>(sums, pairs, ignoresHidden, {values, head}, key, column);
            }
            const Quad<T> totals = tile.rowTeam().combine(softmax.totals, Quad<T>{}, Plus{});
            const Quad<T> factors = packOf<4>([&](int i) {
                const T total = totals.items[i];
                const bool isZeros = (ignoresHidden && total == 0) || (nanToZero && !(total > 0));
                return isZeros ? 0 : 1 / total;
            });
            Tile::update(sums, [&](int i, T sum) { return sum * factors.items[i]; });
            tile.write(sums, {out, head}, row, column);
            ND_UNROLL
            for (int i = 0; i < 4; ++i) {
                if (normalizers != nullptr && column == 0 && tile.keyOf(0) == 0 &&
                    row + tile.rowOf(i) < out.lines) {
                    const std::int64_t place = 2 * (head * out.lines + row + tile.rowOf(i));
                    store(normalizers, place, softmax.largest.items[i]);
                    store(normalizers, place + 1, factors.items[i]);
                }
            }
        });
}

}  // namespace

void KernelStream::attend(const AttentionCall& call, Scratch& scratch) const {
    if (call.isBackward()) {
        findAttentionGradients(*this, call, scratch);
    } else if (call.out.dtype == DType::Float64) {
        attendInTiles<double, 32>(*this, call);
    } else {
        (suitsLargeTiles(call) ? attendInTiles<float, 64> : attendInTiles<float, 32>)(*this, call);
    }
}

}  // namespace nd::detail::cuda
