// The absolute value of complex numbers on vectors, since most spectra go through it.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "cpu/elementwise/map.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/elementwise/map_magnitude.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace nd::detail::cpu::HWY_NAMESPACE {
namespace {

/// One vector of results. A number whose squares leave the range goes to the C library.
template <class T>
HWY_INLINE void storeMagnitudes(const T* parts, T* out) {
    using Limits = std::numeric_limits<T>;
    const hn::ScalableTag<T> d;
    hn::Vec<decltype(d)> re;
    hn::Vec<decltype(d)> im;
    hn::LoadInterleaved2(d, parts, re, im);
    const auto squares = hn::MulAdd(re, re, hn::Mul(im, im));
    const auto isSafe =
        hn::Or(hn::And(hn::Gt(squares, hn::Set(d, Limits::min() / Limits::epsilon())),
                       hn::Lt(squares, hn::Set(d, Limits::max()))),
               hn::Eq(hn::Or(re, im), hn::Zero(d)));
    hn::StoreU(hn::IfThenElse(isSafe, hn::Sqrt(squares), hn::Set(d, T{-1})), d, out);
    if (!hn::AllTrue(d, isSafe)) {
        for (std::int64_t i = 0; i < widthOf(d); ++i) {
            out[i] = out[i] < 0 ? std::hypot(parts[2 * i], parts[2 * i + 1]) : out[i];
        }
    }
}

template <class T>
void mapMagnitudes(const Block& block) {
    constexpr auto lanes = static_cast<std::int64_t>(hn::MaxLanes(hn::ScalableTag<T>{}));
    const std::int64_t left = block.size.columns % lanes;
    const std::int64_t whole = block.size.columns - left;
    for (std::int64_t row = 0; row < block.size.rows; ++row) {
        const T* const parts = block.in[0].at<T>(row);
        T* const out = block.out.at<T>(row);
        for (std::int64_t i = 0; i < whole; i += lanes) {
            storeMagnitudes(parts + 2 * i, out + i);
        }
        if (left > 0) {
            std::array<T, 2 * lanes> padded{};
            std::array<T, lanes> results{};
            std::copy_n(parts + 2 * whole, 2 * left, padded.data());
            storeMagnitudes(padded.data(), results.data());
            std::copy_n(results.data(), left, out + whole);
        }
    }
}

const MapKernel* magnitudeMapFor(DType parts) {
    using enum DType;
    static constexpr MapKernel narrow{mapMagnitudes<float>, polynomialGrain, Float32, Complex64};
    static constexpr MapKernel wide{mapMagnitudes<double>, polynomialGrain, Float64, Complex128};
    return parts == Float32 ? &narrow : &wide;
}

}  // namespace
}  // namespace nd::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nd::detail::cpu {

HWY_EXPORT(magnitudeMapFor);

const MapKernel* findMagnitudeMap(DType parts) {
    return HWY_DYNAMIC_DISPATCH(magnitudeMapFor)(parts);
}

}  // namespace nd::detail::cpu
#endif
