#include "cpu/narrow/byte_panels.hpp"

#include <cmath>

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
HWY_INLINE RowGrid quantize(const float* row, std::int64_t depth, ByteGrid grid, Input* levels,
                            bool isSigned = false) {
    const hn::Rebind<Input, decltype(words)> narrow;
    const auto factor = hn::Set(floats, IsGiven ? grid.scale : 1 / grid.scale);
    const auto lowest = hn::Set(words, -grid.zero);
    const auto highest = hn::Set(words, 255 - grid.zero);
    const auto zero = hn::Set(words, grid.zero - 128);
    const auto levelsOf = [&](Vector<float> values) HWY_ATTR {
        const auto steps = IsGiven ? hn::Div(values, factor) : hn::Mul(values, factor);
        const Words level = hn::Add(hn::Min(hn::Max(hn::NearestInt(steps), lowest), highest), zero);
        return IsGiven ? hn::IfThenElse(hn::RebindMask(words, hn::IsNaN(steps)),
                                        hn::Set(words, isSigned ? 0 : -128), level)
                       : level;
    };
    auto totals = hn::Zero(words);
    std::int64_t k = 0;
    for (; k + lanesOf<float> <= depth; k += lanesOf<float>) {
        const Words some = levelsOf(hn::LoadU(floats, row + k));
        totals = hn::Add(totals, some);
        hn::StoreU(hn::DemoteTo(narrow, some), narrow, levels + k);
    }
    if (const std::int64_t rest = depth - k; rest > 0) {
        const Words some = hn::IfThenElseZero(hn::FirstN(words, static_cast<std::size_t>(rest)),
                                              levelsOf(loadFirst(floats, row + k, rest)));
        totals = hn::Add(totals, some);
        storeFirst(hn::DemoteTo(narrow, some), narrow, levels + k, rest);
    }
    return {grid.scale, grid.zero - 128, hn::GetLane(hn::SumOfLanes(words, totals))};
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
    for (std::int64_t i = 0; i < product.rows; ++i) {
        const float* const row = product.a.at(i, 0);
        auto* const to = reinterpret_cast<typename Dot::Input*>(levels + i * layout.steps);
        std::fill(to + product.depth, to + layout.steps * Dot::columnBytes, 0);
        grids[i] = given.scale != nullptr
                       ? quantize<true>(row, product.depth, {*given.scale, given.level()}, to,
                                        given.isSigned)
                       : quantize<false>(row, product.depth, gridOf(row, product.depth), to);
    }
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
