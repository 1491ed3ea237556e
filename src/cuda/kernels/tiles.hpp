#pragma once

#include "cuda/kernels/fold_pass.hpp"
#include "cuda/kernels/tiling.hpp"

// nd's own matrix product. A small one ends sooner than a library's, since it is one launch with
// its epilogue. It also convolves without unfolding the images, since an operand need not be in
// memory.
//
// An operand is a set of lines, which are the rows of the left one and the columns of the right:
//
//   line(batch, i)  what it needs to know of a line
//   step(k)         the same of a position in the depth
//   at(line, step)  the element's address, or null for a zero
//   runsAlongDepth  whether neighbours in memory tend to differ in their step, and not their line
//   isWide          whether every four such neighbours are there together, and aligned

namespace nd::detail::cuda {

/// An operand whose elements are at a distance from line to line, and from step to step.
template <class T, bool alongDepth>
class Matrices {
public:
    static constexpr bool runsAlongDepth = alongDepth;

    Matrices(const void* data, const Walk<1>& batch, std::int64_t lines, std::int64_t lineStride,
             std::int64_t depth, std::int64_t depthStride)
        : isWide(isAligned(data) && (alongDepth ? depthStride : lineStride) == 1 &&
                 (alongDepth ? depth | lineStride : lines | depthStride) % 4 == 0 &&
                 std::ranges::all_of(batch.dimensions,
                                     [](auto& along) { return along.strides[0] % 4 == 0; })),
          data_(static_cast<const T*>(data)),
          batch_(batch),
          lineStride_(lineStride),
          depthStride_(depthStride) {}

    ND_DEVICE const T* line(std::int64_t batch, std::int64_t i) const {
        return data_ + batch_.at(batch)[0] + i * lineStride_;
    }
    ND_DEVICE std::int64_t step(std::int64_t k) const { return k * depthStride_; }
    ND_DEVICE static const T* at(const T* line, std::int64_t step) { return line + step; }

    bool isWide;

private:
    const T* data_;
    Walk<1> batch_;
    std::int64_t lineStride_;
    std::int64_t depthStride_;
};

/// One member's share in moving an operand's panels to shared memory: two quads of each.
template <class T, int side, class Operand>
class PanelLoader {
public:
    static constexpr bool alongDepth = Operand::runsAlongDepth;
    static constexpr int depth = panelElements / side;

    /// A panel's runs of neighbours are padded, so that the same quad of each is in other banks.
    static constexpr int runQuads = (alongDepth ? depth : side) / 4;
    static constexpr int pitch = runQuads + (alongDepth ? 1 : 0);
    static constexpr int quads = pitch * (alongDepth ? side : depth);

    /// Lines past the last repeat it. Their results are dropped.
    ND_DEVICE PanelLoader(const Operand& operand, int rank, std::int64_t batch, std::int64_t first,
                          std::int64_t count)
        : operand_(operand), rank_(rank) {
        const std::int64_t last = count - (operand.isWide && !alongDepth ? 4 : 1);
        ND_UNROLL
        for (int k = 0; k < (alongDepth ? 2 : 4); ++k) {
            if (alongDepth || k == 0 || !operand.isWide) {
                lines_[k] = operand.line(
                    batch, std::min(first + (alongDepth ? runOf(k) : placeInRun() + k), last));
            }
        }
    }

    /// Starts to load the panel at this depth. From `end` on it has zeros.
    ND_DEVICE void fetch(std::int64_t first, std::int64_t end) {
        ND_UNROLL
        for (int turn = 0; turn < 2; ++turn) {
            const std::int64_t k = first + (alongDepth ? placeInRun() : runOf(turn));
            if (operand_.isWide) {
                fetched_[turn] = read<Quad<T>>(lines_[alongDepth ? turn : 0], k, end);
            } else {
                fetched_[turn] = packOf<4>([&](int i) {
                    return read<T>(lines_[alongDepth ? turn : i], alongDepth ? k + i : k, end);
                });
            }
        }
    }

    ND_DEVICE void put(Quad<T>* panel) const {
        ND_UNROLL
        for (int turn = 0; turn < 2; ++turn) {
            panel[runOf(turn) * pitch + placeInRun() / 4] = fetched_[turn];
        }
    }

    /// The tile's lines are dealt out in fours. This is the i-th of one such hand.
    static constexpr int lineOf(int hand, int i) {
        return alongDepth ? hand + i * (side / 4) : hand * 4 + i;
    }

    /// A hand's four lines at four steps, from `4 * quad` on.
    ND_DEVICE static Quad<Quad<T>> take(const Quad<T>* panel, int hand, int quad) {
        if constexpr (alongDepth) {
            return packOf<4>([&](int i) { return panel[lineOf(hand, i) * pitch + quad]; });
        } else {
            const auto steps =
                packOf<4>([&](int k) { return panel[(4 * quad + k) * pitch + hand]; });
            return packOf<4>(
                [&](int i) { return packOf<4>([&](int k) { return steps.items[k].items[i]; }); });
        }
    }

private:
    using Line = decltype(std::declval<Operand>().line(0, 0));

    ND_DEVICE int runOf(int turn) const {
        return rank_ / runQuads + turn * (blockThreads / runQuads);
    }
    ND_DEVICE int placeInRun() const { return rank_ % runQuads * 4; }

    template <class Item>
    ND_DEVICE Item read(const Line& line, std::int64_t k, std::int64_t end) const {
        const T* const address = operand_.at(line, operand_.step(k));
        return k < end && address != nullptr ? load<Item>(address, 0) : Item{};
    }

    const Operand& operand_;
    int rank_;
    std::array<Line, alongDepth ? 2 : 4> lines_{};
    std::array<Quad<T>, 2> fetched_{};
};

/// Computes the tiles of one side. A member sums 4 by 4 results. A tile of less than 64 has members
/// to spare, so they form crews, each of which takes a slice of the panels' depth.
template <class T, int side, class Left, class Right>
class TileProduct {
    using LeftLoader = PanelLoader<T, side, Left>;
    using RightLoader = PanelLoader<T, side, Right>;
    static constexpr int hands = side / 4;
    static constexpr int crews = blockThreads / (hands * hands);
    static constexpr int sliceQuads = LeftLoader::depth / crews / 4;
    static constexpr int pitchOfSums = hands + 1;

public:
    /// It holds the two panels, and at the end the sums of each crew.
    using Shared = std::array<Quad<T>, std::max(LeftLoader::quads + RightLoader::quads,
                                                crews* side* pitchOfSums)>;

    /// It takes scratch if the depth has several parts.
    TileProduct(const KernelStream& stream, ProductSizes sizes, Tiling tiling, const Left& left,
                const Right& right, Scratch& scratch)
        : sizes_(sizes),
          partDepth_(tiling.partDepth),
          across_(partsOf(sizes.columns, side)),
          down_(partsOf(sizes.rows, side)),
          parts_(tiling.parts),
          partQuads_(sizes.batch * sizes.rows * partsOf(sizes.columns, 4)),
          partials_(tiling.parts > 1 ? takeElements<Quad<T>>(scratch, tiling.parts * partQuads_)
                                     : nullptr),
          arrivals_(stream.arrivals()),
          left_(left),
          right_(right) {}

    ND_PORTABLE std::int64_t teams() const {
        return sizes_.batch * parts_.length() * down_.length() * across_.length();
    }

    /// Does one part of a tile. The team that ends last among the parts adds them up, in order.
    ND_DEVICE void run(const Team& team, Shared& shared, std::int64_t number,
                       const Finisher<T>& finisher) const {
        const std::int64_t across = across_.splitOff(number);
        const std::int64_t down = down_.splitOff(number);
        const std::int64_t part = parts_.splitOff(number);
        const Corner corner{number, down * side, across * side, part * partDepth_};
        sumInto(team, shared, corner);
        if (partials_ != nullptr) {
            forEachSum(team, shared, corner,
                       [&](std::int64_t row, std::int64_t column, const Quad<T>& sums) {
                           store(partials_, part * partQuads_ + quadAt(number, row, column), sums);
                       });
            const std::int64_t tile = (number * down_.length() + down) * across_.length() + across;
            if (!team.arrivesLast(arrivals_ + tile, parts_.length())) {
                return;
            }
            gatherParts(team, shared, corner);
        }
        forEachSum(team, shared, corner,
                   [&](std::int64_t row, std::int64_t column, const Quad<T>& sums) {
                       finisher.finish(number, row, column, sums);
                   });
    }

private:
    struct Corner {
        std::int64_t batch;
        std::int64_t row;
        std::int64_t column;
        std::int64_t depth;
    };

    /// A member's crew and hands. The hands take the bits of its rank in turn, so that neighbours
    /// read the same quads, which shared memory then delivers in half the time.
    struct Seat {
        ND_DEVICE explicit Seat(int rank)
            : crew(rank / (hands * hands)),
              row(evenBits(rank >> 1) % hands),
              column(evenBits(rank) % hands) {}

        static constexpr int evenBits(int x) {
            return (x & 1) | (x >> 1 & 2) | (x >> 2 & 4) | (x >> 3 & 8);
        }

        int crew;
        int row;
        int column;
    };

    ND_DEVICE static void matmulPanels(const Shared& shared, Seat seat, Quad<Quad<T>>& sums) {
        ND_UNROLL
        for (int quad = 0; quad < sliceQuads; ++quad) {
            const int at = seat.crew * sliceQuads + quad;
            const Quad<Quad<T>> a = LeftLoader::take(shared.data(), seat.row, at);
            const Quad<Quad<T>> b =
                RightLoader::take(shared.data() + LeftLoader::quads, seat.column, at);
            ND_UNROLL
            for (int term = 0; term < 64; ++term) {
                const int k = term / 16;
                const int i = term / 4 % 4;
                sums.items[i].items[term % 4] += a.items[i].items[k] * b.items[term % 4].items[k];
            }
        }
    }

    /// The next panels are on their way from memory while these are multiplied.
    ND_DEVICE void sumInto(const Team& team, Shared& shared, Corner corner) const {
        const std::int64_t end = std::min(corner.depth + partDepth_, sizes_.depth);
        const Seat seat{team.rank()};
        const bool hasResults =
            corner.row + LeftLoader::lineOf(seat.row, 0) < sizes_.rows &&
            corner.column + RightLoader::lineOf(seat.column, 0) < sizes_.columns;
        LeftLoader left{left_, team.rank(), corner.batch, corner.row, sizes_.rows};
        RightLoader right{right_, team.rank(), corner.batch, corner.column, sizes_.columns};
        Quad<Quad<T>> sums{};
        // The first turn only fetches, so that the code for that is there once.
        ND_NO_UNROLL
        for (std::int64_t next = corner.depth;; next += LeftLoader::depth) {
            if (next < end) {
                left.fetch(next, end);
                right.fetch(next, end);
            }
            if (next > corner.depth && hasResults &&
                next - LeftLoader::depth + seat.crew * sliceQuads * 4 < end) {
                matmulPanels(shared, seat, sums);
            }
            team.meet();
            if (next >= end) {
                break;
            }
            left.put(shared.data());
            right.put(shared.data() + LeftLoader::quads);
            team.meet();
        }
        putSums(shared, seat, sums);
        team.meet();
    }

    ND_DEVICE static void putSums(Shared& shared, Seat seat, const Quad<Quad<T>>& sums) {
        ND_UNROLL
        for (int k = 0; k < 16; ++k) {
            const int row = seat.crew * side + LeftLoader::lineOf(seat.row, k / 4);
            const int column = RightLoader::lineOf(seat.column, k % 4);
            shared[row * pitchOfSums + column / 4].items[column % 4] =
                sums.items[k / 4].items[k % 4];
        }
    }

    /// Adds up the crews' sums, and calls `visit(row, column, sums)` for each quad of the tile.
    template <class Visit>
    ND_DEVICE void forEachSum(const Team& team, const Shared& shared, Corner corner,
                              const Visit& visit) const {
        ND_NO_UNROLL
        for (int i = team.rank(); i < side * hands; i += blockThreads) {
            const int row = i / hands;
            const int quad = i % hands;
            const std::int64_t column = corner.column + std::int64_t{4} * quad;
            if (corner.row + row < sizes_.rows && column < sizes_.columns) {
                Quad<T> sums = shared[row * pitchOfSums + quad];
                ND_UNROLL
                for (int crew = 1; crew < crews; ++crew) {
                    sums = sums + shared[(crew * side + row) * pitchOfSums + quad];
                }
                visit(corner.row + row, column, sums);
            }
        }
    }

    ND_DEVICE std::int64_t quadAt(std::int64_t batch, std::int64_t row, std::int64_t column) const {
        return (batch * sizes_.rows + row) * partsOf(sizes_.columns, 4) + column / 4;
    }

    /// Deals the parts out to the crews, and leaves their sums as `sumInto` does.
    ND_DEVICE void gatherParts(const Team& team, Shared& shared, Corner corner) const {
        ND_NO_UNROLL
        for (int i = team.rank(); i < crews * side * hands; i += blockThreads) {
            const std::int64_t row = corner.row + i / hands % side;
            const std::int64_t column = corner.column + std::int64_t{4} * (i % hands);
            const std::int64_t place = quadAt(corner.batch, row, column);
            Quad<T> sums{};
            forEachItem<8>(
                i / (side * hands),
                row < sizes_.rows && column < sizes_.columns ? static_cast<int>(parts_.length())
                                                             : 0,
                crews,
                [&](int part) { return load<Quad<T>>(partials_, part * partQuads_ + place); },
                [&](int /*part*/, const Quad<T>& x) { sums = sums + x; });
            shared[i / hands * pitchOfSums + i % hands] = sums;
        }
        team.meet();
    }

    ProductSizes sizes_;
    std::int64_t partDepth_;
    Divisor across_;
    Divisor down_;
    Divisor parts_;
    std::int64_t partQuads_;
    Quad<T>* partials_;  // null, or (parts, batch, rows, quads)
    unsigned* arrivals_;
    Left left_;
    Right right_;
};

/// Whether the kernels for these operands have the code for `ColumnSums`.
template <class Left>
inline constexpr bool carriesSums = false;
template <bool alongDepth>
inline constexpr bool carriesSums<Matrices<float, alongDepth>> = true;

template <class T, int side, class Left, class Right>
void matmulWithSide(const KernelStream& stream, ProductSizes sizes, Tiling tiling, const Left& left,
                    const Right& right, const Finisher<T>& finisher, const ColumnSums& sums,
                    Scratch& scratch) {
    using Product = TileProduct<T, side, Left, Right>;
    using Shared = typename Product::Shared;
    const Product product{stream, sizes, tiling, left, right, scratch};
    forEachTile<Shared>(stream,
                        product.teams() + partsOf(sums.rows, blockThreads / sums.teams.size),
                        [=] ND_DEVICE(const Team& team, Shared& shared, std::int64_t number) {
                            if (!carriesSums<Left> || number < product.teams()) {
                                product.run(team, shared, number, finisher);
                            } else {
                                visitRows(number - product.teams(), sums.rows, sums.teams, sums);
                            }
                        });
}

/// It takes scratch at most once. Each side is a kernel to compile, so operands that are seldom
/// used go without the small ones. Further blocks of the launch find the sums, whose lanes have one
/// part, if the product is not empty and `carriesSums`.
template <class T, int leastSide = 16, class Left, class Right>
void matmulInTiles(const KernelStream& stream, ProductSizes sizes, const Left& left,
                   const Right& right, const Epilogue& epilogue, Scratch& scratch,
                   const ColumnSums& sums = columnSumsOf({})) {
    if (sizes.batch * sizes.rows * sizes.columns == 0) {
        return;
    }
    const Tiling tiling = chooseTiling(sizes, leastSide);
    const auto run = tiling.side == 16   ? matmulWithSide<T, leastSide, Left, Right>
                     : tiling.side == 32 ? matmulWithSide<T, std::max(leastSide, 32), Left, Right>
                                         : matmulWithSide<T, 64, Left, Right>;
    run(stream, sizes, tiling, left, right, Finisher<T>{epilogue, sizes}, sums, scratch);
}

}  // namespace nd::detail::cuda
