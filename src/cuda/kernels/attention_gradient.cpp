// Attention's gradients. One launch has teams that own rows, and one has teams that own keys. Both
// compute the weights again, so no two teams add to one element.

#include "cuda/kernels/attention_tiles.hpp"

namespace nd::detail::cuda {
namespace {

/// What all the pairs of a row need.
template <class T>
struct alignas(4 * sizeof(T)) RowFacts {
    T largest;
    T reciprocal;  ///< of the total
    T along;       ///< the product of the result and its gradient
    T matters;     ///< 0 if the gradient is all zeros. The row then adds nothing, even if it is NaN
};

template <class T>
const RowFacts<T>* findRowFacts(const KernelStream& stream, const AttentionCall& call,
                                const HeadMatrices& gradient, Scratch& scratch) {
    const HeadMatrices out{call, call.out, call.rows, call.columns};
    const Divisor rows{call.rows};
    const void* const normalizers = call.normalizers;
    auto* const facts = takeElements<RowFacts<T>>(scratch, out.heads.count * call.rows);
    forEachRow(
        stream, out.heads.count * call.rows, teamsFor(partsOf(call.columns, 4), 1, 1, warpThreads),
        [=] ND_DEVICE(const Team& team, std::int64_t number) {
            std::int64_t head = number;
            const std::int64_t row = rows.splitOff(head);
            const auto read = [&](const HeadMatrices& x, std::int64_t column) {
                return x.placeOf<T, 4>(x.heads.at(head)[0], row, column).read(x.data);
            };
            Pack<T, 2> sums{};
            for (std::int64_t quad = team.rank(); 4 * quad < out.length; quad += team.size()) {
                const Quad<T> g = read(gradient, 4 * quad);
                const Quad<T> y = read(out, 4 * quad);
                ND_UNROLL
                for (int k = 0; k < 4; ++k) {
                    sums = g.items[k] != 0 ? sums + Pack<T, 2>{{g.items[k] * y.items[k], 1}} : sums;
                }
            }
            sums = team.combine(sums, Pack<T, 2>{}, Plus{});
            if (team.isFirst()) {
                store(facts, number,
                      RowFacts<T>{load<T>(normalizers, 2 * number),
                                  load<T>(normalizers, 2 * number + 1), sums.items[0],
                                  sums.items[1]});
            }
        });
    return facts;
}

template <class T>
struct Backward {
    Backward(const KernelStream& stream, const AttentionCall& call, Scratch& scratch)
        : in(call),
          values(call, call.values, call.length, call.columns),
          gradient(call, call.gradients.out, call.rows, call.columns),
          facts(findRowFacts<T>(stream, call, gradient, scratch)) {}

    struct Factors {
        Quad<Quad<T>> weights;
        Quad<Quad<T>> slopes;  ///< the gradients of the products of queries and keys
    };

    template <class Tile>
    ND_DEVICE Factors factorsOf(const Tile& tile, std::int64_t head, std::int64_t row,
                                std::int64_t key) const {
        Factors factors{tile.scores(in, head, row, key),
                        tile.template dots<true>({gradient, head}, row, 1, {values, head}, key)};
        ND_UNROLL
        for (int i = 0; i < 4; ++i) {
            const auto of = load<RowFacts<T>>(
                facts, head * gradient.lines + std::min(row + tile.rowOf(i), gradient.lines - 1));
            ND_UNROLL
            for (int j = 0; j < 4; ++j) {
                T& weight = factors.weights.items[i].items[j];
                T& slope = factors.slopes.items[i].items[j];
                weight = weight == hiddenScore<T> || of.matters == 0
                             ? 0
                             : std::exp(weight - of.largest) * of.reciprocal;
                slope = weight == 0 ? 0 : weight * (slope - of.along) * static_cast<T>(in.scale);
            }
        }
        return factors;
    }

    ScoreInputs in;
    HeadMatrices values;
    HeadMatrices gradient;
    const RowFacts<T>* facts;
};

template <class T, int side>
void findOfQueries(const KernelStream& stream, const AttentionCall& call, const Backward<T>& pass) {
    using Tile = ScoreTile<T, side>;
    using Shared = typename Tile::Shared;
    const HeadMatrices result{call, call.gradients.queries, call.rows, call.depth};
    const Divisor heads{result.heads.count};
    const Divisor strips{partsOf(call.depth, Tile::strip)};
    const std::int64_t blocks = partsOf(call.rows, side);
    forEachTile<Shared, Tile::threads>(
        stream, result.heads.count * strips.length() * blocks,
        [=] ND_DEVICE(const Team& team, Shared& shared, std::int64_t block) {
            const std::int64_t column = strips.splitOff(block) * Tile::strip;
            const std::int64_t head = heads.splitOff(block);
            const std::int64_t row = (blocks - 1 - block) * side;
            const Tile tile{team, shared};
            typename Tile::Sums sums{};
            ND_NO_UNROLL
            for (std::int64_t key = 0; key < std::min(pass.values.lines, row + side + pass.in.lead);
                 key += side) {
                tile.template add<false>(sums, pass.factorsOf(tile, head, row, key).slopes, true,
                                         {pass.in.keys, head}, key, column);
            }
            tile.write(sums, {result, head}, row, column);
        });
}

template <class T, int side>
void findOfKeys(const KernelStream& stream, const AttentionCall& call, const Backward<T>& pass) {
    using Tile = ScoreTile<T, side>;
    using Shared = typename Tile::Shared;
    const HeadMatrices ofKeys{call, call.gradients.keys, call.length, call.depth};
    const HeadMatrices ofValues{call, call.gradients.values, call.length, call.columns};
    const Divisor heads{ofKeys.heads.count};
    const Divisor strips{partsOf(std::max(call.depth, call.columns), Tile::strip)};
    forEachTile<Shared, Tile::threads>(
        stream, ofKeys.heads.count * strips.length() * partsOf(call.length, side),
        [=] ND_DEVICE(const Team& team, Shared& shared, std::int64_t block) {
            const std::int64_t column = strips.splitOff(block) * Tile::strip;
            const std::int64_t head = heads.splitOff(block);
            const std::int64_t key = block * side;
            const Tile tile{team, shared};
            typename Tile::Sums keySums{};
            typename Tile::Sums valueSums{};
            ND_NO_UNROLL
            for (std::int64_t row = std::max<std::int64_t>(key - pass.in.lead, 0);
                 row < pass.gradient.lines; row += side) {
                const auto factors = pass.factorsOf(tile, head, row, key);
                tile.template add<true>(valueSums, factors.weights, true, {pass.gradient, head},
                                        row, column);
                tile.template add<true>(keySums, factors.slopes, true, {pass.in.queries, head}, row,
                                        column);
            }
            tile.write(keySums, {ofKeys, head}, key, column);
            tile.write(valueSums, {ofValues, head}, key, column);
        });
}

template <class T, int side>
void findAllThree(const KernelStream& stream, const AttentionCall& call, Scratch& scratch) {
    const Backward<T> pass{stream, call, scratch};
    findOfQueries<T, side>(stream, call, pass);
    findOfKeys<T, side>(stream, call, pass);
}

}  // namespace

void findAttentionGradients(const KernelStream& stream, const AttentionCall& call,
                            Scratch& scratch) {
    const auto run = call.out.dtype == DType::Float64 ? findAllThree<double, 32>
                     : suitsLargeTiles(call)          ? findAllThree<float, 64>
                                                      : findAllThree<float, 32>;
    run(stream, call, scratch);
}

}  // namespace nd::detail::cuda
