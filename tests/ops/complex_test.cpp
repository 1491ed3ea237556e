// The dtypes that only the host has.

#include <complex>
#include <functional>
#include <limits>

#include <nd/nd.hpp>

#include "support/checks.hpp"
#include "support/gradients.hpp"

namespace nd {
namespace {

using Z = std::complex<double>;
using Zs = std::vector<Z>;

TEST(HostDtypes, PromoteAsInNumPyButThatAnIntegerWidensNoFloat) {
    using enum DType;
    const std::vector<std::array<DType, 3>> rows{{UInt16, UInt8, UInt16},
                                                 {UInt16, Int8, Int32},
                                                 {UInt16, Int16, Int32},
                                                 {UInt16, Int64, Int64},
                                                 {UInt32, Int32, Int64},
                                                 {UInt64, Int8, Float64},
                                                 {UInt64, Bool, UInt64},
                                                 {UInt32, Float16, Float16},
                                                 {Complex64, Float64, Complex128},
                                                 {Complex64, Int64, Complex64},
                                                 {Complex128, Complex64, Complex128}};
    for (const auto& [a, b, both] : rows) {
        EXPECT_EQ(promoteTypes(a, b), both);
        EXPECT_EQ(promoteTypes(b, a), both);
    }
    EXPECT_EQ((ones({1}) * Z{0, 1}).dtype(), Complex64);
    EXPECT_EQ((ones({1}, Int32) * Z{0, 1}).dtype(), Complex128);
    EXPECT_EQ((ones({1}, Complex64) * 2.0).dtype(), Complex64);
    EXPECT_EQ(full({}, 1U).dtype(), Int64);
    EXPECT_EQ(iinfo(Int16).min, -32768);
    EXPECT_EQ(iinfo(UInt64).max, UINT64_MAX);
    EXPECT_EQ(finfo(Complex64).eps, 0x1p-23);
}

TEST(UInt64, KeepsItsOrderAndDigitsPastTheSignedRange) {
    constexpr std::uint64_t top = UINT64_MAX;
    const NDArray x = array({top, std::uint64_t{1}, top / 2 + 1});
    EXPECT_EQ(max(x).item<std::uint64_t>(), top);
    EXPECT_VALUES(argmin(x), 1);
    EXPECT_VALUES(argsort(x), 1, 2, 0);
    EXPECT_VALUES(x == top, 1, 0, 0);
    EXPECT_VALUES(x > -1, 1, 1, 1);
    EXPECT_VALUES(x > full({}, INT64_MAX), 1, 0, 1);
    EXPECT_EQ(floorDivide(x, 3)[0].item<std::uint64_t>(), top / 3);
    EXPECT_EQ(astype(array({1e30, -1.0}), DType::UInt64).toVector<std::uint64_t>(),
              (std::vector<std::uint64_t>{top, 0}));
    EXPECT_VALUES(astype(x[0], DType::BFloat16), 0x1p64);
    EXPECT_ERROR(x[0].item<std::int64_t>(), Error, "18446744073709551615 does not fit");
    EXPECT_ERROR(x + -1, Error, "does not fit");
}

TEST(UInt64, IsNoIndexFromTheEnd) {
    const NDArray x = arange(9);
    const NDArray top = array({UINT64_MAX});
    EXPECT_VALUES(take(x, array({std::uint64_t{8}})), 8);
    EXPECT_ERROR(take(x, top), Error, "out of range");
    EXPECT_ERROR(gather(x, top, 0), Error, "out of range");
    EXPECT_ERROR(scatter(x, top, x[0], 0), Error, "out of range");
    EXPECT_ERROR(assignAt(x, {top}, x[0]), Error, "out of range");
}

TEST(ComplexArrays, AreMadeReadMovedAndPrinted) {
    const NDArray z = array({Z{1, 2}, Z{3, -4}});
    EXPECT_EQ(toString(z), "[1+2j, 3-4j]");
    EXPECT_EQ((z * Z{0, 1} + 1).toVector<Z>(), (Zs{{-1, 1}, {5, 3}}));
    EXPECT_EQ(matmul(z, conj(z)).item<Z>(), Z(30));
    EXPECT_EQ(prod(z).item<Z>(), Z(11, 2));
    EXPECT_EQ(pad(flip(z), {1}, {0}).toVector<Z>(), (Zs{0, {3, -4}, {1, 2}}));
    EXPECT_EQ(power(full({}, Z{0, 1}), 2).item<Z>(), Z(-1));
    EXPECT_EQ(sqrt(array({Z{-4, 0.0}, Z{-4, -0.0}})).toVector<Z>(), (Zs{{0, 2}, {0, -2}}));
    z[0].assign(Z{0, 7});
    EXPECT_VALUES(abs(z), 7, 5);
    const NDArray many = makeComplex(arange(6000.0f)[Slice{.step = 2}], 1);
    EXPECT_EQ(many[-1].item<Z>(), Z(5998, 1));
}

TEST(ComplexArrays, HaveAnAbsoluteValueAtEveryScale) {
    const auto check = []<class T>(T) {
        using Limits = std::numeric_limits<T>;
        std::vector<std::complex<T>> numbers;
        std::vector<T> expected;
        for (int e = Limits::min_exponent - Limits::digits; e < Limits::max_exponent - 2; ++e) {
            numbers.emplace_back(std::ldexp(T{3}, e), std::ldexp(T{-4}, e));
            expected.push_back(std::ldexp(T{5}, e));
        }
        numbers.insert(numbers.end(), {{-0.0, 0}, {Limits::quiet_NaN(), -Limits::infinity()}});
        expected.insert(expected.end(), {0, Limits::infinity()});
        EXPECT_EQ(abs(array(numbers)).template toVector<T>(), expected);
    };
    check(0.0F);
    check(0.0);
}

TEST(ComplexArrays, NeverLoseTheirImaginaryPartsSilently) {
    const NDArray z = full({2, 2, 2}, Z{1, 1});
    const NDArray x = ones({2, 2, 2}, DType::Float64);
    const NDArray labels = zeros({2, 2}, DType::Int64);
    const std::vector<std::function<void()>> calls{
        [&] { astype(z, DType::Float64); },
        [&] { x.assign(z); },
        [&] { x.assign(Z{1, 1}); },
        [&] { x += z; },
        [&] { z.toVector<double>(); },
        [&] { less(z, 1); },
        [&] { maximum(x, Z{1, 1}); },
        [&] { floor(z); },
        [&] { relu(z); },
        [&] { max(z); },
        [&] { argsort(z); },
        [&] { median(z); },
        [&] { logsumexp(z); },
        [&] { softmax(z); },
        [&] { layerNorm(z); },
        [&] { instanceNorm(z); },
        [&] { conv(z, x); },
        [&] { attention(z, x, x); },
        [&] { crossEntropy(z, labels); },
        [&] { take(x, z); },
        [&] { fft::rfft(z); },
        [&] { z.setRequiresGrad(); },
        [&] { Generator{1}.normal({1}, 0, 1, DType::Complex64); },
    };
    for (const auto& call : calls) {
        EXPECT_ERROR(call(), Error, "complex") << &call - calls.data();
    }
}

TEST(ComplexArrays, PassGradientsOnToRealArrays) {
    Generator random{1};
    const NDArray a = random.normal({2, 3}, 0, 1, DType::Float64).setRequiresGrad();
    const NDArray b = random.normal({2, 3}, 0, 1, DType::Float64).setRequiresGrad();
    const auto check = [&](const std::function<NDArray(const NDArray&)>& function) {
        test::expectRightGradients({a, b}, [&] {
            const NDArray y = function(makeComplex(a, b));
            return stack({real(y), imag(y)});
        });
    };
    for (NDArray (*const function)(const ArrayOperand&, Out) :
         {exp,  expm1, log,    log1p,  sqrt,   square,  reciprocal, sin,     cos, tan,
          sinh, tanh,  arcsin, arccos, arctan, arcsinh, arccosh,    arctanh, abs, sign}) {
        check([&](const NDArray& z) { return function(z, {}); });
    }
    check([&](const NDArray& z) { return z * conj(z + Z{1, 2}) / (z - a * 3); });
    check([](const NDArray& z) { return power(z, flip(z)) + angle(z); });
    check([&](const NDArray& z) { return matmul(z, transpose(z)) + matmul(z, transpose(a)); });
    check([](const NDArray& z) { return prod(z, 1) + mean(z, 1) + stddev(z, 1); });
    check([](const NDArray& z) { return take(tile(z, {2}), array({0, 4, 4}), 1); });
    check([](const NDArray& z) { return pad(cumsum(z, 1), {1}, {1}, PadMode::Edge); });
}

}  // namespace
}  // namespace nd
