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

/// One or two rows have too few sums in a panel to keep the FMA units busy, so their tiles span
/// several. Returns the number of columns that such tiles covered.
template <std::int64_t Rows>
HWY_NOINLINE std::int64_t matmulAcrossPanels(const Product<float>& product) {
    constexpr std::int64_t width = widestTile(Rows) * lanesOf<float>;
    std::int64_t j = 0;
    for (; j + width <= product.columns; j += width) {
        Product<float> tile = product.withColumns({j, j + width});
        tile.b = {product.b.data + j * product.depth, panelWidth<float>, 1};
        computeTile<Rows, widestTile(Rows), Errand::None>(tile, {},
                                                          panelWidth<float> * product.depth);
    }
    return j;
}

/// The same for one row and at most one vector of columns, whose sums are split by depth.
HWY_NOINLINE void matmulRowByVector(const Product<float>& tile) {
    const hn::ScalableTag<float> d;
    const auto addTo = [&](Vector<float>& sum, std::int64_t k) HWY_ATTR {
        sum = hn::MulAdd(hn::Set(d, *tile.a.at(0, k)),
                         hn::LoadU(d, tile.b.data + k * panelWidth<float>), sum);
    };
    std::array sums{hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d)};
    std::int64_t k = 0;
    for (; k + 4 <= tile.depth; k += 4) {
        HWY_UNROLL(4)
        for (std::size_t i = 0; i < sums.size(); ++i) {
            addTo(sums[i], k + static_cast<std::int64_t>(i));
        }
    }
    for (; k < tile.depth; ++k) {
        addTo(sums[0], k);
    }
    auto sum = hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3]));
    sum = tile.bias != nullptr ? hn::Add(sum, loadUpTo(d, tile.bias, tile.columns)) : sum;
    sum = tile.accumulate ? hn::Add(sum, loadUpTo(d, tile.out, tile.columns)) : sum;
    storeUpTo(sum, d, tile.out, tile.columns);
}

/// Multiplies all rows by one panel. Weights seldom fit in cache, so meanwhile the tiles fetch the
/// `next` panel, which has the bytes of `span` floats for each step in depth.
template <std::int64_t Vectors>
HWY_NOINLINE void matmulByPanel(const Product<float>& strip, const float* next, std::int64_t span) {
    constexpr std::int64_t height = Vectors == 1 ? 8 : gemmTileRows;
    const std::int64_t rest = strip.rows % height;
    const std::int64_t tiles =
        strip.rows / height - (rest > 0 && rest < 3 && strip.rows > height ? 1 : 0);
    const std::int64_t step = partsOf(span, std::max<std::int64_t>(tiles, 1));
    for (std::int64_t i = 0; i < tiles; ++i) {
        float* const share =
            const_cast<float*>(next) + std::min(i * step, span - step) * strip.depth;
        const Product<float> tile = strip.withRows({i * height, (i + 1) * height});
        if (Vectors == 4 && step > elementsIn<float>(64)) {
            computeTile<height, Vectors, Errand::PrefetchTwo>(tile, {share, step});
        } else {
            computeTile<height, Vectors, Errand::Prefetch>(tile, {share, step});
        }
    }
    sweepTiles(strip, {tiles * height, strip.rows}, {0, strip.columns}, strip.b, panelWidth<float>,
               0);
}

void matmulOnPanel(const Product<float>& strip, const float* next, std::int64_t span) {
    constexpr std::array kernels{matmulByPanel<1>, matmulByPanel<2>,
                                 matmulByPanel<std::min<std::int64_t>(3, tileVectors)>,
                                 matmulByPanel<tileVectors>};
    kernels[static_cast<std::size_t>((strip.columns - 1) / lanesOf<float>)](strip, next, span);
}

void matmulOnPanels(const Product<float>& product) {
    constexpr std::int64_t width = panelWidth<float>;
    if (product.rows == 1 && product.columns <= lanesOf<float>) {
        matmulRowByVector(product);
        return;
    }
    std::int64_t first = 0;
    if (product.rows <= 2) {
        first = product.rows == 1 ? matmulAcrossPanels<1>(product) : matmulAcrossPanels<2>(product);
    }
    constexpr std::int64_t deepest = 256;  // speed varies by under 5% from 96 to 768
    const std::int64_t depth = evenBlock(product.depth, deepest);
    const auto panelAt = [&](std::int64_t k, std::int64_t j) {
        return product.b.data + j * product.depth + k * width;
    };
    for (std::int64_t k = 0; k < product.depth; k += depth) {
        const Product<float> block = product.withDepth({k, std::min(k + depth, product.depth)});
        for (std::int64_t j = first; j < product.columns; j += width) {
            Product<float> strip = block.withColumns({j, std::min(j + width, product.columns)});
            strip.b = {panelAt(k, j), width, 1};
            // What follows the last panel is most often the next product's first.
            const bool endsBlock = j + width >= product.columns;
            const float* const next = !endsBlock                  ? panelAt(k, j + width)
                                      : k + depth < product.depth ? panelAt(k + depth, first)
                                                                  : panelAt(product.depth, j);
            matmulOnPanel(strip, next, width);
        }
    }
}

void packAllPanels(const Matrix<float>& b, std::int64_t depth, std::int64_t columns,
                   float* panels) {
    for (std::int64_t j = 0; j < columns; j += panelWidth<float>) {
        packPanel(b.from(0, j), depth, std::min(panelWidth<float>, columns - j),
                  panels + j * depth);
    }
}

std::int64_t panelWidthOfTarget() {
    return panelWidth<float>;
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
HWY_EXPORT(matmulOnPanel);
HWY_EXPORT(matmulOnPanels);
HWY_EXPORT(packAllPanels);
HWY_EXPORT(panelWidthOfTarget);
HWY_EXPORT(vectorBytesOfTarget);

std::int64_t gemmVectorBytes() {
    return HWY_DYNAMIC_DISPATCH(vectorBytesOfTarget)();
}

std::int64_t gemmPanelWidth() {
    return HWY_DYNAMIC_DISPATCH(panelWidthOfTarget)();
}

void packPanels(const Matrix<float>& b, std::int64_t depth, std::int64_t columns, float* panels) {
    HWY_DYNAMIC_DISPATCH(packAllPanels)(b, depth, columns, panels);
}

void gemmOnPanels(const Product<float>& product) {
    HWY_DYNAMIC_DISPATCH(matmulOnPanels)(product);
}

void gemmOnPanel(const Product<float>& strip, const void* next, std::int64_t bytes) {
    HWY_DYNAMIC_DISPATCH(matmulOnPanel)(strip, static_cast<const float*>(next),
                                        partsOf(bytes, 4 * strip.depth));
}

void gemm(GemmMethod method, const Product<float>& product) {
    HWY_DYNAMIC_DISPATCH(gemmFloat32)(method, product);
}

void gemm(GemmMethod method, const Product<double>& product) {
    HWY_DYNAMIC_DISPATCH(gemmFloat64)(method, product);
}

}  // namespace nd::detail::cpu
#endif
