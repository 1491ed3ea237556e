#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "backend/elements.hpp"
#include "cpu/arithmetic.hpp"
#include "cpu/kernels.hpp"
#include "cpu/threads/team.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/normalization/softmax_gradient.cpp"
#include <hwy/foreach_target.h>

#include "cpu/elementwise/math_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace nd::detail::cpu::HWY_NAMESPACE {
namespace {

template <class T>
void softmaxGradientAs(const SoftmaxGradientCall& call, std::int64_t begin, std::int64_t end) {
    const hn::ScalableTag<T> d;
    const bool isLog = call.kind == SoftmaxKind::Log;
    const std::int64_t length = call.length;
    for (std::int64_t row = begin; row < end; ++row) {
        const T* const y = static_cast<const T*>(call.result.data) + row * length;
        const T* const g = static_cast<const T*>(call.gradient) + row * length;
        T* const out = static_cast<T*>(call.out) + row * length;
        double total = sumOfProducts(g, isLog ? nullptr : y, length);
        if (std::isnan(total) && !isLog) {
            total =
                std::inner_product(g, g + length, y, 0.0, std::plus{}, detail::chainProductOf<T>);
        }
        const auto sum = hn::Set(d, static_cast<T>(total));
        for (std::int64_t i = 0; i < length; i += widthOf(d)) {
            const auto result = loadUpTo(d, y + i, length - i);
            const auto slope = loadUpTo(d, g + i, length - i);
            storeUpTo(isLog ? hn::Sub(slope, chainProductOf(d, Math<T>::exp(result), sum))
                            : chainProductOf(d, hn::Sub(slope, sum), result),
                      d, out + i, length - i);
        }
    }
}

template <class T>
void pickedGradientAs(const SoftmaxGradientCall& call, std::int64_t begin, std::int64_t end) {
    const hn::ScalableTag<T> d;
    const std::int64_t length = call.length;
    for (std::int64_t row = begin; row < end; ++row) {
        const T* const y = static_cast<const T*>(call.result.data) + row * length;
        const T g = static_cast<const T*>(call.gradient)[row * call.pickStride];
        T* const out = static_cast<T*>(call.out) + row * length;
        for (std::int64_t i = 0; i < length; i += widthOf(d)) {
            const auto share = Math<T>::exp(loadUpTo(d, y + i, length - i));
            storeUpTo(hn::Sub(hn::Zero(d), chainProductOf(d, share, hn::Set(d, g))), d, out + i,
                      length - i);
        }
        out[static_cast<const std::int64_t*>(call.picks)[row]] += g;
    }
}

void softmaxGradientRows(const SoftmaxGradientCall& call, std::int64_t begin, std::int64_t end) {
    const bool isFloat = call.result.dtype == DType::Float32;
    if (call.picks != nullptr) {
        (isFloat ? pickedGradientAs<float> : pickedGradientAs<double>)(call, begin, end);
    } else {
        (isFloat ? softmaxGradientAs<float> : softmaxGradientAs<double>)(call, begin, end);
    }
}

}  // namespace
}  // namespace nd::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nd::detail::cpu {

HWY_EXPORT(softmaxGradientRows);

void softmaxGradient(const SoftmaxGradientCall& call) {
    constexpr std::int64_t grain = 16384;  // elements; about 4 us of work
    if (call.length > 0) {
        parallelFor(call.rows, partsOf(grain, call.length),
                    [&](std::int64_t begin, std::int64_t end) {
                        HWY_DYNAMIC_DISPATCH(softmaxGradientRows)(call, begin, end);
                    });
    }
}

}  // namespace nd::detail::cpu
#endif
