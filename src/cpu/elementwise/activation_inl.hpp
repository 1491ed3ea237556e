// The smooth activations that networks spend time in. Each is a long chain of dependent steps,
// which would leave a CPU idle, so its usual arguments take those steps several vectors at a time.
// tests/cpu/elementwise/accuracy_test.cpp holds each to its bound.
#if defined(ND_CPU_ACTIVATION_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef ND_CPU_ACTIVATION_INL_HPP
#undef ND_CPU_ACTIVATION_INL_HPP
#else
#define ND_CPU_ACTIVATION_INL_HPP
#endif

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "cpu/elementwise/exp_inl.hpp"
#include "cpu/elementwise/map.hpp"

HWY_BEFORE_NAMESPACE();
namespace nd::detail::cpu::HWY_NAMESPACE {

/// x / (1 + e^-x)
template <class T>
struct Silu {
    using Exp = Exponential<T>;
    using V = typename Exp::V;
    static constexpr hn::ScalableTag<T> d{};
    static constexpr T limit = Exp::ordinaryLimit;

    template <std::size_t N>
    static HWY_INLINE std::array<V, N> ordinary(const std::array<V, N>& x) {
        const auto parts =
            inLockstep<N>([&](std::size_t i) HWY_ATTR { return Exp::split(hn::Neg(x[i])); });
        const auto powers =
            inLockstep<N>([&](std::size_t i) HWY_ATTR { return Exp::ofRemainder(parts[i].r); });
        return inLockstep<N>([&](std::size_t i) HWY_ATTR {
            return hn::Div(x[i], hn::MulAdd(powers[i], parts[i].scale, hn::Set(d, 1)));
        });
    }

    /// For x below the limit, where 1 + e^x is 1.
    static HWY_INLINE V tail(V x) {
        return Exp::expTimes(x, hn::Max(x, hn::Set(d, std::numeric_limits<T>::lowest())));
    }
};

/// The normal distribution's tail beyond a is e^(-a^2 / 2) p(a) / q(a), a minimax fit with a
/// relative error of 2.6e-8. Unlike 1 + erf, it keeps its digits for negative x.
class Gelu {
public:
    using Exp = Exponential<float>;
    using V = Exp::V;
    static constexpr float limit = 13;  // whose exponent, -84.5, is ordinary

    template <std::size_t N>
    static HWY_INLINE std::array<V, N> ordinary(const std::array<V, N>& x) {
        const auto parts = inLockstep<N>([&](std::size_t i) HWY_ATTR {
            const V square = hn::Mul(x[i], x[i]);
            Exp::Parts own = Exp::split(hn::Mul(square, of(-0.5)));
            own.r = hn::NegMulAdd(roundingOfSquare(x[i], square), of(0.5), own.r);
            return own;
        });
        const auto factors =
            inLockstep<N>([&](std::size_t i) HWY_ATTR { return factorFor(hn::Abs(x[i])); });
        const auto powers = inLockstep<N>([&](std::size_t i) HWY_ATTR {
            return hn::Mul(Exp::ofRemainder(parts[i].r), parts[i].scale);
        });
        return inLockstep<N>([&](std::size_t i) HWY_ATTR {
            return hn::CopySignToAbs(
                hn::Abs(hn::NegMulAdd(factors[i], powers[i], hn::Max(x[i], of(0)))), x[i]);
        });
    }

    /// For x below the limit.
    static HWY_INLINE V tail(V x) {
        const V a = hn::Min(hn::Abs(x), of(15));  // from where on the tail is 0
        const V square = hn::Mul(a, a);
        const V correction = hn::MulSub(roundingOfSquare(a, square), of(0.5), of(1));
        return Exp::expTimes(hn::Mul(square, of(-0.5)), hn::Mul(factorFor(a), correction));
    }

private:
    static constexpr hn::ScalableTag<float> d{};

    static HWY_INLINE V of(float value) { return hn::Set(d, value); }

    /// a p(a) / q(a)
    static HWY_INLINE V factorFor(V a) {
        const V p = horner(a, 0.5f, 0.43857774f, 0.18343818f, 0.040699586f, 0.004125287f);
        const V q = horner(a, 1.0f, 1.6750404f, 1.2033609f, 0.47000396f, 0.10202506f, 0.010340444f);
        return hn::Div(hn::Mul(a, p), q);
    }

    /// a^2 - square, which the exponential would magnify up to 100 times.
    static HWY_INLINE V roundingOfSquare(V a, V square) {
#if HWY_NATIVE_FMA
        return hn::MulSub(a, a, square);
#else
        const hn::RebindToUnsigned<decltype(d)> bits;
        const V high = hn::And(a, hn::BitCast(d, hn::Set(bits, 0xfffff000U)));  // squares exactly
        return hn::MulAdd(hn::Sub(a, high), hn::Add(a, high), hn::MulSub(high, high, square));
#endif
    }
};

/// The kernel for one of the above. Each is x itself above its limit.
template <class T, class Function>
class ActivationLoop {
    static constexpr hn::ScalableTag<T> d{};
    using V = hn::Vec<hn::ScalableTag<T>>;
    static constexpr std::size_t abreast = 3;  // as many as 16 registers hold

    static HWY_INLINE auto isOrdinary(V x) {
        return hn::Le(hn::Abs(x), hn::Set(d, Function::limit));
    }

    // An ordinary lane gets the same bits whatever its neighbours are.
    static HWY_INLINE V ofAny(V x) {
        const V usual = Function::ordinary(std::array{hn::IfThenElseZero(isOrdinary(x), x)})[0];
        if (HWY_LIKELY(hn::AllTrue(d, isOrdinary(x)))) {
            return usual;
        }
        const auto isNegative = hn::Lt(x, hn::Zero(d));
        const V extreme =
            hn::IfThenElse(isNegative, Function::tail(hn::IfThenElseZero(isNegative, x)), x);
        return hn::IfThenElse(isOrdinary(x), usual, extreme);
    }

    static HWY_NOINLINE void runSingly(const T* in, T* out, std::int64_t count) {
        for (std::int64_t i = 0; i < count; i += widthOf(d)) {
            storeUpTo(ofAny(loadUpTo(d, in + i, count - i)), d, out + i, count - i);
        }
    }

    static HWY_INLINE void runRow(const T* in, T* out, std::int64_t count) {
        const std::int64_t step = std::int64_t{abreast} * widthOf(d);
        for (; count >= step; count -= step, in += step, out += step) {
            const auto x = inLockstep<abreast>(
                [&](std::size_t i) HWY_ATTR { return hn::LoadU(d, in + i * hn::Lanes(d)); });
            if (HWY_UNLIKELY(!hn::AllTrue(
                    d, hn::And(hn::And(isOrdinary(x[0]), isOrdinary(x[1])), isOrdinary(x[2]))))) {
                runSingly(in, out, step);
                continue;
            }
            const auto y = Function::ordinary(x);
            HWY_UNROLL(3)
            for (std::size_t i = 0; i < abreast; ++i) {
                hn::StoreU(y[i], d, out + i * hn::Lanes(d));
            }
        }
        if (count > 0) {
            runSingly(in, out, count);
        }
    }

    static HWY_FLATTEN void run(const Block& block) {
        for (std::int64_t row = 0; row < block.size.rows; ++row) {
            runRow(block.in[0].at<T>(row), block.out.at<T>(row), block.size.columns);
        }
    }

public:
    static constexpr MapKernel kernel{run, polynomialGrain, dtypeOf<T>(), dtypeOf<T>()};
};

}  // namespace nd::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
