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

constexpr hn::Rebind<std::uint16_t, decltype(floats)> halves;
constexpr std::int64_t lanes = lanesOf<float>;

/// What the instructions do, in plain arithmetic.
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

    /// Rounds two vectors of numbers.
    static void narrow(const float* from, std::uint16_t* to) {
        hn::StoreU(narrowToBFloat16(hn::LoadU(floats, from)), halves, to);
        hn::StoreU(narrowToBFloat16(hn::LoadU(floats, from + lanes)), halves, to + lanes);
    }

    static Vector<std::int32_t> join(Vector<float> first, Vector<float> second) {
        const hn::RebindToUnsigned<decltype(words)> bits;
        return hn::BitCast(words,
                           hn::Or(hn::ShiftRight<16>(hn::BitCast(bits, roundToBFloat16(first))),
                                  hn::BitCast(bits, roundToBFloat16(second))));
    }
};

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
// Highway 1.0 has no ops for them, and its target does not allow the intrinsics.
struct NativePairs : PlainPairs {
    static Vector<float> add(Vector<float> sums, Vector<std::int32_t> a, Vector<std::int32_t> b) {
        asm("vdpbf16ps %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
        return sums;
    }

    static void narrow(const float* from, std::uint16_t* to) {
        _mm512_storeu_si512(to, inOrder(hn::LoadU(floats, from), hn::LoadU(floats, from + lanes)));
    }

    static Vector<std::int32_t> join(Vector<float> first, Vector<float> second) {
        // Word i takes the halves i and 16 + i.
        const auto places = hn::Add(hn::Mul(hn::Iota(words, 0), hn::Set(words, 0x10001)),
                                    hn::Set(words, lanes << 16));
        return {_mm512_permutexvar_epi16(places.raw, inOrder(first, second))};
    }

    static __m512i inOrder(Vector<float> first, Vector<float> second) {
        __m512i both;
        asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(both) : "v"(first.raw), "v"(second.raw));
        return both;
    }
};
#else
using NativePairs = PlainPairs;
#endif

/// Short lines that lie apart are streams which no CPU foresees, so this many are fetched ahead.
constexpr std::int64_t linesAhead = 8;

template <class Dot>
void joinAlongRows(Matrix<float> a, std::int64_t rows, std::int64_t depth, std::int32_t* to) {
    const std::int64_t padded = depth + depth % 2;
    const std::int64_t ahead = linesAhead * a.rowStride;
    for (std::int64_t i = 0; i < rows; ++i) {
        const float* const from = a.at(i, 0);
        auto* const row = reinterpret_cast<std::uint16_t*>(to) + i * padded;
        std::int64_t k = 0;
        for (; k + 2 * lanes <= depth; k += 2 * lanes) {
            __builtin_prefetch(from + ahead + k);
            __builtin_prefetch(from + ahead + k + lanes);
            Dot::narrow(from + k, row + k);
        }
        for (; k < padded; k += lanes) {
            storeUpTo(narrowToBFloat16(loadUpTo(floats, from + k, depth - k)), halves, row + k,
                      padded - k);
        }
    }
}

template <class Dot>
void joinAlongColumns(Matrix<float> a, std::int64_t rows, std::int64_t depth, std::int32_t* to) {
    for (std::int64_t k = 0; k < depth; k += 2, to += rows) {
        for (std::int64_t i = 0; i < rows; i += lanes) {
            const auto at = [&](std::int64_t step) HWY_ATTR {
                __builtin_prefetch(a.at(i, step + linesAhead));
                return loadUpTo(floats, a.at(i, step), rows - i);
            };
            storeUpTo(Dot::join(at(k), k + 1 < depth ? at(k + 1) : hn::Zero(floats)), words, to + i,
                      rows - i);
        }
    }
}

template <class Dot>
void joinWith(const Matrix<float>& a, std::int64_t rows, std::int64_t depth, std::int32_t* to) {
    (a.columnStride == 1 ? joinAlongRows<Dot> : joinAlongColumns<Dot>)(a, rows, depth, to);
}

void joinAll(const Matrix<float>& a, std::int64_t rows, std::int64_t depth, std::int32_t* to,
             Subnormals subnormals) {
    if (subnormals == Subnormals::MayFlush && hasPairDots()) {
        joinWith<NativePairs>(a, rows, depth, to);
        return;
    }
    joinWith<PlainPairs>(a, rows, depth, to);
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

HWY_EXPORT(joinAll);
HWY_EXPORT(multiplyPairs);

Matrix<std::int32_t> joinPairs(const Matrix<float>& a, std::int64_t rows, std::int64_t depth,
                               std::int32_t* words, Subnormals subnormals) {
    HWY_DYNAMIC_DISPATCH(joinAll)(a, rows, depth, words, subnormals);
    return a.columnStride == 1 ? Matrix<std::int32_t>{words, partsOf(depth, 2), 1}
                               : Matrix<std::int32_t>{words, 1, rows};
}

void gemmOnPairs(const Product<float>& product, const Matrix<std::int32_t>& a,
                 const std::byte* panels, std::int64_t panelBytes) {
    HWY_DYNAMIC_DISPATCH(multiplyPairs)(product, a, panels, panelBytes);
}

}  // namespace nd::detail::cpu
#endif
