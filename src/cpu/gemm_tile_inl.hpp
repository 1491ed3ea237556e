// The register tile of the matrix product.
#if defined(ND_CPU_GEMM_TILE_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef ND_CPU_GEMM_TILE_INL_HPP
#undef ND_CPU_GEMM_TILE_INL_HPP
#else
#define ND_CPU_GEMM_TILE_INL_HPP
#endif

#include <array>
#include <cstdint>
#include <utility>

#include <hwy/highway.h>

#include "cpu/arithmetic.hpp"
#include "cpu/gemm.hpp"
#include "cpu/simd_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace nd::detail::cpu::HWY_NAMESPACE {

template <class T>
inline constexpr auto lanesOf = static_cast<std::int64_t>(hn::MaxLanes(hn::ScalableTag<T>{}));

/// The width of a full tile in vectors. Its sums, one row of `b` and one element of `a` take 15 of
/// 16 registers, or 29 of 32.
inline constexpr std::int64_t tileVectors = HWY_ARCH_ARM_A64 || HWY_MAX_BYTES == 64 ? 4 : 2;

/// The most vectors in a tile of `rows`. Eight sums at least keep two FMA units of latency 4 busy.
constexpr std::int64_t widestTile(std::int64_t rows) {
    return std::max(tileVectors, 8 / rows);
}

/// Adds the bias and the old output to a vector of sums and stores it, up to the tile's edge.
template <class D, class T>
HWY_NOINLINE void finishEdge(D d, hn::Vec<D> sums, const Product<T>& tile, std::int64_t row,
                             std::int64_t column) {
    const std::int64_t count = tile.columns - column;
    T* out = tile.out + row * tile.outStride + column;
    if (tile.bias != nullptr) {
        sums = hn::Add(sums, loadFirst(d, tile.bias + column, count));
    }
    if (tile.accumulate) {
        sums = hn::Add(sums, loadFirst(d, out, count));
    }
    storeFirst(sums, d, out, count);
}

/// Computes a product that fits in registers. Each row of `b` must have `Vectors` whole vectors of
/// adjacent elements, even if the output ends inside the last.
template <std::int64_t Rows, std::int64_t Vectors, class T>
void multiplyTile(const Product<T>& tile) {
    const hn::ScalableTag<T> d;
    using Row = std::array<hn::Vec<decltype(d)>, Vectors>;
    constexpr std::int64_t lanes = lanesOf<T>;

    std::array<Row, Rows> sums;
    HWY_UNROLL(8)
    for (Row& row : sums) {
        HWY_UNROLL(8)
        for (auto& sum : row) {
            sum = hn::Zero(d);
        }
    }
    const Matrix<T> a = tile.a;
    const Matrix<T> b = tile.b;
    for (std::int64_t k = 0; k < tile.depth; ++k) {
        Row right;
        HWY_UNROLL(8)
        for (std::int64_t v = 0; v < Vectors; ++v) {
            right[v] = hn::LoadU(d, b.at(k, 0) + v * lanes);
        }
        HWY_UNROLL(8)
        for (std::int64_t r = 0; r < Rows; ++r) {
            const auto left = hn::Set(d, *a.at(r, k));
            HWY_UNROLL(8)
            for (std::int64_t v = 0; v < Vectors; ++v) {
                sums[r][v] = hn::MulAdd(left, right[v], sums[r][v]);
            }
        }
    }

    T* const out = tile.out;
    const std::int64_t outStride = tile.outStride;
    const T* const bias = tile.bias;
    const bool accumulate = tile.accumulate;
    const bool ragged = tile.columns < Vectors * lanes;
    HWY_UNROLL(8)
    for (std::int64_t v = 0; v < Vectors; ++v) {
        HWY_UNROLL(8)
        for (std::int64_t r = 0; r < Rows; ++r) {
            auto sum = sums[r][v];
            if (v == Vectors - 1 && ragged) {
                finishEdge(d, sum, tile, r, v * lanes);
                continue;
            }
            T* to = out + r * outStride + v * lanes;
            sum = bias != nullptr ? hn::Add(sum, hn::LoadU(d, bias + v * lanes)) : sum;
            hn::StoreU(accumulate ? hn::Add(sum, hn::LoadU(d, to)) : sum, d, to);
        }
    }
}

template <class T>
using TileKernel = void (*)(const Product<T>&);

/// The kernel for a tile of up to `gemmTileRows` rows and `widestTile(rows)` vectors.
template <class T>
TileKernel<T> tileKernel(std::int64_t rows, std::int64_t columns) {
    constexpr std::int64_t widths = widestTile(1);
    static constexpr auto kernels =
        []<std::int64_t... I>(std::integer_sequence<std::int64_t, I...>) {
            return std::array<TileKernel<T>, sizeof...(I)>{
                &multiplyTile<I / widths + 1, std::min(I % widths + 1, widestTile(I / widths + 1)),
                              T>...};
        }(std::make_integer_sequence<std::int64_t, gemmTileRows * widths>{});
    return kernels[(rows - 1) * widths + (columns - 1) / lanesOf<T>];
}

}  // namespace nd::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
