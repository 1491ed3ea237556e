#include "cpu/matmul/gemm_panels.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "cpu/arithmetic.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/matmul/gemm_panels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/matmul/gemm_pack_inl.hpp"
#include "cpu/matmul/panel_tile_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace nd::detail::cpu::HWY_NAMESPACE {
namespace {

constexpr std::int64_t lanes = lanesOf<float>;
constexpr std::int64_t width = panelWidth<float>;
constexpr std::int64_t panelRowBytes = width * std::int64_t{sizeof(float)};

/// A tile of one vector needs 8 rows to keep the FMA units busy.
constexpr std::int64_t tallestTile(std::int64_t vectors) {
    return vectors == 1 ? 8 : gemmTileRows;
}

using StripKernel = void (*)(Strip& strip, std::int64_t tiles);

StripKernel stripKernel(std::int64_t rows, std::int64_t vectors) {
    static constexpr auto kernels =
        []<std::int64_t... I>(std::integer_sequence<std::int64_t, I...>) {
            return std::array<StripKernel, sizeof...(I)>{
                &PanelTile<std::min(I / tileVectors + 1, tallestTile(I % tileVectors + 1)),
                           I % tileVectors + 1>::run...};
        }(std::make_integer_sequence<std::int64_t, tallestTile(1) * tileVectors>{});
    return kernels[(rows - 1) * tileVectors + vectors - 1];
}

/// Covers rows with the fewest tiles, whose heights differ by at most 1: low tiles are slow.
class Tiling {
public:
    Tiling(std::int64_t rows, std::int64_t columns) {
        const std::int64_t vectors = partsOf(columns, lanes);
        tiles_ = vectors == 1 ? partsOf(rows, tallestTile(1)) : partsOf(rows, gemmTileRows);
        const std::int64_t height = tiles_ == 1 ? rows : partsOf(rows, tiles_);
        lower_ = height * tiles_ - rows;
        tall_ = stripKernel(height, vectors);
        low_ = lower_ > 0 ? stripKernel(height - 1, vectors) : nullptr;
    }

    std::int64_t passesFor(std::int64_t depth) const { return tiles_ * (depth / termsPerPass); }

    void run(Strip& strip) const {
        tall_(strip, tiles_ - lower_);
        if (lower_ > 0) {
            low_(strip, lower_);
        }
    }

private:
    std::int64_t tiles_;
    std::int64_t lower_;
    StripKernel tall_;
    StripKernel low_;
};

/// The part of a product that starts at a row, a column and a term.
HWY_INLINE Strip stripOf(const Product<float>& product, const Epilogue& epilogue, std::int64_t row,
                         Interval columns, Interval terms) {
    const std::int64_t place = row * product.outStride + columns.begin;
    const float* const addend =
        terms.begin > 0 || product.accumulate ? product.out : epilogue.residual;
    return {.a = product.a.data + row * product.a.rowStride + terms.begin,
            .aStride = product.a.rowStride,
            .panel = product.b.data + columns.begin * product.depth + terms.begin * width,
            .panelGap = width * product.depth,
            .depth = terms.size(),
            .columns = columns.size(),
            .out = product.out + place,
            .outStride = product.outStride,
            .bias = terms.begin == 0 && product.bias != nullptr ? product.bias + columns.begin
                                                                : nullptr,
            .addend = addend != nullptr ? addend + place : nullptr,
            .clamp = terms.end == product.depth && epilogue.clamp ? &*epilogue.clamp : nullptr};
}

/// One or two rows have too few sums in a panel to keep the FMA units busy, so their tiles span
/// several. Returns the number of columns that such tiles covered.
template <std::int64_t Rows>
std::int64_t matmulAcrossPanels(const Product<float>& product, const Epilogue& epilogue,
                                std::int64_t step) {
    constexpr std::int64_t span = widestTile(Rows) * lanes;
    std::int64_t j = 0;
    for (; span > width && j + span <= product.columns; j += span) {
        for (std::int64_t k = 0; k < product.depth; k += step) {
            Strip strip = stripOf(product, epilogue, 0, {j, j + span},
                                  {k, std::min(k + step, product.depth)});
            PanelTile<Rows, widestTile(Rows)>::run(strip, 1);
        }
    }
    return j;
}

/// The same for one row and at most one vector of columns, whose sums are split by depth.
HWY_NOINLINE void matmulRowByVector(const Strip& strip) {
    const hn::ScalableTag<float> d;
    const auto addTo = [&](Vector<float>& sum, std::int64_t k) HWY_ATTR {
        sum = hn::MulAdd(hn::Set(d, strip.a[k]), hn::LoadU(d, strip.panel + k * width), sum);
    };
    std::array sums{hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d)};
    std::int64_t k = 0;
    for (; k + 4 <= strip.depth; k += 4) {
        HWY_UNROLL(4)
        for (std::size_t i = 0; i < sums.size(); ++i) {
            addTo(sums[i], k + static_cast<std::int64_t>(i));
        }
    }
    for (; k < strip.depth; ++k) {
        addTo(sums[0], k);
    }
    alignas(64) std::array<float, lanes> total;
    hn::Store(hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3])), d, total.data());
    finishRagged(strip, 1, total.data());
}

/// Multiplies some rows and terms by each panel from column `first` on, `step` terms at a time.
/// Weights seldom fit in cache, so meanwhile the tiles fetch the part that comes next.
void matmulBlock(const Product<float>& product, const Epilogue& epilogue, Interval rows,
                 std::int64_t first, Interval terms, std::int64_t step) {
    Tiling tiling{rows.size(), width};
    const Lookahead pace{terms.size() * panelRowBytes, tiling.passesFor(terms.size())};
    const auto panelAt = [&](std::int64_t k, std::int64_t j) {
        return product.b.data + j * product.depth + k * width;
    };
    for (std::int64_t j = first; j < product.columns; j += width) {
        const Interval columns{j, std::min(j + width, product.columns)};
        if (columns.size() <= width - lanes) {
            tiling = {rows.size(), columns.size()};
        }
        // What follows the last panel is most often the next product's first.
        Lookahead next = pace.from(columns.end < product.columns ? panelAt(terms.begin, j + width)
                                   : terms.end < product.depth   ? panelAt(terms.end, first)
                                                                 : panelAt(terms.end, j));
        for (std::int64_t k = terms.begin; k < terms.end; k += step) {
            Strip strip =
                stripOf(product, epilogue, rows.begin, columns, {k, std::min(k + step, terms.end)});
            strip.next = next;
            tiling.run(strip);
            next = strip.next;
        }
    }
}

void matmulOnPanels(const Product<float>& product, const Epilogue& epilogue) {
    if (product.rows == 1 && product.columns <= lanes) {
        matmulRowByVector(stripOf(product, epilogue, 0, {0, product.columns}, {0, product.depth}));
        return;
    }
    // Each `step` terms have sums of their own, which limits their rounding errors.
    constexpr std::int64_t longestSum = 384;
    const std::int64_t step =
        product.depth <= longestSum
            ? product.depth
            : partsOf(product.depth, partsOf(product.depth, longestSum) * termsPerPass) *
                  termsPerPass;
    const std::int64_t first = product.rows == 1   ? matmulAcrossPanels<1>(product, epilogue, step)
                               : product.rows == 2 ? matmulAcrossPanels<2>(product, epilogue, step)
                                                   : 0;
    if (first == product.columns) {
        return;
    }
    // Every panel passes over a block of `a`, which should stay in the level-2 cache. A deep block
    // reads the weights in long runs, and passes over the output seldom.
    constexpr std::int64_t blockElements = elementsIn<float>(224 << 10);
    if (product.rows * product.depth <= blockElements) {
        matmulBlock(product, epilogue, {0, product.rows}, first, {0, product.depth}, step);
        return;
    }
    const std::int64_t depth = std::min(
        product.depth, step * std::max<std::int64_t>(blockElements / product.rows / step, 2));
    const std::int64_t bands = partsOf(product.rows * depth, blockElements);
    for (std::int64_t band = 0; band < bands; ++band) {
        const Interval rows = partOf(product.rows, gemmTileRows, band, bands);
        for (std::int64_t k = 0; k < product.depth; k += depth) {
            matmulBlock(product, epilogue, rows, first, {k, std::min(k + depth, product.depth)},
                        step);
        }
    }
}

void matmulOnPanel(const Product<float>& product, const void* next, std::int64_t bytes) {
    const Tiling tiling{product.rows, product.columns};
    Strip strip = stripOf(product, {}, 0, {0, product.columns}, {0, product.depth});
    strip.next = Lookahead{bytes, tiling.passesFor(product.depth)}.from(next);
    tiling.run(strip);
}

void packAllPanels(const Matrix<float>& b, std::int64_t depth, std::int64_t columns,
                   float* panels) {
    for (std::int64_t j = 0; j < columns; j += width) {
        packPanel(b.from(0, j), depth, std::min(width, columns - j), panels + j * depth);
    }
}

std::int64_t panelWidthOfTarget() {
    return width;
}

}  // namespace
}  // namespace nd::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nd::detail::cpu {

HWY_EXPORT(matmulOnPanel);
HWY_EXPORT(matmulOnPanels);
HWY_EXPORT(packAllPanels);
HWY_EXPORT(panelWidthOfTarget);

std::int64_t gemmPanelWidth() {
    return HWY_DYNAMIC_DISPATCH(panelWidthOfTarget)();
}

void packPanels(const Matrix<float>& b, std::int64_t depth, std::int64_t columns, float* panels) {
    HWY_DYNAMIC_DISPATCH(packAllPanels)(b, depth, columns, panels);
}

void gemmOnPanels(const Product<float>& product, const Epilogue& epilogue) {
    HWY_DYNAMIC_DISPATCH(matmulOnPanels)(product, epilogue);
}

void gemmOnPanel(const Product<float>& strip, const void* next, std::int64_t bytes) {
    HWY_DYNAMIC_DISPATCH(matmulOnPanel)(strip, next, bytes);
}

}  // namespace nd::detail::cpu
#endif
