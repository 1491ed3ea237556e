// The register tile of the matrix product.
#if defined(ND_CPU_GEMM_TILE_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef ND_CPU_GEMM_TILE_INL_HPP
#undef ND_CPU_GEMM_TILE_INL_HPP
#else
#define ND_CPU_GEMM_TILE_INL_HPP
#endif

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include "cpu/arithmetic.hpp"
#include "cpu/matmul/gemm.hpp"
#include "cpu/simd_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace nd::detail::cpu::HWY_NAMESPACE {

template <class T>
inline constexpr auto lanesOf = static_cast<std::int64_t>(hn::MaxLanes(hn::ScalableTag<T>{}));

/// The width of a full tile in vectors. Its sums, one row of `b` and one element of `a` take 15 of
/// 16 registers, or 29 of 32.
inline constexpr std::int64_t tileVectors = HWY_ARCH_ARM_A64 || HWY_MAX_BYTES == 64 ? 4 : 2;

/// A panel is the part of `b` for a column of full tiles, with rows this far apart.
template <class T>
inline constexpr std::int64_t panelWidth = tileVectors * lanesOf<T>;

/// The most vectors in a tile of `rows`. Eight sums at least keep two FMA units of latency 4 busy.
constexpr std::int64_t widestTile(std::int64_t rows) {
    return std::max(tileVectors, 8 / rows);
}

/// The height of the next tile. Two tiles of 4 rows are faster than one of 6 and one of 2, which
/// has too few sums to keep the FMA units busy.
constexpr std::int64_t tileHeight(std::int64_t rowsLeft) {
    if (rowsLeft <= gemmTileRows) {
        return rowsLeft;
    }
    return rowsLeft < gemmTileRows + 4 ? (rowsLeft + 1) / 2 : gemmTileRows;
}

template <class T>
using Vector = hn::Vec<hn::ScalableTag<T>>;

/// Adds the bias and the old output to the first `Vectors` sums of each row, and stores them. All
/// loads come before the stores, which would hold up loads from rows a multiple of 4 KB away.
template <std::int64_t Vectors, class T, class Sums>
HWY_INLINE void finishVectors(const Product<T>& tile, Sums& sums) {
    const hn::ScalableTag<T> d;
    constexpr std::int64_t count = std::int64_t{std::tuple_size_v<Sums>} * Vectors;
    if constexpr (count > 0) {
        T* const out = tile.out;
        const std::int64_t stride = tile.outStride;
        if (tile.bias != nullptr) {
            HWY_UNROLL(24)
            for (std::int64_t i = 0; i < count; ++i) {
                auto& sum = sums[i / Vectors][i % Vectors];
                sum = hn::Add(sum, hn::LoadU(d, tile.bias + i % Vectors * lanesOf<T>));
            }
        }
        if (tile.accumulate) {
            HWY_UNROLL(24)
            for (std::int64_t i = 0; i < count; ++i) {
                auto& sum = sums[i / Vectors][i % Vectors];
                sum = hn::Add(sum,
                              hn::LoadU(d, out + i / Vectors * stride + i % Vectors * lanesOf<T>));
            }
        }
        HWY_UNROLL(24)
        for (std::int64_t i = 0; i < count; ++i) {
            hn::StoreU(sums[i / Vectors][i % Vectors], d,
                       out + i / Vectors * stride + i % Vectors * lanesOf<T>);
        }
    }
}

/// As `finishVectors`, for the columns from `first` on, which are fewer than a vector. The sums
/// come through memory: given a vector argument, GCC leaves out the `vzeroupper` that SSE callers
/// need.
template <class T>
HWY_NOINLINE void finishEdge(const Product<T>& tile, std::int64_t first, const T* sums) {
    const hn::ScalableTag<T> d;
    const std::int64_t count = tile.columns - first;
    const auto bias = tile.bias != nullptr ? loadFirst(d, tile.bias + first, count) : hn::Zero(d);
    for (std::int64_t r = 0; r < tile.rows; ++r) {
        T* out = tile.out + r * tile.outStride + first;
        const auto sum = hn::Add(hn::Load(d, sums + r * lanesOf<T>), bias);
        storeFirst(tile.accumulate ? hn::Add(sum, loadFirst(d, out, count)) : sum, d, out, count);
    }
}

/// As `finishVectors`, for (rows, `panelWidth`) sums in memory, and up to so many columns.
HWY_INLINE void finishSums(const Product<float>& tile, const float* sums) {
    const hn::ScalableTag<float> d;
    for (std::int64_t c = 0; c < tile.columns; c += lanesOf<float>) {
        const std::int64_t count = tile.columns - c;
        const auto bias = tile.bias != nullptr ? loadUpTo(d, tile.bias + c, count) : hn::Zero(d);
        for (std::int64_t r = 0; r < tile.rows; ++r) {
            float* const out = tile.out + r * tile.outStride + c;
            const auto sum = hn::Add(hn::Load(d, sums + r * panelWidth<float> + c), bias);
            storeUpTo(tile.accumulate ? hn::Add(sum, loadUpTo(d, out, count)) : sum, d, out, count);
        }
    }
}

/// Where a tile leaves a copy of its part of `b`, for other tiles to use.
template <class T>
struct PanelCopy {
    T* panel = nullptr;
    std::int64_t ahead = 0;  ///< a column of `b` to prefetch, counted from the tile's first
};

/// Adds term `k` to each of a tile's sums.
template <bool Copies, std::size_t Rows, std::size_t Vectors, class T>
HWY_INLINE void addTerm(Matrix<T> a, Matrix<T> b, std::int64_t k, PanelCopy<T> copy,
                        std::array<std::array<Vector<T>, Vectors>, Rows>& sums) {
    const hn::ScalableTag<T> d;
    std::array<Vector<T>, Vectors> right;
    HWY_UNROLL(8)
    for (std::size_t v = 0; v < Vectors; ++v) {
        right[v] = hn::LoadU(d, b.at(k, 0) + v * lanesOf<T>);
        if constexpr (Copies) {
            hn::Store(right[v], d, copy.panel + k * panelWidth<T> + v * lanesOf<T>);
        }
    }
    if constexpr (Copies) {
        hwy::Prefetch(b.at(k, 0) + copy.ahead);
    }
    HWY_UNROLL(8)
    for (std::int64_t r = 0; r < std::int64_t{Rows}; ++r) {
        const auto left = hn::Set(d, *a.at(r, k));
        HWY_UNROLL(8)
        for (std::size_t v = 0; v < Vectors; ++v) {
            sums[r][v] = hn::MulAdd(left, right[v], sums[r][v]);
        }
    }
}

/// Computes a product that fits in registers. Each row of `b` must have `Vectors` whole vectors of
/// adjacent elements, even if the output ends inside the last.
template <std::int64_t Rows, std::int64_t Vectors, bool Copies, class T>
HWY_INLINE void computeTile(const Product<T>& tile, PanelCopy<T> copy) {
    const hn::ScalableTag<T> d;
    constexpr std::int64_t lanes = lanesOf<T>;
    std::array<std::array<Vector<T>, Vectors>, Rows> sums;
    HWY_UNROLL(24)
    for (std::int64_t i = 0; i < Rows * Vectors; ++i) {
        sums[i / Vectors][i % Vectors] = hn::Zero(d);
    }

    const Matrix<T> a = tile.a;
    const Matrix<T> b = tile.b;
    const std::int64_t depth = tile.depth;
    // Unrolling gains 3%, which is worth the code for the full tile alone.
    if constexpr (Rows == gemmTileRows && Vectors == tileVectors && lanes > 1) {
        HWY_UNROLL(4)
        for (std::int64_t k = 0; k < depth; ++k) {
            addTerm<Copies>(a, b, k, copy, sums);
        }
    } else {
        for (std::int64_t k = 0; k < depth; ++k) {
            addTerm<Copies>(a, b, k, copy, sums);
        }
    }

    if (lanes == 1 || tile.columns == Vectors * lanes) {
        finishVectors<Vectors>(tile, sums);
    } else {
        alignas(64) std::array<T, Rows * lanes> edge;
        HWY_UNROLL(8)
        for (std::int64_t r = 0; r < Rows; ++r) {
            hn::Store(sums[r].back(), d, edge.data() + r * lanes);
        }
        finishVectors<Vectors - 1>(tile, sums);
        finishEdge(tile, (Vectors - 1) * lanes, edge.data());
    }
}

template <std::int64_t Rows, std::int64_t Vectors, class T>
void matmulTile(const Product<T>& tile) {
    computeTile<Rows, Vectors, false>(tile, PanelCopy<T>{});
}

/// Computes a full tile and packs its panel on the way, so that arithmetic hides the wait for `b`.
template <class T>
HWY_NOINLINE void matmulTileAndPack(const Product<T>& tile, PanelCopy<T> copy) {
    computeTile<gemmTileRows, tileVectors, true>(tile, copy);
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
                &matmulTile<I / widths + 1, std::min(I % widths + 1, widestTile(I / widths + 1)),
                            T>...};
        }(std::make_integer_sequence<std::int64_t, gemmTileRows * widths>{});
    return kernels[(rows - 1) * widths + (columns - 1) / lanesOf<T>];
}

}  // namespace nd::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
