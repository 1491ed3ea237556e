#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

#include "cpu/arithmetic.hpp"
#include "cpu/kernels.hpp"
#include "cpu/threads/team.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/update.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace nd::detail::cpu::HWY_NAMESPACE {
namespace {

/// The step's constants, in the dtype.
template <class T>
struct UpdateStep {
    bool isSgd;
    T beta1;
    T beta2;
    T gradientScale;
    T gradientWeight;
    T squareWeight;
    T stepSize;
    T deviationScale;
    T epsilon;
    T kept;              ///< of the parameter
    T added;             ///< of the parameter, to the gradient
    T smallestGradient;  ///< below this, the weighted square would be subnormal
};

template <class D>
HWY_INLINE hn::Vec<D> flushBelow(D d, hn::TFromD<D> smallest, hn::Vec<D> values) {
    return hn::IfThenZeroElse(hn::Lt(hn::Abs(values), hn::Set(d, smallest)), values);
}

/// Updates one vector of elements. The moments of a parameter whose gradient stays zero decay into
/// subnormals and stick there, where each operation can take 100 times as long; so they become 0.
template <class D, class T>
HWY_INLINE void updateVector(D d, const UpdateStep<T>& step, T* parameter, const T* gradient,
                             T* mean, T* variance) {
    constexpr T smallest = std::numeric_limits<T>::min();
    const auto before = hn::LoadU(d, parameter);
    const auto scaled = hn::Mul(hn::LoadU(d, gradient), hn::Set(d, step.gradientScale));
    const auto slope =
        step.added != 0 ? hn::MulAdd(before, hn::Set(d, step.added), scaled) : scaled;
    if (step.isSgd) {
        const auto velocity =
            flushBelow(d, smallest, hn::MulAdd(hn::LoadU(d, mean), hn::Set(d, step.beta1), slope));
        hn::StoreU(velocity, d, mean);
        hn::StoreU(hn::NegMulAdd(hn::Set(d, step.stepSize), velocity, before), d, parameter);
        return;
    }
    const auto toSquare = flushBelow(d, step.smallestGradient, slope);
    const auto first = flushBelow(d, smallest,
                                  hn::MulAdd(hn::Set(d, step.gradientWeight), slope,
                                             hn::Mul(hn::Set(d, step.beta1), hn::LoadU(d, mean))));
    const auto second =
        flushBelow(d, smallest,
                   hn::MulAdd(hn::Mul(hn::Set(d, step.squareWeight), toSquare), toSquare,
                              hn::Mul(hn::Set(d, step.beta2), hn::LoadU(d, variance))));
    const auto deviation =
        hn::MulAdd(hn::Sqrt(second), hn::Set(d, step.deviationScale), hn::Set(d, step.epsilon));
    const auto moved = hn::NegMulAdd(hn::Set(d, step.stepSize), hn::Div(first, deviation),
                                     hn::Mul(before, hn::Set(d, step.kept)));
    hn::StoreU(first, d, mean);
    hn::StoreU(second, d, variance);
    hn::StoreU(moved, d, parameter);
}

template <class T>
void updateAs(const UpdateCall& call, const UpdatePart& part, std::int64_t begin,
              std::int64_t end) {
    const double smallestSquare = std::numeric_limits<T>::min() / (1 - call.beta2);
    const auto t = static_cast<double>(*part.steps);
    const double rate = part.rate * (call.rateFactor != nullptr ? *call.rateFactor : call.factor);
    const bool isSgd = call.rule == UpdateRule::Sgd;
    const UpdateStep<T> step{
        .isSgd = isSgd,
        .beta1 = static_cast<T>(call.beta1),
        .beta2 = static_cast<T>(call.beta2),
        .gradientScale = static_cast<T>(call.gradientScale),
        .gradientWeight = static_cast<T>(1 - call.beta1),
        .squareWeight = static_cast<T>(1 - call.beta2),
        .stepSize = static_cast<T>(isSgd ? rate : rate / (1 - std::pow(call.beta1, t))),
        .deviationScale = static_cast<T>(1 / std::sqrt(1 - std::pow(call.beta2, t))),
        .epsilon = static_cast<T>(call.epsilon),
        .kept = static_cast<T>(call.rule == UpdateRule::AdamW ? 1 - rate * part.weightDecay : 1),
        .added = static_cast<T>(call.rule == UpdateRule::AdamW ? 0 : part.weightDecay),
        .smallestGradient = static_cast<T>(std::sqrt(smallestSquare))};
    auto* parameter = static_cast<T*>(part.parameter);
    const auto* gradient = static_cast<const T*>(part.gradient);
    auto* mean = static_cast<T*>(part.mean);
    auto* variance = static_cast<T*>(isSgd ? part.mean : part.variance);

    const hn::ScalableTag<T> d;
    std::int64_t i = begin;
    for (; i + widthOf(d) <= end; i += widthOf(d)) {
        updateVector(d, step, parameter + i, gradient + i, mean + i, variance + i);
    }
    for (; i < end; ++i) {
        updateVector(hn::CappedTag<T, 1>{}, step, parameter + i, gradient + i, mean + i,
                     variance + i);
    }
}

void updateRange(const UpdateCall& call, const UpdatePart& part, std::int64_t begin,
                 std::int64_t end) {
    if (call.dtype == DType::Float32) {
        updateAs<float>(call, part, begin, end);
    } else {
        updateAs<double>(call, part, begin, end);
    }
}

}  // namespace
}  // namespace nd::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nd::detail::cpu {

HWY_EXPORT(updateRange);

void update(const UpdateCall& call) {
    constexpr std::int64_t block = 64;            // whole vectors and cache lines
    constexpr std::int64_t grain = 8192 / block;  // about 3 us of work
    for (const UpdatePart& part : call.parts) {
        ++*part.steps;
        parallelFor(partsOf(part.count, block), grain, [&](std::int64_t begin, std::int64_t end) {
            HWY_DYNAMIC_DISPATCH(updateRange)(call, part, begin * block,
                                              std::min(end * block, part.count));
        });
    }
}

}  // namespace nd::detail::cpu
#endif
