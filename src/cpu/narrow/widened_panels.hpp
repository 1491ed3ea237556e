#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/network_calls.hpp"
#include "cpu/matmul/gemm.hpp"
#include "cpu/matmul/gemm_panels.hpp"

// Products of float32 inputs with weights of 16 or 4 bits, which are widened on the way.

namespace nd::detail::cpu {

/// A panel is a series of blocks, each of which has a head and then *units* of 8 rows.
///
///   bfloat16  One block with no head. A word has two rows of one column
///   float16   The same, but each row is by itself
///   int4      The head has each column's scale, and then its zero in 16 bits. A word has all 8
///   rows
///             of one column, the first in the lowest bits
struct WidenedPanel {
    static constexpr std::int64_t unit = 8;

    WidenedPanel(WeightPacking packing, std::int64_t depth)
        : blockDepth(packing.format == WeightFormat::Int4 ? packing.blockDepth
                                                          : partsOf(depth, unit) * unit),
          blocks(partsOf(depth, blockDepth)),
          headBytes(packing.format == WeightFormat::Int4 ? 6 * width : 0),
          unitBytes((packing.format == WeightFormat::Int4 ? 4 : 16) * width) {}

    std::int64_t blockBytes() const { return headBytes + blockDepth / unit * unitBytes; }
    std::int64_t bytes() const { return partsOf(blocks * blockBytes(), 64) * 64; }

    std::int64_t width = gemmPanelWidth();
    std::int64_t blockDepth;
    std::int64_t blocks;
    std::int64_t headBytes;
    std::int64_t unitBytes;
};

/// Up to this many rows, the weights go from memory to the sums through registers alone.
inline constexpr std::int64_t mostStreamedRows = 4;

/// The rows of `a` are compact.
void gemmOnWidened(const Product<float>& product, WeightPacking packing, const std::byte* panels);

}  // namespace nd::detail::cpu
