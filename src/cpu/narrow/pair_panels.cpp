#include "cpu/narrow/pair_panels.hpp"

#include "cpu/narrow/instructions.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/narrow/pair_panels.cpp"
#include <hwy/foreach_target.h>

#include "cpu/copy/bfloat16_inl.hpp"
#include "cpu/narrow/dot_tile_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace nd::detail::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<float> floats;
constexpr hn::ScalableTag<std::int32_t> words;

/// What the instruction does, in plain arithmetic.
struct PlainPairs {
    using Sum = float;
    static constexpr std::int64_t columnBytes = 4;

    static Vector<std::int32_t> load(const std::byte* from) {
        return hn::LoadU(words, reinterpret_cast<const std::int32_t*>(from));
    }
    static Vector<float> add(Vector<float> sums, Vector<std::int32_t> a, Vector<std::int32_t> b) {
        return hn::MulAdd(lowerBFloat16(a), lowerBFloat16(b),
                          hn::MulAdd(upperBFloat16(a), upperBFloat16(b), sums));
    }
};

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
// Highway 1.0 has no op for it, and its target does not allow the intrinsic.
struct NativePairs : PlainPairs {
    static Vector<float> add(Vector<float> sums, Vector<std::int32_t> a, Vector<std::int32_t> b) {
        asm("vdpbf16ps %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
        return sums;
    }
};
#else
using NativePairs = PlainPairs;
#endif

void joinAlongRows(const Matrix<float>& a, std::int64_t rows, std::int64_t depth,
                   std::int32_t* to) {
    const hn::Rebind<std::uint16_t, decltype(floats)> halves;
    const std::int64_t padded = depth + depth % 2;
    for (std::int64_t i = 0; i < rows; ++i) {
        auto* const row = reinterpret_cast<std::uint16_t*>(to) + i * padded;
        for (std::int64_t k = 0; k < padded; k += lanesOf<float>) {
            const auto values = loadUpTo(floats, a.at(i, 0) + k, depth - k);
            storeUpTo(narrowToBFloat16(values), halves, row + k, padded - k);
        }
    }
}

void joinAlongColumns(const Matrix<float>& a, std::int64_t rows, std::int64_t depth,
                      std::int32_t* to) {
    const hn::RebindToUnsigned<decltype(words)> bits;
    for (std::int64_t k = 0; k < depth; k += 2, to += rows) {
        for (std::int64_t i = 0; i < rows; i += lanesOf<float>) {
            const auto rounded = [&](std::int64_t step) HWY_ATTR {
                return hn::BitCast(bits,
                                   roundToBFloat16(loadUpTo(floats, a.at(i, step), rows - i)));
            };
            const auto pair = hn::Or(hn::ShiftRight<16>(rounded(k)),
                                     k + 1 < depth ? rounded(k + 1) : hn::Zero(bits));
            storeUpTo(hn::BitCast(words, pair), words, to + i, rows - i);
        }
    }
}

template <class Dot>
void multiplyPairsBy(const Product<float>& product, DotTile panel) {
    for (std::int64_t j = 0; j < product.columns; j += panelWidth<float>, panel.b += panel.ahead) {
        const Interval columns{j, std::min(j + panelWidth<float>, product.columns)};
        sweepDots<Dot>(panel, product.rows, [&](Interval rows, const float* sums) HWY_ATTR {
            finishSums(product.part(rows, columns), sums);
        });
    }
}

void multiplyPairs(const Product<float>& product, const Matrix<std::int32_t>& a,
                   const std::byte* panels, std::int64_t panelBytes) {
    const DotTile first{a, panels, partsOf(product.depth, 2), panelBytes};
    if (hasPairDots()) {
        multiplyPairsBy<NativePairs>(product, first);
        return;
    }
    multiplyPairsBy<PlainPairs>(product, first);
}

}  // namespace
}  // namespace nd::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nd::detail::cpu {

HWY_EXPORT(joinAlongRows);
HWY_EXPORT(joinAlongColumns);
HWY_EXPORT(multiplyPairs);

Matrix<std::int32_t> joinPairs(const Matrix<float>& a, std::int64_t rows, std::int64_t depth,
                               std::int32_t* words) {
    if (a.columnStride == 1) {
        HWY_DYNAMIC_DISPATCH(joinAlongRows)(a, rows, depth, words);
        return {words, partsOf(depth, 2), 1};
    }
    HWY_DYNAMIC_DISPATCH(joinAlongColumns)(a, rows, depth, words);
    return {words, 1, rows};
}

void gemmOnPairs(const Product<float>& product, const Matrix<std::int32_t>& a,
                 const std::byte* panels, std::int64_t panelBytes) {
    HWY_DYNAMIC_DISPATCH(multiplyPairs)(product, a, panels, panelBytes);
}

}  // namespace nd::detail::cpu
#endif
