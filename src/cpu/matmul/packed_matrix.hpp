#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/network_calls.hpp"
#include "cpu/matmul/gemm.hpp"
#include "cpu/matmul/gemm_panels.hpp"

namespace nd::detail::cpu {

/// The layout of weights that are packed once, in any format, and the product with them. They lie
/// in panels of `gemmPanelWidth()` columns, each of which has all that it needs.
class PackedMatrix {
public:
    PackedMatrix(WeightPacking packing, std::int64_t depth, std::int64_t columns)
        : packing_(packing), depth_(depth), columns_(columns) {}

    /// It is a multiple of 64, unless the format is float32.
    std::int64_t bytes() const;

    /// Writes the panel that starts at this column. `panel.values` are (depth, `gemmPanelWidth()`),
    /// with zeros past the last column, and any scales and zeros start at the panel's first column.
    void pack(std::int64_t column, const PlainWeights& panel, std::byte* matrix) const;

    /// What a thread needs for up to so many rows. It is a multiple of 64.
    std::int64_t workBytes(std::int64_t rows) const {
        return packing_.format == WeightFormat::Float32 ? 0 : narrowWorkBytes(rows);
    }

    /// Computes the product with the columns from `first` on, where a panel starts, in place of its
    /// `b`. The rows of `a` are compact, and it does not accumulate. Only float32 takes an
    /// epilogue.
    void multiply(Product<float> product, const std::byte* matrix, std::int64_t first,
                  std::byte* work, const InputGrid& grid = {},
                  const Epilogue& epilogue = {}) const {
        if (packing_.format == WeightFormat::Float32) [[likely]] {
            product.b = {reinterpret_cast<const float*>(matrix) + first * depth_};
            gemmOnPanels(product, epilogue);
        } else {
            multiplyNarrow(product, matrix + first / gemmPanelWidth() * panelBytes(), work, grid);
        }
    }

private:
    std::int64_t panelBytes() const;
    std::int64_t rowBytes() const;
    std::int64_t bandRows() const;
    std::int64_t narrowWorkBytes(std::int64_t rows) const;
    void multiplyNarrow(const Product<float>& product, const std::byte* panels, std::byte* work,
                        const InputGrid& grid) const;

    WeightPacking packing_;
    std::int64_t depth_;
    std::int64_t columns_;
};

}  // namespace nd::detail::cpu
