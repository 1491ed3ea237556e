#include "cpu/matmul/packed_matrix.hpp"

#include <algorithm>
#include <cstring>
#include <vector>

#include "cpu/block.hpp"
#include "cpu/narrow/byte_panels.hpp"
#include "cpu/narrow/pair_panels.hpp"
#include "cpu/narrow/widened_panels.hpp"

namespace nd::detail::cpu {
namespace {

/// The grid of each column of a panel.
std::vector<ByteGrid> gridsOf(const PlainWeights& panel, BlockSize size, std::int64_t width) {
    const auto count = static_cast<std::size_t>(size.columns);
    std::vector<ByteGrid> grids(count);
    std::vector<float> least(count);
    std::vector<float> greatest(count);
    for (std::int64_t k = 0; panel.scales == nullptr && k < size.rows; ++k) {
        const float* const row = panel.values + k * width;
        for (std::size_t j = 0; j < count; ++j) {
            least[j] = std::min(least[j], row[j]);
            greatest[j] = std::max(greatest[j], row[j]);
        }
    }
    for (std::size_t j = 0; j < count; ++j) {
        grids[j] = panel.scales == nullptr
                       ? ByteGrid::over(least[j], greatest[j])
                       : ByteGrid{panel.scales[j], static_cast<std::int32_t>(panel.zeros[j])};
    }
    return grids;
}

void packBytes(const PlainWeights& panel, BlockSize size, std::byte* to) {
    const BytePanel layout{size.rows};
    auto* const head = reinterpret_cast<std::int32_t*>(to);
    auto* levels = reinterpret_cast<std::uint8_t*>(to + layout.headBytes());
    std::int64_t j = 0;
    for (const ByteGrid& grid : gridsOf(panel, size, layout.width)) {
        const bool hasLevels = panel.scales != nullptr;
        const float factor = hasLevels ? 1 : 1 / grid.scale;
        const float offset = (hasLevels ? 0 : static_cast<float>(grid.zero)) + 0.5f;
        std::int32_t total = 0;
        for (std::int64_t k = 0; k < size.rows; ++k) {
            const float value = panel.values[k * layout.width + j];
            const int level = std::clamp(static_cast<int>(value * factor + offset), 0, 255);
            const std::int64_t place = k & (layout.joined - 1);
            levels[(k - place) * layout.width + place] = static_cast<std::uint8_t>(level);
            total += level - grid.zero;
        }
        reinterpret_cast<float*>(to)[j] = grid.scale;
        head[layout.width + j] = grid.zero;
        head[2 * layout.width + j] = total;
        levels += layout.joined;
        ++j;
    }
}

void packNibbles(const PlainWeights& panel, BlockSize size, const WidenedPanel& layout,
                 std::byte* to) {
    for (std::int64_t block = 0; block < layout.blocks; ++block, to += layout.blockBytes()) {
        auto* const scales = reinterpret_cast<float*>(to);
        auto* const zeros = reinterpret_cast<std::uint16_t*>(scales + layout.width);
        for (std::int64_t j = 0; j < size.columns; ++j) {
            scales[j] = panel.scales[j * layout.blocks + block];
            zeros[j] = static_cast<std::uint16_t>(panel.zeros[j * layout.blocks + block]);
        }
        const float* const values = panel.values + block * layout.blockDepth * layout.width;
        for (std::int64_t k = 0; k < layout.blockDepth; ++k) {
            auto* const words = reinterpret_cast<std::uint32_t*>(
                to + layout.headBytes + k / WidenedPanel::unit * layout.unitBytes);
            for (std::int64_t j = 0; j < size.columns; ++j) {
                const auto level = static_cast<std::int32_t>(values[k * layout.width + j]);
                words[j] |= static_cast<std::uint32_t>(level) << (k % WidenedPanel::unit * 4);
            }
        }
    }
}

}  // namespace

std::int64_t PackedMatrix::panelBytes() const {
    switch (packing_.format) {
        case WeightFormat::Float32:
            return depth_ * gemmPanelWidth() * bytesOf(DType::Float32);
        case WeightFormat::Int8:
            return BytePanel{depth_}.bytes();
        default:
            return WidenedPanel{packing_, depth_}.bytes();
    }
}

std::int64_t PackedMatrix::bytes() const {
    return partsOf(columns_, gemmPanelWidth()) * panelBytes();
}

void PackedMatrix::pack(std::int64_t column, const PlainWeights& panel, std::byte* matrix) const {
    const std::int64_t width = gemmPanelWidth();
    const BlockSize size{depth_, std::min(width, columns_ - column)};
    std::byte* const to = matrix + column / width * panelBytes();
    if (packing_.format == WeightFormat::Float32) {
        std::memcpy(to, panel.values, static_cast<std::size_t>(panelBytes()));
        return;
    }
    std::fill_n(to, panelBytes(), std::byte{0});
    if (packing_.format == WeightFormat::BFloat16) {
        joinPairs({panel.values, 1, width}, width, depth_, reinterpret_cast<std::int32_t*>(to),
                  packing_.isExact ? Subnormals::Keep : Subnormals::MayFlush);
    } else if (packing_.format == WeightFormat::Float16) {
        std::transform(panel.values, panel.values + depth_ * width, reinterpret_cast<Float16*>(to),
                       [](float value) { return Float16{value}; });
    } else if (packing_.format == WeightFormat::Int8) {
        packBytes(panel, size, to);
    } else {
        packNibbles(panel, size, {packing_, depth_}, to);
    }
}

/// What a row of the input takes once it is narrowed, or 0 if it is used as it is.
std::int64_t PackedMatrix::rowBytes() const {
    if (packing_.format == WeightFormat::Int8) {
        return BytePanel{depth_}.rowBytes();
    }
    const bool isPaired =
        packing_.format == WeightFormat::BFloat16 && !packing_.isExact && multipliesPairs();
    return isPaired ? 4 * partsOf(depth_, 2) : 0;
}

/// Narrowed rows should stay in the level-2 cache, but each band of them reads all the weights.
std::int64_t PackedMatrix::bandRows() const {
    return std::max<std::int64_t>((192 << 10) / rowBytes() / gemmTileRows, 8) * gemmTileRows;
}

std::int64_t PackedMatrix::narrowWorkBytes(std::int64_t rows) const {
    return rowBytes() == 0 ? 0 : partsOf(std::min(rows, bandRows()) * rowBytes(), 64) * 64;
}

void PackedMatrix::multiplyNarrow(const Product<float>& product, const std::byte* panels,
                                  std::byte* work, const InputGrid& grid) const {
    const bool hasBytes = packing_.format == WeightFormat::Int8;
    if (!hasBytes && (rowBytes() == 0 || product.rows <= mostStreamedRows)) {
        gemmOnWidened(product, packing_, panels);
        return;
    }
    const std::int64_t bands = partsOf(product.rows, bandRows());
    for (std::int64_t i = 0; i < bands; ++i) {
        const Product<float> band = product.withRows(partOf(product.rows, gemmTileRows, i, bands));
        if (hasBytes) {
            gemmOnBytes(band, panels, grid, work);
        } else {
            gemmOnPairs(band,
                        joinPairs(band.a, band.rows, depth_, reinterpret_cast<std::int32_t*>(work)),
                        panels, panelBytes());
        }
    }
}

}  // namespace nd::detail::cpu
