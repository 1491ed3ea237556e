#pragma once

#include <algorithm>
#include <cstdint>

#include "cpu/matmul/product.hpp"

/// nd's own matrix product on one thread. It needs no memory but a panel on the stack.
namespace nd::detail::cpu {

/// The ways to compute a product. All parts of one product use the way chosen for the whole, and
/// then the bits of an element do not depend on how the output is cut up.
enum class GemmMethod : std::uint8_t {
    Packed,   ///< copies panels of `b` to the stack, for many rows to use
    InPlace,  ///< reads the rows of `b` where they are
    Dots,     ///< takes dot products of the rows of `a` and the columns of `b`
};

/// The height of the register tile on every target.
inline constexpr std::int64_t gemmTileRows = 6;

/// The size of the stack buffer for panels of `b`. It leaves a quarter of a 32 KB level-1 cache
/// for the rows of `a` that stream past.
inline constexpr std::int64_t gemmPanelBytes = 24 << 10;

/// How far ahead to fetch weights that are read once, in order.
inline constexpr std::int64_t streamAheadBytes = 2048;

template <class T>
GemmMethod chooseGemmMethod(const Product<T>& product) {
    const bool fewRows = product.rows <= gemmTileRows;
    if (product.b.columnStride == 1 && product.columns > 1) {
        const std::int64_t span = product.depth * product.b.rowStride;
        const bool compactAlready = span >= 0 && span * std::int64_t{sizeof(T)} <= gemmPanelBytes;
        return fewRows || compactAlready ? GemmMethod::InPlace : GemmMethod::Packed;
    }
    // A dot product ends with a sum across lanes, which only a few vectors of terms pay for.
    constexpr std::int64_t shortestDot = 16;
    const bool alongDepth = product.a.columnStride == 1 && product.b.rowStride == 1;
    const bool thin = fewRows || product.columns <= 4;
    return alongDepth && thin && product.depth >= shortestDot ? GemmMethod::Dots
                                                              : GemmMethod::Packed;
}

void gemm(GemmMethod method, const Product<float>& product);
void gemm(GemmMethod method, const Product<double>& product);

template <class T>
void gemm(const Product<T>& whole) {
    gemm(chooseGemmMethod(whole), whole);
}

std::int64_t gemmVectorBytes();

/// The number of threads that so many products would repay.
std::int64_t threadsForProducts(std::int64_t count, std::int64_t rows, std::int64_t columns,
                                std::int64_t depth);

/// The size of nearly equal pieces of whole tiles that cover so many rows. `most` is whole tiles.
constexpr std::int64_t evenPiece(std::int64_t rows, std::int64_t most) {
    return partsOf(rows, partsOf(rows, most) * gemmTileRows) * gemmTileRows;
}

/// The pieces into which each of so many threads should cut its share of products that would repay
/// `repaid` threads, for `Team::balance`.
constexpr std::int64_t piecesForProducts(std::int64_t repaid, int threads) {
    constexpr std::int64_t sharesPerPiece = 4;  // about 12 us
    return threads == 1 ? 1 : std::clamp<std::int64_t>(repaid / threads / sharesPerPiece, 1, 16);
}

/// Cuts an output into a cell for each thread, at multiples of the units. A cell may be empty.
class Grid {
public:
    struct Cell {
        Interval rows;
        Interval columns;
    };

    Grid(std::int64_t rows, std::int64_t rowUnit, std::int64_t columns, std::int64_t columnUnit,
         int cells);

    Cell cell(int index) const;
    std::int64_t mostRows() const {
        return std::min(rows_, partsOf(rows_, rowUnit_ * down_) * rowUnit_);
    }
    std::int64_t mostColumns() const {
        return std::min(columns_, partsOf(columns_, columnUnit_ * across_) * columnUnit_);
    }

private:
    std::int64_t rows_;
    std::int64_t rowUnit_;
    std::int64_t columns_;
    std::int64_t columnUnit_;
    int down_ = 1;
    int across_ = 1;
};

}  // namespace nd::detail::cpu
