// Small vector helpers. Like every *_inl.hpp, this is compiled once for each SIMD target, so its
// guard toggles with the target. Include it after <hwy/foreach_target.h>.
#if defined(ND_CPU_SIMD_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef ND_CPU_SIMD_INL_HPP
#undef ND_CPU_SIMD_INL_HPP
#else
#define ND_CPU_SIMD_INL_HPP
#endif

#include <cstdint>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace nd::detail::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// The number of lanes, as the signed type in which kernels count.
template <class D>
HWY_INLINE std::int64_t widthOf(D d) {
    return static_cast<std::int64_t>(hn::Lanes(d));
}

// NaN if either is, and `b` if they are equal. What Highway's Min and Max make of NaN depends on
// the target; those of x86 give `b` then.
inline constexpr bool isX86Target = HWY_ARCH_X86 != 0 && HWY_TARGET <= HWY_SSSE3;

template <class V>
HWY_INLINE V maximumOf(V a, V b) {
    return isX86Target ? hn::IfThenElse(hn::IsNaN(a), a, hn::Max(a, b))
                       : hn::IfThenElse(hn::Or(hn::Lt(b, a), hn::IsNaN(a)), a, b);
}

template <class V>
HWY_INLINE V minimumOf(V a, V b) {
    return isX86Target ? hn::IfThenElse(hn::IsNaN(a), a, hn::Min(a, b))
                       : hn::IfThenElse(hn::Or(hn::Lt(a, b), hn::IsNaN(a)), a, b);
}

// The same in one step, for a bound that is not NaN. Zeros of either sign are equal.
template <class V>
HWY_INLINE V notBelow(V x, V low) {
    return isX86Target ? hn::Max(low, x) : maximumOf(x, low);
}

template <class V>
HWY_INLINE V notAbove(V x, V high) {
    return isX86Target ? hn::Min(high, x) : minimumOf(x, high);
}

/// `MapOp::ChainProduct`
template <class D>
HWY_INLINE hn::Vec<D> chainProductOf(D d, hn::Vec<D> a, hn::Vec<D> b) {
    return hn::IfThenZeroElse(hn::Or(hn::Eq(a, hn::Zero(d)), hn::Eq(b, hn::Zero(d))),
                              hn::Mul(a, b));
}

/// Loads `count` elements, from 0 to fewer than a vector, and reads no others. The other lanes
/// are 0.
template <class D>
HWY_INLINE hn::Vec<D> loadFirst(D d, [[maybe_unused]] const hn::TFromD<D>* from,
                                [[maybe_unused]] std::int64_t count) {
#if HWY_TARGET == HWY_SCALAR
    return hn::Zero(d);
#elif !HWY_MEM_OPS_MIGHT_FAULT
    return hn::MaskedLoad(hn::FirstN(d, static_cast<std::size_t>(count)), d, from);
#else
    // Halving stays in registers. A vector load from a buffer just written in pieces would stall.
    if constexpr (hn::MaxLanes(D{}) == 1) {
        return hn::Zero(d);
    } else {
        const hn::Half<D> half;
        const std::int64_t width = widthOf(half);
        const bool fillsHalf = count >= width;
        const std::int64_t skip = fillsHalf ? width : 0;
        const auto rest = loadFirst(half, from + skip, count - skip);
        return fillsHalf ? hn::Combine(d, rest, hn::LoadU(half, from))
                         : hn::Combine(d, hn::Zero(half), rest);
    }
#endif
}

/// As `loadFirst`, with the other lanes taken from `padding`.
template <class D>
HWY_INLINE hn::Vec<D> loadFirstOr(hn::Vec<D> padding, D d, const hn::TFromD<D>* from,
                                  std::int64_t count) {
    return hn::IfThenElse(hn::FirstN(d, static_cast<std::size_t>(count)), loadFirst(d, from, count),
                          padding);
}

/// Stores `count` lanes, from 0 to fewer than a vector, and touches no other memory.
template <class D>
HWY_INLINE void storeFirst([[maybe_unused]] hn::Vec<D> values, [[maybe_unused]] D d,
                           [[maybe_unused]] hn::TFromD<D>* to,
                           [[maybe_unused]] std::int64_t count) {
#if !HWY_MEM_OPS_MIGHT_FAULT && HWY_TARGET != HWY_SCALAR
    hn::BlendedStore(values, hn::FirstN(d, static_cast<std::size_t>(count)), d, to);
#elif HWY_TARGET != HWY_SCALAR
    if constexpr (hn::MaxLanes(D{}) > 1) {
        const hn::Half<D> half;
        const std::int64_t width = widthOf(half);
        auto rest = hn::LowerHalf(half, values);
        if (count >= width) {
            hn::StoreU(rest, half, to);
            rest = hn::UpperHalf(half, values);
            to += width;
            count -= width;
        }
        storeFirst(rest, half, to, count);
    }
#endif
}

/// A whole vector if `count` is enough for one, and otherwise `loadFirst`.
template <class D>
HWY_INLINE hn::Vec<D> loadUpTo(D d, const hn::TFromD<D>* from, std::int64_t count) {
    return HWY_LIKELY(count >= widthOf(d)) ? hn::LoadU(d, from) : loadFirst(d, from, count);
}

template <class D>
HWY_INLINE void storeUpTo(hn::Vec<D> values, D d, hn::TFromD<D>* to, std::int64_t count) {
    if (HWY_LIKELY(count >= widthOf(d))) {
        hn::StoreU(values, d, to);
    } else {
        storeFirst(values, d, to, count);
    }
}

/// The sum of a[i] * b[i], or of a[i] if `b` is null. The sums in the dtype are short, and so
/// accurate.
template <class T>
HWY_INLINE double sumOfProducts(const T* a, const T* b, std::int64_t count) {
    const hn::ScalableTag<T> d;
    double total = 0;
    for (std::int64_t i = 0; i < count;) {
        auto sums = hn::Zero(d);
        for (int term = 0; term < 32 && i < count; ++term, i += widthOf(d)) {
            sums =
                hn::MulAdd(loadUpTo(d, a + i, count - i),
                           b != nullptr ? loadUpTo(d, b + i, count - i) : hn::Set(d, T{1}), sums);
        }
        total += hn::GetLane(hn::SumOfLanes(d, sums));
    }
    return total;
}

}  // namespace nd::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
