// Copies columns of a matrix of any layout into a panel that a register tile can read.
#if defined(ND_CPU_GEMM_PACK_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef ND_CPU_GEMM_PACK_INL_HPP
#undef ND_CPU_GEMM_PACK_INL_HPP
#else
#define ND_CPU_GEMM_PACK_INL_HPP
#endif

#include <array>
#include <cstdint>

#include <hwy/highway.h>

#include "cpu/arithmetic.hpp"
#include "cpu/gemm_tile_inl.hpp"
#include "cpu/product.hpp"
#include "cpu/simd_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace nd::detail::cpu::HWY_NAMESPACE {

/// The elements in 128 bits, within which shuffles are cheap on every target.
template <class T>
inline constexpr std::int64_t blockLanes = elementsIn<T>(16);

#if HWY_TARGET != HWY_SCALAR
/// Fills the 128-bit blocks of a vector from places that are `step` elements apart.
template <class D>
HWY_INLINE hn::Vec<D> loadBlocks(D d, const hn::TFromD<D>* from, std::int64_t step) {
    constexpr auto blocks =
        static_cast<std::int64_t>(hn::MaxLanes(D{})) / blockLanes<hn::TFromD<D>>;
    if constexpr (blocks == 1) {
        return hn::LoadU(d, from);
    } else {
        const hn::Half<D> half;
        return hn::Combine(d, loadBlocks(half, from + blocks / 2 * step, step),
                           loadBlocks(half, from, step));
    }
}

/// Packs `blockLanes` rows, one vector wide, from columns that are contiguous and `stride` apart.
template <class T>
HWY_INLINE void packTransposedBlock(const T* from, std::int64_t stride, T* panel) {
    const hn::ScalableTag<T> d;
    constexpr std::int64_t side = blockLanes<T>;
    std::array<hn::Vec<decltype(d)>, side> rows;
    HWY_UNROLL(4)
    for (std::int64_t i = 0; i < side; ++i) {
        rows[i] = loadBlocks(d, from + i * stride, side * stride);
    }
    // Interleaving the first half of the rows with the second, log2(side) times, transposes them.
    HWY_UNROLL(2)
    for (std::int64_t done = 1; done < side; done *= 2) {
        const auto before = rows;
        HWY_UNROLL(2)
        for (std::int64_t i = 0; i < side / 2; ++i) {
            rows[2 * i] = hn::InterleaveLower(d, before[i], before[i + side / 2]);
            rows[2 * i + 1] = hn::InterleaveUpper(d, before[i], before[i + side / 2]);
        }
    }
    HWY_UNROLL(4)
    for (std::int64_t i = 0; i < side; ++i) {
        hn::Store(rows[i], d, panel + i * panelWidth<T>);
    }
}
#endif

/// Packs up to one vector of columns, and fills the rest of the vector with zeros.
template <class T>
HWY_INLINE void packVector(Matrix<T> b, std::int64_t depth, std::int64_t columns, T* panel) {
    const hn::ScalableTag<T> d;
    const bool whole = columns == lanesOf<T>;
    std::int64_t k = 0;
    if (b.columnStride == 1) {
        for (; k < depth; ++k) {
            const T* from = b.at(k, 0);
            hn::Store(whole ? hn::LoadU(d, from) : loadFirst(d, from, columns), d,
                      panel + k * panelWidth<T>);
        }
    }
#if HWY_TARGET != HWY_SCALAR
    if (b.rowStride == 1 && whole) {
        for (; k + blockLanes<T> <= depth; k += blockLanes<T>) {
            packTransposedBlock(b.data + k, b.columnStride, panel + k * panelWidth<T>);
        }
    }
#endif
    for (; k < depth; ++k) {
        T* to = panel + k * panelWidth<T>;
        hn::Store(hn::Zero(d), d, to);
        for (std::int64_t j = 0; j < columns; ++j) {
            to[j] = *b.at(k, j);
        }
    }
}

/// Packs up to `panelWidth` columns into `panel`, which is aligned to a vector.
template <class T>
HWY_NOINLINE void packPanel(const Matrix<T>& source, std::int64_t depth, std::int64_t columns,
                            T* panel) {
    const hn::ScalableTag<T> d;
    constexpr std::int64_t lanes = lanesOf<T>;
    const Matrix<T> b = source;
    if (b.columnStride == 1 && columns == panelWidth<T>) {
        for (std::int64_t k = 0; k < depth; ++k) {
            HWY_UNROLL(4)
            for (std::int64_t j = 0; j < panelWidth<T>; j += lanes) {
                hn::Store(hn::LoadU(d, b.at(k, 0) + j), d, panel + k * panelWidth<T> + j);
            }
        }
        return;
    }
    for (std::int64_t j = 0; j < columns; j += lanes) {
        packVector(b.from(0, j), depth, std::min(lanes, columns - j), panel + j);
    }
}

}  // namespace nd::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
