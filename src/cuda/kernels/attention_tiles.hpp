#pragma once

#include <cmath>
#include <limits>

#include "cuda/kernels/rows.hpp"

// Attention without a matrix of scores. A team owns some rows of a result, and goes through the
// other side one square tile of scores at a time. A member holds 4 by 4 of them.

namespace nd::detail::cuda {

/// A matrix for each head.
struct HeadMatrices {
    HeadMatrices(const AttentionCall& call, const Strided& x, std::int64_t lineCount,
                 std::int64_t lineLength, bool isTransposed = false)
        : data(x.data), heads(call.batch, {x.strides}), lines(lineCount), length(lineLength) {
        if (data != nullptr) {
            down = x.strides[call.batch.size() + (isTransposed ? 1 : 0)];
            across = x.strides[call.batch.size() + (isTransposed ? 0 : 1)];
        }
        isWide = across == 1 && down % 4 == 0 && isAligned(data) &&
                 std::ranges::all_of(heads.dimensions,
                                     [](auto& along) { return along.strides[0] % 4 == 0; });
    }

    /// `start` is that of a head. Beyond the matrix there are no elements.
    template <class T, int count>
    ND_DEVICE PackPlace<T, count> placeOf(std::int64_t start, std::int64_t line,
                                          std::int64_t column) const {
        return {start + line * down + column * across, line < lines ? length - column : 0, isWide,
                across};
    }

    void* data;
    Walk<1> heads;
    std::int64_t lines;
    std::int64_t length;
    std::int64_t down = 0;
    std::int64_t across = 0;
    bool isWide;
};

/// The lines of one head's matrix, from some line on.
struct HeadLines {
    ND_DEVICE HeadLines(const HeadMatrices& all, std::int64_t head)
        : matrices(all), start(all.heads.at(head)[0]) {}

    const HeadMatrices& matrices;
    std::int64_t start;
};

/// What the scores follow from.
struct ScoreInputs {
    explicit ScoreInputs(const AttentionCall& call)
        : queries(call, call.queries, call.rows, call.depth),
          keys(call, call.keys, call.length, call.depth, true),
          mask(call, call.mask, call.rows, call.length),
          addsMask(call.mask.dtype != DType::Bool),
          hiding(call.ignoresHidden ? Hiding{false, -std::numeric_limits<float>::infinity()}
                                    : call.hiding),
          lead(call.causal ? call.length - call.rows : call.length),
          scale(call.scale) {}

    HeadMatrices queries;
    HeadMatrices keys;
    HeadMatrices mask;
    bool addsMask;
    Hiding hiding;
    std::int64_t lead;  ///< row i sees the keys up to i + lead
    double scale;
};

template <class T>
inline constexpr T hiddenScore = -std::numeric_limits<T>::infinity();

/// A member's part in the products of one tile. All members must make the same calls.
template <class T, int side>
class ScoreTile {
    static constexpr int hands = side / 4;
    static constexpr int chunk = 32;  ///< the columns of an operand that shared memory holds
    static constexpr int heldChunks = 2;
    static constexpr int share = chunk / hands;

    /// The padding keeps the same quad of neighbouring lines in different banks.
    template <int length>
    using Panel = std::array<std::array<Quad<T>, length / 4 + 1>, side>;

public:
    static constexpr int threads = hands * hands;

    /// The columns of a result that a team holds. Each further strip computes the scores again.
    static constexpr int strip = heldChunks * chunk;

    struct Shared {
        Panel<chunk> left;
        Panel<chunk> right;
        Panel<side> factors;
    };

    /// By row, and then by key.
    using Pairs = Quad<Quad<T>>;

    /// A member's part of a strip, by chunk and then by line.
    using Sums = std::array<Quad<Pack<T, share>>, heldChunks>;

    ND_DEVICE ScoreTile(const Team& team, Shared& shared)
        : team_(team), shared_(shared), down_(team.rank() / hands), across_(team.rank() % hands) {}

    // Of this member's pairs, within the tile. The lines of its sums count as its rows do.
    ND_DEVICE int rowOf(int i) const { return 4 * down_ + i; }
    ND_DEVICE int keyOf(int j) const { return across_ + j * hands; }

    /// The members that have the same rows.
    ND_DEVICE Team rowTeam() const { return {{hands}, across_}; }

    /// The products of lines from `row` on, times a factor, and lines from `key` on. If it skips
    /// zeros, one on the left gives 0 even with a number that is not finite.
    template <bool skipsZeros>
    ND_DEVICE Pairs dots(const HeadLines& left, std::int64_t row, T factor, const HeadLines& right,
                         std::int64_t key) const {
        Pairs sums{};
        ND_NO_UNROLL
        for (std::int64_t column = 0; column < left.matrices.length; column += chunk) {
            const Fetched ofLeft = fetch(left, row, column);
            const Fetched ofRight = fetch(right, key, column);
            team_.meet();
            put(shared_.left, ofLeft, factor);
            put(shared_.right, ofRight, 1);
            team_.meet();
            const int quads = row + rowOf(0) < left.matrices.lines
                                  ? quadsUpTo(left.matrices.length - column, chunk)
                                  : 0;
            for (int quad = 0; quad < quads; ++quad) {
                const Pairs a = packOf<4>([&](int i) { return shared_.left[rowOf(i)][quad]; });
                const Pairs b = packOf<4>([&](int j) { return shared_.right[keyOf(j)][quad]; });
                ND_UNROLL
                for (int term = 0; term < 16; ++term) {
                    const T x = a.items[term % 4].items[term / 4];
                    addTimes(sums.items[term % 4], x, !skipsZeros || x != 0,
                             packOf<4>([&](int j) { return b.items[j].items[term / 4]; }));
                }
            }
        }
        return sums;
    }

    /// Those of pairs that do not exist are hidden.
    ND_DEVICE Pairs scores(const ScoreInputs& in, std::int64_t head, std::int64_t row,
                           std::int64_t key) const {
        Pairs pairs =
            dots<false>({in.queries, head}, row, static_cast<T>(in.scale), {in.keys, head}, key);
        const int rows = static_cast<int>(std::min<std::int64_t>(in.queries.lines - row, side));
        const int keys = static_cast<int>(std::min<std::int64_t>(in.keys.lines - key, side));
        const auto lead =
            static_cast<int>(std::clamp<std::int64_t>(row + in.lead - key, -side, side));
        const std::int64_t corner =
            in.mask.heads.at(head)[0] + row * in.mask.down + key * in.mask.across;
        ND_UNROLL
        for (int k = 0; k < 16; ++k) {
            const int i = rowOf(k / 4);
            const int j = keyOf(k % 4);
            const std::int64_t place = corner + i * in.mask.down + j * in.mask.across;
            T& score = pairs.items[k / 4].items[k % 4];
            if (i >= rows || j >= keys || j > i + lead) {
                score = hiddenScore<T>;
            } else if (in.mask.data != nullptr && in.addsMask) {
                score += load<T>(in.mask.data, place);
            } else if (in.mask.data != nullptr &&
                       load<bool>(in.mask.data, place) == in.hiding.where) {
                score = in.hiding.score;
            }
        }
        return pairs;
    }

    /// Adds to each of the team's lines the lines of `from`, each times the factor of that pair.
    /// The team's lines are the tile's rows, or if it owns keys, those.
    template <bool ownsKeys>
    ND_DEVICE void add(Sums& sums, const Pairs& factors, bool skipsZeros, const HeadLines& from,
                       std::int64_t line, std::int64_t column) const {
        const int quads = quadsUpTo(from.matrices.lines - line, side);
        ND_UNROLL
        for (int held = 0; held < heldChunks; ++held, column += chunk) {
            if (column >= from.matrices.length) {
                break;
            }
            const Fetched fetched = fetch(from, line, column);
            team_.meet();
            put(shared_.right, fetched, 1);
            if (held == 0) {
                putFactors<ownsKeys>(factors);
            }
            team_.meet();
            for (int quad = 0; quad < quads; ++quad) {
                const Pairs a = packOf<4>([&](int i) { return shared_.factors[rowOf(i)][quad]; });
                const auto b = packOf<4>([&](int k) {
                    const Quad<T>& four = shared_.right[4 * quad + k][across_ * share / 4];
                    return reinterpret_cast<const Pack<T, share>*>(&four)[across_ % (4 / share)];
                });
                ND_UNROLL
                for (int term = 0; term < 16; ++term) {
                    const T x = a.items[term % 4].items[term / 4];
                    addTimes(sums[held].items[term % 4], x, x != 0 || !skipsZeros,
                             b.items[term / 4]);
                }
            }
        }
    }

    /// Calls `change(i, sum)` for each sum of this member's line i.
    template <class Change>
    ND_DEVICE static void update(Sums& sums, const Change& change) {
        ND_UNROLL
        for (int k = 0; k < heldChunks * 4 * share; ++k) {
            T& sum = sums[k / (4 * share)].items[k / share % 4].items[k % share];
            sum = change(k / share % 4, sum);
        }
    }

    ND_DEVICE void write(const Sums& sums, const HeadLines& to, std::int64_t line,
                         std::int64_t column) const {
        ND_UNROLL
        for (int k = 0; k < heldChunks * 4; ++k) {
            to.matrices
                .template placeOf<T, share>(to.start, line + rowOf(k % 4),
                                            column + int{k / 4 * chunk + across_ * share})
                .write(to.matrices.data, sums[k / 4].items[k % 4]);
        }
    }

private:
    static constexpr int lineQuads = chunk / 4;
    static constexpr int linesAtOnce = threads / lineQuads;
    using Fetched = Pack<Quad<T>, side / linesAtOnce>;

    ND_DEVICE static int quadsUpTo(std::int64_t count, int most) {
        return (static_cast<int>(std::min<std::int64_t>(count, most)) + 3) / 4;
    }

    template <int count>
    ND_DEVICE static void addTimes(Pack<T, count>& sums, T factor, bool counts,
                                   const Pack<T, count>& x) {
        if (counts) {
            sums = packOf<count>([&](int k) { return sums.items[k] + factor * x.items[k]; });
        }
    }

    ND_DEVICE Fetched fetch(const HeadLines& from, std::int64_t line, std::int64_t column) const {
        return packOf<Fetched::size>([&](int turn) {
            return from.matrices
                .template placeOf<T, 4>(from.start,
                                        line + int{team_.rank() / lineQuads + turn * linesAtOnce},
                                        column + int{team_.rank() % lineQuads * 4})
                .read(from.matrices.data);
        });
    }

    ND_DEVICE void put(Panel<chunk>& panel, const Fetched& fetched, T factor) const {
        ND_UNROLL
        for (int turn = 0; turn < Fetched::size; ++turn) {
            panel[team_.rank() / lineQuads + turn * linesAtOnce][team_.rank() % lineQuads] =
                packOf<4>([&](int k) { return fetched.items[turn].items[k] * factor; });
        }
    }

    template <bool ownsKeys>
    ND_DEVICE void putFactors(const Pairs& factors) const {
        ND_UNROLL
        for (int j = 0; j < 4; ++j) {
            const Quad<T> ofKey = packOf<4>([&](int i) { return factors.items[i].items[j]; });
            if constexpr (ownsKeys) {
                shared_.factors[keyOf(j)][down_] = ofKey;
            } else {
                ND_UNROLL
                for (int i = 0; i < 4; ++i) {
                    shared_.factors[rowOf(i)][keyOf(j) / 4].items[keyOf(j) % 4] = ofKey.items[i];
                }
            }
        }
    }

    const Team& team_;
    Shared& shared_;
    int down_;
    int across_;
};

/// Whether a call of float32 fills tiles of 64 well enough. Others take tiles of 32.
inline bool suitsLargeTiles(const AttentionCall& call) {
    constexpr std::int64_t enoughTiles = 128;
    return std::min(call.rows, call.length) > 32 &&
           Walk<1>{call.batch, {}}.count * partsOf(call.rows, 64) >= enoughTiles;
}

void findAttentionGradients(const KernelStream& stream, const AttentionCall& call,
                            Scratch& scratch);

}  // namespace nd::detail::cuda
