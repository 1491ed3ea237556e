// The register tile for packed weights. Its strides are known to the compiler, and one call covers
// a whole run of tiles, so little but multiply-adds and their loads is left.
#if defined(ND_CPU_PANEL_TILE_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef ND_CPU_PANEL_TILE_INL_HPP
#undef ND_CPU_PANEL_TILE_INL_HPP
#else
#define ND_CPU_PANEL_TILE_INL_HPP
#endif

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>

#include <hwy/highway.h>

#include "cpu/matmul/gemm_panels.hpp"
#include "cpu/matmul/gemm_tile_inl.hpp"
#include "cpu/simd_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace nd::detail::cpu::HWY_NAMESPACE {

/// The terms that a tile adds in one pass of its loop.
inline constexpr std::int64_t termsPerPass = 4;

/// sum += a * b. Left to choose between x86's forms of this, GCC moves the sums of an unrolled loop
/// from register to register, and spills some.
HWY_INLINE void addProduct(Vector<float>& sum, Vector<float> a, Vector<float> b) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#else
    sum = hn::MulAdd(a, b, sum);
#endif
}

/// Memory that tiles fetch on the side. It is read as several streams at once, for the CPU's own
/// prefetcher to run ahead on each. Two tiles are enough to ask for each line of the next panel.
class Lookahead {
public:
    static constexpr std::int64_t streams =
        partsOf(termsPerPass * panelWidth<float>, 2 * elementsIn<float>(64));

    Lookahead() = default;

    /// Spreads the bytes over so many passes.
    Lookahead(std::int64_t bytes, std::int64_t passes)
        : gap_(bytes / streams), step_(partsOf(gap_, std::max<std::int64_t>(passes, 1))) {}

    Lookahead from(const void* first) const {
        Lookahead placed = *this;
        placed.at_ = static_cast<const std::byte*>(first);
        return placed;
    }

    HWY_INLINE void advance() {
        HWY_UNROLL(8)
        for (std::int64_t i = 0; i < streams; ++i) {
            __builtin_prefetch(at_ + i * gap_, 0, 2);
        }
        at_ += step_;
    }

private:
    const std::byte* at_ = nullptr;
    std::int64_t gap_ = 0;
    std::int64_t step_ = 0;
};

/// Some rows times one panel, or for one or two rows, times a few. A kernel takes rows off its top.
struct Strip {
    const float* a = nullptr;
    std::int64_t aStride = 0;
    const float* panel = nullptr;
    std::int64_t panelGap = 0;
    std::int64_t depth = 0;
    std::int64_t columns = 0;
    float* out = nullptr;
    std::int64_t outStride = 0;
    const float* bias = nullptr;
    const float* addend = nullptr;  ///< null, or laid out as `out`, which it may be
    const Clamp* clamp = nullptr;
    Lookahead next;
};

/// Finishes and stores sums that are in memory, where their rows are whole vectors.
HWY_NOINLINE inline void finishRagged(const Strip& strip, std::int64_t rows, const float* sums) {
    const hn::ScalableTag<float> d;
    for (std::int64_t r = 0; r < rows; ++r) {
        for (std::int64_t c = 0; c < strip.columns; c += lanesOf<float>, sums += lanesOf<float>) {
            const std::int64_t count = strip.columns - c;
            const std::int64_t place = r * strip.outStride + c;
            Vector<float> sum = hn::Load(d, sums);
            if (strip.bias != nullptr) {
                sum = hn::Add(sum, loadUpTo(d, strip.bias + c, count));
            }
            if (strip.addend != nullptr) {
                sum = hn::Add(sum, loadUpTo(d, strip.addend + place, count));
            }
            if (strip.clamp != nullptr) {
                sum = notAbove(notBelow(sum, hn::Set(d, strip.clamp->low)),
                               hn::Set(d, strip.clamp->high));
            }
            storeUpTo(sum, d, strip.out + place, count);
        }
    }
}

template <std::int64_t Rows, std::int64_t Vectors>
class PanelTile {
public:
    /// Computes so many tiles, one below the other. The columns end in the last vector.
    static HWY_NOINLINE void run(Strip& strip, std::int64_t tiles) {
        for (; tiles > 0; --tiles) {
            Sums sums = multiply(strip);
            if (lanes == 1 || HWY_LIKELY(strip.columns == Vectors * lanes)) {
                finish(strip, sums);
            } else {
                alignas(64) std::array<float, Rows * Vectors * lanes> spilled;
                HWY_UNROLL(24)
                for (std::int64_t i = 0; i < Rows * Vectors; ++i) {
                    hn::Store(sums[i], d, spilled.data() + i * lanes);
                }
                finishRagged(strip, Rows, spilled.data());
            }
            strip.a += Rows * strip.aStride;
            strip.out += Rows * strip.outStride;
            strip.addend += strip.addend != nullptr ? Rows * strip.outStride : 0;
        }
    }

private:
    static constexpr hn::ScalableTag<float> d{};
    static constexpr std::int64_t lanes = lanesOf<float>;
    using Sums = std::array<Vector<float>, Rows * Vectors>;

    // With a pointer for each three rows, x86 reaches every element by one index register.
    static constexpr std::int64_t rowsPerPointer = 3;
    using RowPointers = std::array<const float*, partsOf(Rows, rowsPerPointer)>;

    static HWY_INLINE Sums multiply(Strip& strip) {
        Sums sums;
        HWY_UNROLL(24)
        for (Vector<float>& sum : sums) {
            sum = hn::Zero(d);
        }
        const std::int64_t stride = strip.aStride;
        const std::int64_t gap = strip.panelGap;
        RowPointers a;
        HWY_UNROLL(3)
        for (std::int64_t r = 0; r < Rows; r += rowsPerPointer) {
            a[r / rowsPerPointer] = strip.a + r * stride;
        }
        const float* b = strip.panel;
        Lookahead next = strip.next;
        for (std::int64_t passes = strip.depth / termsPerPass; passes > 0; --passes) {
            if constexpr (Vectors <= tileVectors) {  // several panels are streams enough
                next.advance();
            }
            addTerms<termsPerPass>(a, stride, b, gap, sums);
        }
        strip.next = next;
        for (std::int64_t left = strip.depth % termsPerPass; left > 0; --left) {
            addTerms<1>(a, stride, b, gap, sums);
        }
        return sums;
    }

    /// Moves `a` and `b` past the terms.
    template <std::int64_t Count>
    static HWY_INLINE void addTerms(RowPointers& a, std::int64_t stride, const float*& b,
                                    std::int64_t gap, Sums& sums) {
        HWY_UNROLL(4)
        for (std::int64_t k = 0; k < Count; ++k, b += panelWidth<float>) {
            std::array<Vector<float>, Vectors> right;
            HWY_UNROLL(8)
            for (std::int64_t v = 0; v < Vectors; ++v) {
                right[v] = hn::LoadU(d, b + v / tileVectors * gap + v % tileVectors * lanes);
            }
            HWY_UNROLL(8)
            for (std::int64_t r = 0; r < Rows; ++r) {
                const auto left =
                    hn::Set(d, a[r / rowsPerPointer][r % rowsPerPointer * stride + k]);
                HWY_UNROLL(8)
                for (std::int64_t v = 0; v < Vectors; ++v) {
                    addProduct(sums[r * Vectors + v], left, right[v]);
                }
            }
        }
        HWY_UNROLL(3)
        for (const float*& row : a) {
            row += Count;
            asm("" : "+r"(row));  // or the optimizer would keep a pointer for every row
        }
    }

    /// All loads come before the stores, which would hold up loads a multiple of 4 KB away.
    static HWY_INLINE void finish(const Strip& strip, Sums& sums) {
        const std::int64_t stride = strip.outStride;
        const auto add = [&](const float* from, std::int64_t rowStride) HWY_ATTR {
            HWY_UNROLL(24)
            for (std::int64_t i = 0; i < Rows * Vectors; ++i) {
                sums[i] = hn::Add(
                    sums[i], hn::LoadU(d, from + i / Vectors * rowStride + i % Vectors * lanes));
            }
        };
        if (strip.bias != nullptr) {
            add(strip.bias, 0);
        }
        if (strip.addend != nullptr) {
            add(strip.addend, stride);
        }
        if (strip.clamp != nullptr) {
            const auto low = hn::Set(d, strip.clamp->low);
            HWY_UNROLL(24)
            for (Vector<float>& sum : sums) {
                sum = notBelow(sum, low);
            }
            if (strip.clamp->high < std::numeric_limits<float>::infinity()) {
                const auto high = hn::Set(d, strip.clamp->high);
                HWY_UNROLL(24)
                for (Vector<float>& sum : sums) {
                    sum = notAbove(sum, high);
                }
            }
        }
        float* const out = strip.out;
        HWY_UNROLL(24)
        for (std::int64_t i = 0; i < Rows * Vectors; ++i) {
            hn::StoreU(sums[i], d, out + i / Vectors * stride + i % Vectors * lanes);
        }
    }
};

}  // namespace nd::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
