#pragma once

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

/// The columns in a panel of float32, on this CPU.
std::int64_t gemmPanelWidth();
std::int64_t gemmVectorBytes();

/// The floats that weights take as `gemmOnPanels` reads them.
class Panels {
public:
    Panels(std::int64_t depth, std::int64_t columns) : depth_(depth), columns_(columns) {}

    std::int64_t size() const { return partsOf(columns_, width_) * width_ * depth_; }

private:
    std::int64_t depth_;
    std::int64_t columns_;
    std::int64_t width_ = gemmPanelWidth();
};

/// Writes a matrix as `Panels` has it. `panels` is aligned to 64.
void packPanels(const Matrix<float>& b, std::int64_t depth, std::int64_t columns, float* panels);

/// A product whose `b` is packed already, as (panels, depth, `gemmPanelWidth()`). It starts at
/// `b.data`, and its last panel is padded to the full width.
void gemmOnPanels(const Product<float>& product);

/// The same for one panel, while it fetches the `bytes` at `next` into the cache.
void gemmOnPanel(const Product<float>& strip, const void* next, std::int64_t bytes);

/// The number of threads that so many products would repay.
std::int64_t threadsForProducts(std::int64_t count, std::int64_t rows, std::int64_t columns,
                                std::int64_t depth);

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

private:
    std::int64_t rows_;
    std::int64_t rowUnit_;
    std::int64_t columns_;
    std::int64_t columnUnit_;
    int down_ = 1;
    int across_ = 1;
};

}  // namespace nd::detail::cpu
