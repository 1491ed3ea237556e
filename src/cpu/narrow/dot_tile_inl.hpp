// The register tile of the products in which one instruction multiplies and adds several
// neighbours along the depth. Those neighbours share a word of 32 bits.
#if defined(ND_CPU_DOT_TILE_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef ND_CPU_DOT_TILE_INL_HPP
#undef ND_CPU_DOT_TILE_INL_HPP
#else
#define ND_CPU_DOT_TILE_INL_HPP
#endif

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

#include <hwy/highway.h>

#include "cpu/matmul/gemm_tile_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace nd::detail::cpu::HWY_NAMESPACE {

/// Some rows of words, and a panel with a word for each of its columns in each step.
struct DotTile {
    Matrix<std::int32_t> a;
    const std::byte* b;
    std::int64_t steps;
    std::int64_t ahead;  ///< how many bytes after the panel's current ones to prefetch
};

/// Writes (rows, `panelWidth`) sums. A `Dot` has the type `Sum`, the `columnBytes` of a step, a
/// `load` of one vector of columns, and `add(sums, a, b)`.
template <class Dot, std::int64_t Rows>
HWY_NOINLINE void sumDots(const DotTile& tile, typename Dot::Sum* out) {
    using Sum = typename Dot::Sum;
    constexpr std::int64_t lanes = lanesOf<Sum>;
    constexpr std::int64_t stepBytes = panelWidth<Sum> * Dot::columnBytes;
    const hn::ScalableTag<Sum> d;
    std::array<Vector<Sum>, Rows * tileVectors> sums;
    HWY_UNROLL(24)
    for (Vector<Sum>& sum : sums) {
        sum = hn::Zero(d);
    }
    Matrix<std::int32_t> a = tile.a;
    const std::int64_t ahead = tile.ahead;
    const std::byte* const end = tile.b + tile.steps * stepBytes;
    for (const std::byte* b = tile.b; b != end; b += stepBytes, a.data += a.columnStride) {
        std::array<Vector<std::int32_t>, tileVectors> right;
        HWY_UNROLL(4)
        for (std::int64_t v = 0; v < tileVectors; ++v) {
            right[v] = Dot::load(b + v * lanes * Dot::columnBytes);
        }
        HWY_UNROLL(4)
        for (std::int64_t line = 0; line < stepBytes; line += 64) {
            __builtin_prefetch(b + ahead + line, 0, 2);
        }
        HWY_UNROLL(8)
        for (std::int64_t r = 0; r < Rows; ++r) {
            const auto left = hn::Set(hn::ScalableTag<std::int32_t>{}, a.data[r * a.rowStride]);
            HWY_UNROLL(4)
            for (std::int64_t v = 0; v < tileVectors; ++v) {
                sums[r * tileVectors + v] = Dot::add(sums[r * tileVectors + v], left, right[v]);
            }
        }
    }
    HWY_UNROLL(24)
    for (std::int64_t i = 0; i < Rows * tileVectors; ++i) {
        hn::Store(sums[i], d, out + i * lanes);
    }
}

/// Multiplies all rows by one panel, and calls `finish(rows, sums)` for each tile.
template <class Dot, class Finish>
HWY_INLINE void sweepDots(DotTile panel, std::int64_t rows, const Finish& finish) {
    using Sum = typename Dot::Sum;
    static constexpr auto kernels =
        []<std::int64_t... I>(std::integer_sequence<std::int64_t, I...>) {
            return std::array{&sumDots<Dot, I + 1>...};
        }(std::make_integer_sequence<std::int64_t, gemmTileRows>{});
    alignas(64) std::array<Sum, gemmTileRows * panelWidth<Sum>> sums;
    for (std::int64_t i = 0, height = 0; i < rows; i += height) {
        height = tileHeight(rows - i);
        kernels[static_cast<std::size_t>(height - 1)](
            {panel.a.from(i, 0), panel.b, panel.steps, panel.ahead}, sums.data());
        finish(Interval{i, i + height}, sums.data());
    }
}

}  // namespace nd::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
