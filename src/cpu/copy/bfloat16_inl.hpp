// Between vectors of float32 and of bfloat16.
#if defined(ND_CPU_BFLOAT16_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef ND_CPU_BFLOAT16_INL_HPP
#undef ND_CPU_BFLOAT16_INL_HPP
#else
#define ND_CPU_BFLOAT16_INL_HPP
#endif

#include <cstdint>

#include <hwy/highway.h>

#include "cpu/simd_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace nd::detail::cpu::HWY_NAMESPACE {

/// The steps of BFloat16's constructor. Highway's own conversion truncates in some versions.
template <class V>
HWY_INLINE V roundToBFloat16(V x) {
    const hn::RebindToUnsigned<hn::DFromV<V>> d;
    const auto word = hn::BitCast(d, x);
    const auto isOdd = hn::And(hn::ShiftRight<16>(word), hn::Set(d, 1));
    const auto rounded =
        hn::IfThenElse(hn::RebindMask(d, hn::IsNaN(x)), hn::Or(word, hn::Set(d, 0x400000)),
                       hn::Add(hn::Add(word, hn::Set(d, 0x7fff)), isOdd));
    return hn::BitCast(hn::DFromV<V>{}, hn::And(rounded, hn::Set(d, 0xffff0000)));
}

/// The same, as the bits of each number.
template <class V>
HWY_INLINE auto narrowToBFloat16(V x) {
    using D = hn::DFromV<V>;
    const auto bits =
        hn::ShiftRight<16>(hn::BitCast(hn::RebindToUnsigned<D>{}, roundToBFloat16(x)));
    return hn::DemoteTo(hn::Rebind<std::uint16_t, D>{}, hn::BitCast(hn::RebindToSigned<D>{}, bits));
}

/// The two numbers in each word.
template <class V>
HWY_INLINE auto lowerBFloat16(V pairs) {
    return hn::BitCast(hn::Rebind<float, hn::DFromV<V>>{}, hn::ShiftLeft<16>(pairs));
}

template <class V>
HWY_INLINE auto upperBFloat16(V pairs) {
    return hn::BitCast(hn::Rebind<float, hn::DFromV<V>>{},
                       hn::And(pairs, hn::Set(hn::DFromV<V>{}, ~0xffff)));
}

}  // namespace nd::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
