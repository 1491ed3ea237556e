// Holds each inexact elementwise op to its bound, against long double.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <ostream>
#include <random>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "cpu/kernel_support.hpp"
#include "cpu/kernels.hpp"
#include "cpu/test_array.hpp"

namespace nd::test {
namespace {

using detail::MapOp;
using enum MapOp;

Value sigmoid(Value x) {
    return 1 / (1 + std::exp(-x));
}

Value silu(Value x) {
    return std::isinf(x) && x < 0 ? -0.0L : x * sigmoid(x);
}

// The square in the tail's exponent would magnify even a long double's rounding to an ulp of
// double, so the part of the argument that rounding loses is put back along the tail's slope.
Value gelu(Value x) {
    if (std::isinf(x) && x < 0) {
        return -0.0L;
    }
    constexpr Value scale = -0x1.6a09e667f3bcdp-1L;
    constexpr Value scaleError = 0x1.bdd3413b26456p-55L;
    const Value t = x * scale;
    const Value lost = std::abs(x) < 50 ? std::fma(x, scale, -t) + x * scaleError : 0;
    return x / 2 * (std::erfc(t) - 2 * std::numbers::inv_sqrtpi_v<Value> * std::exp(-t * t) * lost);
}

Value softplus(Value x) {
    return x > 100 ? x : std::log1p(std::exp(x));
}

Value elu(Value x, Value alpha) {
    return x > 0 ? x : alpha * std::expm1(x);
}

Value floorRemainder(Value a, Value b) {
    const Value truncated = std::fmod(a, b);
    if (truncated == 0) {
        return std::copysign(0.0L, b);
    }
    return std::signbit(truncated) == std::signbit(b) ? truncated : truncated + b;
}

Value floorDivide(Value a, Value b) {
    if (b == 0) {
        return a / b;
    }
    if (std::isinf(a) || (std::isinf(b) && a != 0)) {
        return std::isfinite(a) ? -Value(std::signbit(a) != std::signbit(b)) + 0
                                : std::numeric_limits<Value>::quiet_NaN();
    }
    const Value whole = std::floor(a / b);
    return std::fma(whole, b, -a) * b > 0 ? whole - 1 : whole;
}

/// The largest error of an op, in units in the last place of the exact result.
struct Bound {
    const char* name;
    MapOp op;
    double float32;
    double float64;
    Value (*unary)(Value) = nullptr;
    Value (*binary)(Value, Value) = nullptr;

    friend std::ostream& operator<<(std::ostream& out, const Bound& bound) {
        return out << bound.name;
    }
};

// Each bound is the worst error found in 800,000 arguments on each target, rounded up with a
// margin. floorDivide takes NumPy's steps, which are exact until the quotient nears the last digit.
// clang-format off
const std::vector<Bound> bounds{
    {"sqrt",        Sqrt,        0.5, 0.5, std::sqrt},
    {"exp",         Exp,         1.5, 1.5, std::exp},
    {"expm1",       Expm1,       2.0, 3.0, std::expm1},
    {"log",         Log,         1.5, 1.5, std::log},
    {"log1p",       Log1p,       3.0, 3.0, std::log1p},
    {"log2",        Log2,        2.0, 2.0, std::log2},
    {"log10",       Log10,       2.5, 2.5, std::log10},
    {"sin",         Sin,         3.0, 3.0, std::sin},
    {"cos",         Cos,         3.0, 3.0, std::cos},
    {"tan",         Tan,         5.0, 5.0, std::tan},
    {"arcsin",      Arcsin,      3.0, 3.0, std::asin},
    {"arccos",      Arccos,      2.0, 2.0, std::acos},
    {"arctan",      Arctan,      3.0, 3.0, std::atan},
    {"sinh",        Sinh,        3.0, 3.0, std::sinh},
    {"cosh",        Cosh,        2.5, 2.5, std::cosh},
    {"tanh",        Tanh,        3.0, 3.0, std::tanh},
    {"erf",         Erf,         1.5, 1.5, std::erf},
    {"sigmoid",     Sigmoid,     3.0, 3.0, sigmoid},
    {"silu",        Silu,        4.0, 4.0, silu},
    {"gelu",        Gelu,        8.0, 8.0, gelu},
    {"softplus",    Softplus,    4.0, 4.0, softplus},
    {"elu",         Elu,         3.0, 3.0, nullptr, elu},
    {"arctan2",     Arctan2,     2.0, 1.0, nullptr, std::atan2},
    {"power",       Power,       1.0, 1.0, nullptr, std::pow},
    {"remainder",   Remainder,   0.5, 0.5, nullptr, floorRemainder},
    {"floorDivide", FloorDivide, 3.0, 3.0, nullptr, floorDivide},
};
// clang-format on

template <class T>
std::vector<T> specialValues() {
    using Limits = std::numeric_limits<T>;
    std::vector<T> values{0, Limits::denorm_min(), Limits::min(), T{0.5}, 1, 2, 3, 7};
    values.insert(values.end(), {Limits::max(), Limits::infinity(), Limits::quiet_NaN()});
    for (const T value : std::vector(values)) {
        values.push_back(-value);
    }
    return values;
}

// Special values, every exponent, the ranges in which functions bend, overflow and underflow, and
// the neighbours of their zeros and poles.
template <class T>
std::vector<T> sweep() {
    using Limits = std::numeric_limits<T>;
    std::mt19937_64 random{1};
    const auto fraction = [&] { return static_cast<T>(static_cast<Value>(random()) * 0x1p-64L); };
    std::vector<T> values = specialValues<T>();
    const auto addBothSigns = [&](T value) { values.insert(values.end(), {value, -value}); };
    for (int e = Limits::min_exponent - Limits::digits; e < Limits::max_exponent; ++e) {
        addBothSigns(std::ldexp(1 + fraction(), e));
    }
    for (const T limit : {T{1}, T{4}, T{16}, T{40}, std::log(Limits::max()) * T{1.3f}}) {
        for (int i = 0; i < 1000; ++i) {
            addBothSigns(limit * fraction());
        }
    }
    std::vector<T> landmarks{1, std::log(Limits::max()), -std::log(Limits::denorm_min())};
    for (int i = 1; i < 100'000; i += 1 + i / 16) {
        landmarks.push_back(static_cast<T>(i * std::numbers::pi_v<Value> / 2));
    }
    for (const T landmark : landmarks) {
        for (const T towards : {T{0}, landmark, Limits::max()}) {
            addBothSigns(std::nextafter(landmark, towards));
        }
    }
    return values;
}

// Infinite where NaN, an exact zero or infinity, or a sign is wrong.
template <class T>
double ulpsOff(T got, Value exact) {
    using Limits = std::numeric_limits<T>;
    constexpr double wrong = std::numeric_limits<double>::infinity();
    if (std::isnan(exact) || std::isnan(got)) {
        return std::isnan(exact) && std::isnan(got) ? 0 : wrong;
    }
    if (std::signbit(got) != std::signbit(exact)) {
        return wrong;
    }
    if (exact == 0 || std::isinf(exact)) {
        return got == exact ? 0 : wrong;
    }
    const Value overflow = std::ldexp(1.0L, Limits::max_exponent);
    const Value wanted = std::min(std::abs(exact), overflow);
    const int exponent =
        std::clamp(std::ilogb(wanted), Limits::min_exponent - 1, Limits::max_exponent - 1);
    const Value error = std::min<Value>(std::abs(got), overflow) - wanted;
    return static_cast<double>(std::ldexp(std::abs(error), Limits::digits - 1 - exponent));
}

template <class T>
void expectWithin(double limit, const Bound& bound) {
    std::vector<T> first = sweep<T>();
    std::vector<T> second = first;
    std::ranges::shuffle(second, std::mt19937{2});
    for (const T a : specialValues<T>()) {
        for (const T b : specialValues<T>()) {
            first.push_back(a);
            second.push_back(b);
        }
    }
    std::vector<Value> exact(first.size());
    for (std::size_t i = 0; i < first.size(); ++i) {
        exact[i] = bound.unary ? bound.unary(first[i]) : bound.binary(first[i], second[i]);
    }

    const std::int64_t count = std::ssize(first);
    const std::int64_t stride = 1;
    const std::array in{detail::Strided{first.data(), dtypeOf<T>(), &stride},
                        detail::Strided{second.data(), dtypeOf<T>(), &stride}};
    onEachTarget([&] {
        std::vector<T> out(first.size());
        detail::cpu::map(bound.op, dtypeOf<T>(), {&count, 1}, {in.data(), bound.unary ? 1U : 2U},
                         {out.data(), dtypeOf<T>(), &stride});
        std::vector<double> errors(out.size());
        std::ranges::transform(out, exact, errors.begin(), ulpsOff<T>);
        const auto worst = std::ranges::max_element(errors) - errors.begin();
        EXPECT_LE(errors[worst], limit) << dtypeOf<T>() << " at " << first[worst] << ", "
                                        << second[worst] << ": " << out[worst];
    });
}

using Accuracy = testing::TestWithParam<Bound>;

TEST_P(Accuracy, StaysWithinItsBound) {
    expectWithin<float>(GetParam().float32, GetParam());
    expectWithin<double>(GetParam().float64, GetParam());
}

TEST(Activations, GiveAnElementTheSameBitsBesideAnyNeighbours) {
    const std::vector<float> values = sweep<float>();
    for (const MapOp op : {Silu, Gelu}) {
        const auto apply = [&](const float* in, std::int64_t count) {
            std::vector<std::uint32_t> bits(count);
            const std::int64_t stride = 1;
            const detail::Strided input{const_cast<float*>(in), DType::Float32, &stride};
            detail::cpu::map(op, DType::Float32, {&count, 1}, {&input, 1},
                             {bits.data(), DType::Float32, &stride});
            return bits;
        };
        onEachTarget([&] {
            const std::vector<std::uint32_t> together = apply(values.data(), std::ssize(values));
            for (std::size_t i = 0; i < values.size(); ++i) {
                ASSERT_EQ(apply(&values[i], 1)[0], together[i]) << values[i];
            }
        });
    }
}

INSTANTIATE_TEST_SUITE_P(Map, Accuracy, testing::ValuesIn(bounds),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace nd::test
