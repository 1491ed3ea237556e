#include "cpu/matmul/gemm.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>

#include "cpu/arithmetic.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/matmul/gemm.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/matmul/gemm_dots_inl.hpp"
#include "cpu/matmul/gemm_pack_inl.hpp"
#include "cpu/matmul/gemm_tile_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace nd::detail::cpu::HWY_NAMESPACE {
namespace {

/// The rows of `b` that fit in the stack buffer, when it holds one panel.
template <class T>
constexpr std::int64_t deepestPanel = elementsIn<T>(gemmPanelBytes) / panelWidth<T>;

/// The size of equal blocks, of at most `limit`, that cover `count`.
std::int64_t evenBlock(std::int64_t count, std::int64_t limit) {
    return count <= limit ? count : partsOf(count, partsOf(count, limit));
}

/// Covers a block with tiles, row by row, and takes their parts of `b` from `panels`. A tile is
/// `width` columns wide, and its panel starts `step` elements after that of its left neighbour.
template <class T>
HWY_INLINE void sweepTiles(const Product<T>& block, Interval rows, Interval columns,
                           const Matrix<T>& panels, std::int64_t width, std::int64_t step) {
    for (std::int64_t i = rows.begin, height = 0; i < rows.end; i += height) {
        height = tileHeight(rows.end - i);
        for (std::int64_t j = columns.begin, offset = 0; j < columns.end;
             j += width, offset += step) {
            Product<T> tile = block.part({i, i + height}, {j, std::min(j + width, columns.end)});
            tile.b = panels.from(0, offset);
            tileKernel<T>(tile.rows, tile.columns)(tile);
        }
    }
}

/// Multiplies a block no deeper than `deepestPanel`, from column `first` on. Packs as many panels
/// at a time as fit.
template <class T>
HWY_NOINLINE void matmulPackedBlock(const Product<T>& block, std::int64_t first) {
    constexpr std::int64_t width = panelWidth<T>;
    alignas(64) std::array<T, elementsIn<T>(gemmPanelBytes)> panels;
    const std::int64_t groupWidth = deepestPanel<T> / block.depth * width;
    for (; first < block.columns; first += groupWidth) {
        const Interval group{first, std::min(first + groupWidth, block.columns)};
        const bool topTilesPack =
            block.b.columnStride == 1 && block.rows > gemmTileRows && group.size() % width == 0;
        for (std::int64_t j = group.begin; j < group.end; j += width) {
            T* panel = panels.data() + (j - first) * block.depth;
            if (topTilesPack) {
                const std::int64_t endOfNext = std::min(2 * width, block.columns - j) - 1;
                matmulTileAndPack(block.part({0, gemmTileRows}, {j, j + width}),
                                  {panel, endOfNext});
            } else {
                packPanel(block.b.from(0, j), block.depth, std::min(width, group.end - j), panel);
            }
        }
        sweepTiles(block, {topTilesPack ? gemmTileRows : 0, block.rows}, group,
                   {panels.data(), width, 1}, width, width * block.depth);
    }
}

template <class T>
void matmulPacked(const Product<T>& product) {
    // `a` is never packed. Where each step in depth takes a tile to another cache line, shallow
    // blocks keep those lines few, and let several panels share them.
    const std::int64_t deepest = product.a.columnStride == 1 ? deepestPanel<T> : 128;
    const std::int64_t depth = evenBlock(product.depth, std::min(deepest, deepestPanel<T>));
    // Every panel passes over the same block of `a`, which must stay in the level-2 cache.
    constexpr std::int64_t blockElements = elementsIn<T>(256 << 10);
    const std::int64_t rows = evenBlock(product.rows, blockElements / depth);
    for (std::int64_t i = 0; i < product.rows; i += rows) {
        const Product<T> band = product.withRows({i, std::min(i + rows, product.rows)});
        for (std::int64_t k = 0; k < product.depth; k += depth) {
            matmulPackedBlock(band.withDepth({k, std::min(k + depth, product.depth)}), 0);
        }
    }
}

template <class T>
void matmulInPlace(const Product<T>& product) {
    // Each row of `b` in a block is a stream, and prefetchers follow only a few long ones. That
    // matters once `b` is too large for the level-2 cache.
    constexpr std::int64_t fewStreams = 16;
    constexpr std::int64_t blockElements = elementsIn<T>(32 << 10);
    const std::int64_t rowLength = std::max<std::int64_t>(std::abs(product.b.rowStride), 1);
    const std::int64_t depth =
        product.depth * rowLength <= elementsIn<T>(256 << 10)
            ? std::min(product.depth, deepestPanel<T>)
            : std::clamp(blockElements / rowLength, fewStreams, deepestPanel<T>);
    const std::int64_t width = widestTile(std::min(product.rows, gemmTileRows)) * lanesOf<T>;
    // A panel that ends inside a vector cannot be read in place.
    const bool ragged = product.columns % lanesOf<T> != 0;
    const std::int64_t whole = product.columns - (ragged ? product.columns % panelWidth<T> : 0);
    for (std::int64_t k = 0; k < product.depth; k += depth) {
        const Product<T> block = product.withDepth({k, std::min(k + depth, product.depth)});
        sweepTiles(block, {0, block.rows}, {0, whole}, block.b, width, width);
        if (ragged) {
            matmulPackedBlock(block, whole);
        }
    }
}

template <class T>
void matmul(GemmMethod method, const Product<T>& product) {
    if (method == GemmMethod::InPlace) {
        matmulInPlace(product);
    } else if (method == GemmMethod::Dots) {
        matmulByDots(product);
    } else {
        matmulPacked(product);
    }
}

std::int64_t vectorBytesOfTarget() {
    return 4 * lanesOf<float>;
}

void gemmFloat32(GemmMethod method, const Product<float>& product) {
    matmul(method, product);
}

void gemmFloat64(GemmMethod method, const Product<double>& product) {
    matmul(method, product);
}

}  // namespace
}  // namespace nd::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nd::detail::cpu {

HWY_EXPORT(gemmFloat32);
HWY_EXPORT(gemmFloat64);
HWY_EXPORT(vectorBytesOfTarget);

std::int64_t gemmVectorBytes() {
    return HWY_DYNAMIC_DISPATCH(vectorBytesOfTarget)();
}

void gemm(GemmMethod method, const Product<float>& product) {
    HWY_DYNAMIC_DISPATCH(gemmFloat32)(method, product);
}

void gemm(GemmMethod method, const Product<double>& product) {
    HWY_DYNAMIC_DISPATCH(gemmFloat64)(method, product);
}

}  // namespace nd::detail::cpu
#endif
