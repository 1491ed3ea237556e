#include "cpu/narrow/byte_panels.hpp"

#include <cmath>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/narrow/byte_panels.cpp"
#include <hwy/foreach_target.h>

#include "cpu/narrow/dot_tile_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace nd::detail::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<float> floats;
constexpr hn::ScalableTag<std::int32_t> words;
using Words = Vector<std::int32_t>;

struct WidenedBytes {
    using Sum = std::int32_t;
    using Input = std::int16_t;
    static constexpr std::int64_t columnBytes = 2;
    static constexpr std::int32_t ones = 0x0001'0001;

#if HWY_TARGET == HWY_SCALAR
    static Words load(const std::byte* from) {
        return hn::Set(words, static_cast<int>(from[0]) | static_cast<int>(from[1]) << 16);
    }
    static Words add(Words sums, Words a, Words b) {
        const auto lower = [](Words x) { return hn::ShiftRight<16>(hn::ShiftLeft<16>(x)); };
        return hn::Add(sums, hn::Add(hn::Mul(lower(a), lower(b)),
                                     hn::Mul(hn::ShiftRight<16>(a), hn::ShiftRight<16>(b))));
    }
#else
    using Halves = hn::ScalableTag<std::int16_t>;

    static Words load(const std::byte* from) {
        const auto levels = hn::LoadU(hn::Rebind<std::uint8_t, Halves>{},
                                      reinterpret_cast<const std::uint8_t*>(from));
        return hn::BitCast(words, hn::PromoteTo(Halves{}, levels));
    }
    static Words add(Words sums, Words a, Words b) {
        Words others = hn::Zero(words);
        const Words some = hn::ReorderWidenMulAccumulate(
            words, hn::BitCast(Halves{}, a), hn::BitCast(Halves{}, b), hn::Zero(words), others);
        return hn::Add(sums, hn::RearrangeToOddPlusEven(some, others));
    }
#endif
};

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
// Highway 1.0 has no op for it, and its targets do not allow the intrinsic.
struct NativeBytes {
    using Sum = std::int32_t;
    using Input = std::int8_t;
    static constexpr std::int64_t columnBytes = 4;
    static constexpr std::int32_t ones = 0x0101'0101;

    static Words load(const std::byte* from) {
        return hn::LoadU(words, reinterpret_cast<const std::int32_t*>(from));
    }
    static Words add(Words sums, Words a, Words b) {
#if HWY_TARGET == HWY_AVX2
        asm("%{vex%} vpdpbusd %1, %2, %0" : "+x"(sums.raw) : "x"(a.raw), "x"(b.raw));
#else
        asm("vpdpbusd %1, %2, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
#endif
        return sums;
    }
};
#else
using NativeBytes = WidenedBytes;
#endif

/// What the sums of a row need to become values. Its levels are signed.
struct RowGrid {
    float scale;
    std::int32_t zero;
    std::int32_t total;  ///< of the levels
};

HWY_INLINE ByteGrid gridOf(const float* row, std::int64_t depth) {
    auto least = hn::Zero(floats);
    auto greatest = least;
    auto spoiled = least;
    for (std::int64_t k = 0; k < depth; k += lanesOf<float>) {
        const auto values = loadUpTo(floats, row + k, depth - k);
        least = hn::Min(least, values);
        greatest = hn::Max(greatest, values);
        spoiled = hn::Or(spoiled, hn::Sub(values, values));
    }
    if (!hn::AllFalse(floats, hn::IsNaN(spoiled))) {
        return {std::numeric_limits<float>::quiet_NaN()};
    }
    return ByteGrid::over(hn::GetLane(hn::MinOfLanes(floats, least)),
                          hn::GetLane(hn::MaxOfLanes(floats, greatest)));
}

/// A given grid divides, as ONNX's QuantizeLinear does. Any other multiplies, which is faster.
/// On the first, NaN is the 0 of its dtype, as after a cast.
template <bool IsGiven, class Input>
HWY_INLINE void quantize(const float* row, std::int64_t depth, const RowGrid& grid, Input* levels,
                         bool isSigned = false) {
    // A sum with this is rounded to a whole number, whose low bits are then those of the float.
    constexpr float rounder = 0x1.8p23f;
    using Bits = std::make_unsigned_t<Input>;
    const hn::Rebind<Bits, decltype(words)> narrow;
    const auto factor = hn::Set(floats, IsGiven ? grid.scale : 1 / grid.scale);
    const auto lowest = hn::Set(floats, rounder - static_cast<float>(128 + grid.zero));
    const auto highest = hn::Add(lowest, hn::Set(floats, 255));
    const auto zero = hn::Set(words, grid.zero);
    const auto levelsOf = [&](Vector<float> values) HWY_ATTR {
        // A fused multiply-add would give other levels than a CPU that has none.
        const auto steps = hn::Add(IsGiven ? hn::Div(values, factor) : hn::Mul(values, factor),
                                   hn::Set(floats, rounder));
        Words level = hn::Add(hn::BitCast(words, hn::Min(hn::Max(steps, lowest), highest)), zero);
        if constexpr (IsGiven) {
            level = hn::IfThenElse(hn::RebindMask(words, hn::IsNaN(steps)),
                                   hn::Set(words, isSigned ? 0 : -128), level);
        }
        return hn::TruncateTo(narrow, hn::BitCast(hn::RebindToUnsigned<decltype(words)>{}, level));
    };
    auto* const to = reinterpret_cast<Bits*>(levels);
    std::int64_t k = 0;
    for (; k + lanesOf<float> <= depth; k += lanesOf<float>) {
        hn::StoreU(levelsOf(hn::LoadU(floats, row + k)), narrow, to + k);
    }
    if (const std::int64_t rest = depth - k; rest > 0) {
        storeFirst(levelsOf(loadFirst(floats, row + k, rest)), narrow, to + k, rest);
    }
}

template <class Dot>
HWY_INLINE std::int32_t totalOf(const std::int32_t* levels, std::int64_t steps) {
    Words totals = hn::Zero(words);
    for (std::int64_t k = 0; k < steps; k += lanesOf<float>) {
        // Each has a sum of its own, since the instruction takes several cycles.
        totals = hn::Add(totals, Dot::add(hn::Zero(words), loadUpTo(words, levels + k, steps - k),
                                          hn::Set(words, Dot::ones)));
    }
    return hn::GetLane(hn::SumOfLanes(words, totals));
}

/// Each stage ends in a chain of slow instructions, so it takes several rows, whose chains overlap.
template <class Dot>
HWY_NOINLINE void quantizeRows(const Product<float>& product, std::int64_t steps,
                               const InputGrid& given, std::int32_t* levels, RowGrid* grids) {
    const std::int64_t depth = product.depth;
    const std::int64_t atOnce = partsOf(elementsIn<float>(8 << 10), depth);
    for (std::int64_t first = 0; first < product.rows; first += atOnce) {
        const std::int64_t end = std::min(first + atOnce, product.rows);
        for (std::int64_t i = first; i < end; ++i) {
            const ByteGrid grid = given.scale != nullptr ? ByteGrid{*given.scale, given.level()}
                                                         : gridOf(product.a.at(i, 0), depth);
            grids[i] = {grid.scale, grid.zero - 128, 0};
        }
        for (std::int64_t i = first; i < end; ++i) {
            levels[(i + 1) * steps - 1] = 0;  // which may have padding
            auto* const to = reinterpret_cast<typename Dot::Input*>(levels + i * steps);
            given.scale != nullptr
                ? quantize<true>(product.a.at(i, 0), depth, grids[i], to, given.isSigned)
                : quantize<false>(product.a.at(i, 0), depth, grids[i], to);
        }
        for (std::int64_t i = first; i < end; ++i) {
            grids[i].total = totalOf<Dot>(levels + i * steps, steps);
        }
    }
}

/// sum (a - za)(b - zb) = sum ab - zb sum a - za sum (b - zb). The terms may wrap, but not the
/// whole.
HWY_INLINE void finishBytes(const Product<float>& tile, const std::byte* panel, const RowGrid* rows,
                            const std::int32_t* sums) {
    constexpr std::int64_t width = panelWidth<float>;
    const auto* const head = reinterpret_cast<const std::int32_t*>(panel);
    for (std::int64_t c = 0; c < tile.columns; c += lanesOf<float>) {
        const auto scales = hn::LoadU(floats, reinterpret_cast<const float*>(panel) + c);
        const Words zeros = hn::LoadU(words, head + width + c);
        const Words totals = hn::LoadU(words, head + 2 * width + c);
        const auto bias = tile.bias != nullptr ? loadUpTo(floats, tile.bias + c, tile.columns - c)
                                               : hn::Zero(floats);
        for (std::int64_t r = 0; r < tile.rows; ++r) {
            const Words excess = hn::Add(hn::Mul(zeros, hn::Set(words, rows[r].total)),
                                         hn::Mul(totals, hn::Set(words, rows[r].zero)));
            const Words sum = hn::Sub(hn::Load(words, sums + r * width + c), excess);
            storeUpTo(hn::MulAdd(hn::Mul(hn::ConvertTo(floats, sum), scales),
                                 hn::Set(floats, rows[r].scale), bias),
                      floats, tile.out + r * tile.outStride + c, tile.columns - c);
        }
    }
}

template <class Dot>
void multiplyBytesBy(const Product<float>& product, const std::byte* panel, const InputGrid& given,
                     std::byte* work) {
    const BytePanel layout{product.depth};
    auto* const levels = reinterpret_cast<std::int32_t*>(work);
    auto* const grids = reinterpret_cast<RowGrid*>(levels + product.rows * layout.steps);
    quantizeRows<Dot>(product, layout.steps, given, levels, grids);
    // A single tile streams through the panels. Several have the time to fetch the next one.
    const std::int64_t ahead = product.rows <= gemmTileRows ? streamAheadBytes : layout.bytes();
    for (std::int64_t j = 0; j < product.columns; j += layout.width, panel += layout.bytes()) {
        const Interval columns{j, std::min(j + layout.width, product.columns)};
        sweepDots<Dot>({{levels, layout.steps, 1}, panel + layout.headBytes(), layout.steps, ahead},
                       product.rows, [&](Interval rows, const std::int32_t* sums) HWY_ATTR {
                           finishBytes(product.part(rows, columns), panel, grids + rows.begin,
                                       sums);
                       });
    }
}

void multiplyBytes(const Product<float>& product, const std::byte* panels, const InputGrid& given,
                   std::byte* work) {
    if (hasByteDots()) {
        multiplyBytesBy<NativeBytes>(product, panels, given, work);
        return;
    }
    multiplyBytesBy<WidenedBytes>(product, panels, given, work);
}

}  // namespace
}  // namespace nd::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nd::detail::cpu {

HWY_EXPORT(multiplyBytes);

void gemmOnBytes(const Product<float>& product, const std::byte* panels, const InputGrid& given,
                 std::byte* work) {
    HWY_DYNAMIC_DISPATCH(multiplyBytes)(product, panels, given, work);
}

}  // namespace nd::detail::cpu
#endif
