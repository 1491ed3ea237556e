// The machine that runs the steps of a `VectorRun`.

#include "cpu/chain/vector_run.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/chain/vector_run_kernel.cpp"
#include <hwy/foreach_target.h>

#include <hwy/cache_control.h>

#include "cpu/elementwise/arithmetic_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace nd::detail::cpu::HWY_NAMESPACE {
namespace {

using A = Arithmetic<float>;
using V = A::V;
using Code = VectorRun::Code;

constexpr A::D tag;
constexpr std::size_t width = hn::MaxLanes(tag);

/// With 16 vectors, chains over many arrays took up to three times as long on Zen 5.
class Accumulator {
public:
    static constexpr std::size_t vectors = 8;
    static constexpr std::int64_t columns = vectors * width;

    // Empty braces would leave NEON's vectors undefined.
    HWY_INLINE Accumulator() {
#pragma GCC unroll 8
        for (V& x : values_) {
            x = hn::Zero(tag);
        }
    }

    template <auto op>
    HWY_INLINE void apply() {
#pragma GCC unroll 8
        for (V& x : values_) {
            x = op(x);
        }
    }

    template <auto op, bool IsSecond = false>
    HWY_INLINE void combine(const float* other, bool repeats) {
        if (repeats) {
            const V y = hn::Set(tag, *other);
#pragma GCC unroll 8
            for (V& x : values_) {
                x = IsSecond ? op(y, x) : op(x, y);
            }
            return;
        }
#pragma GCC unroll 8
        for (std::size_t k = 0; k < vectors; ++k) {
            const V y = hn::LoadU(tag, other + k * width);
            values_[k] = IsSecond ? op(y, values_[k]) : op(values_[k], y);
        }
    }

    HWY_INLINE void store(float* to, bool pastCaches) const {
        if (pastCaches && reinterpret_cast<std::uintptr_t>(to) % sizeof(V) == 0) {
#pragma GCC unroll 8
            for (std::size_t k = 0; k < vectors; ++k) {
                hn::Stream(values_[k], tag, to + k * width);
            }
            return;
        }
#pragma GCC unroll 8
        for (std::size_t k = 0; k < vectors; ++k) {
            hn::StoreU(values_[k], tag, to + k * width);
        }
    }

    // Unrolled, this makes a large chain half again as slow on Zen 5.
    static HWY_INLINE void prefetch(const float* place) {
        constexpr std::int64_t ahead = 1024;
        constexpr std::int64_t line = 16;
#pragma GCC unroll 1
        for (std::int64_t column = 0; column < columns; column += line) {
            __builtin_prefetch(place + ahead + column);
        }
    }

private:
    V values_[vectors];  // NOLINT(modernize-avoid-c-arrays): it has to stay in registers
};
static_assert(VectorRun::columnUnit % Accumulator::columns == 0);

V second(V /*x*/, V y) {
    return y;
}

/// A step with its place in one row.
struct PlacedStep {
    float* data;
    std::uint32_t mask;  ///< for the column, which an element that repeats ignores
    Code code;
    bool repeats;
};

// clang-format off
HWY_INLINE void runStep(Code code, float* place, bool repeats, Accumulator& x) {
    switch (code) {
        case Code::Prefetch:        return Accumulator::prefetch(place);
        case Code::Load:            return x.combine<second>(place, repeats);
        case Code::Store:           return x.store(place, false);
        case Code::StorePastCaches: return x.store(place, true);
        case Code::Negative:        return x.apply<A::negative>();
        case Code::Abs:             return x.apply<A::abs>();
        case Code::Square:          return x.apply<A::square>();
        case Code::Sqrt:            return x.apply<A::sqrt>();
        case Code::Relu:            return x.apply<A::relu>();
        case Code::Add:             return x.combine<A::add>(place, repeats);
        case Code::Subtract:        return x.combine<A::subtract>(place, repeats);
        case Code::SubtractFrom:    return x.combine<A::subtract, true>(place, repeats);
        case Code::Multiply:        return x.combine<A::multiply>(place, repeats);
        case Code::Divide:          return x.combine<A::divide>(place, repeats);
        case Code::DivideInto:      return x.combine<A::divide, true>(place, repeats);
        case Code::ChainProduct:    return x.combine<A::chainProduct>(place, repeats);
        case Code::Maximum:         return x.combine<A::maximum>(place, repeats);
        case Code::MaximumSecond:   return x.combine<A::maximum, true>(place, repeats);
        case Code::Minimum:         return x.combine<A::minimum>(place, repeats);
        case Code::MinimumSecond:   return x.combine<A::minimum, true>(place, repeats);
    }
    __builtin_unreachable();
}
// clang-format on

HWY_FLATTEN void runSteps(std::span<const VectorRun::Step> steps, BlockSize size,
                          const Plane* planes) {
    std::array<PlacedStep, VectorRun::mostSteps> placed;
    for (std::int64_t row = 0; row < size.rows; ++row) {
        PlacedStep* end = placed.data();
        for (const VectorRun::Step& step : steps) {
            *end++ = {planes[step.value].at<float>(row), step.repeats ? 0 : ~0U, step.code,
                      step.repeats};
        }
        Accumulator x;
        for (std::uint32_t column = 0; column < size.columns; column += Accumulator::columns) {
            for (const PlacedStep& step : std::span{placed.data(), end}) {
                runStep(step.code, step.data + (column & step.mask), step.repeats, x);
            }
        }
    }
}

}  // namespace
}  // namespace nd::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nd::detail::cpu {

HWY_EXPORT(runSteps);

void VectorRun::run(std::span<const Step> steps, BlockSize size, const Plane* planes) {
    HWY_DYNAMIC_DISPATCH(runSteps)(steps, size, planes);
}

void VectorRun::finishStores() {
    hwy::FlushStream();
}

}  // namespace nd::detail::cpu
#endif
