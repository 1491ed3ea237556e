// Elementwise ops on complex numbers. The C library gives the branch cuts and special values of
// C99's Annex G, which are those of NumPy.

#include <cmath>
#include <complex>
#include <numbers>

#include "cpu/elementwise/plain_loop.hpp"

namespace nd::detail::cpu {
namespace {

// clang-format off
template <class T>
struct ComplexOps {
    using Z = std::complex<T>;

    static Z make(T real, T imag) { return {real, imag}; }
    static T real(Z z) { return z.real(); }
    static T imag(Z z) { return z.imag(); }
    static Z conj(Z z) { return std::conj(z); }
    static Z negative(Z z) { return -z; }
    static Z round(Z z) { return {std::nearbyint(z.real()), std::nearbyint(z.imag())}; }
    static Z add(Z a, Z b) { return a + b; }
    static Z subtract(Z a, Z b) { return a - b; }
    static Z divide(Z a, Z b) { return a / b; }
    static Z reciprocal(Z z) { return Z{1} / z; }
    static Z square(Z z) { return multiply(z, z); }
    static Z chainProduct(Z a, Z b) { return a == Z{} || b == Z{} ? Z{} : multiply(a, b); }
    static Z chainQuotient(Z a, Z b) { return a == Z{} || isInf(b) ? Z{} : a / b; }
    static Z where(bool condition, Z a, Z b) { return condition ? a : b; }
    static bool equal(Z a, Z b) { return a == b; }
    static bool notEqual(Z a, Z b) { return a != b; }
    static bool isNan(Z z) { return std::isnan(z.real()) || std::isnan(z.imag()); }
    static bool isInf(Z z) { return std::isinf(z.real()) || std::isinf(z.imag()); }
    static bool isFinite(Z z) { return std::isfinite(z.real()) && std::isfinite(z.imag()); }
    static Z sqrt(Z z) { return std::sqrt(z); }
    static Z exp(Z z) { return std::exp(z); }
    static Z log(Z z) { return std::log(z); }
    static Z log2(Z z) { return std::log(z) * std::numbers::log2e_v<T>; }
    static Z log10(Z z) { return std::log(z) * std::numbers::log10e_v<T>; }
    static Z sin(Z z) { return std::sin(z); }
    static Z cos(Z z) { return std::cos(z); }
    static Z tan(Z z) { return std::tan(z); }
    static Z arcsin(Z z) { return std::asin(z); }
    static Z arccos(Z z) { return std::acos(z); }
    static Z arctan(Z z) { return std::atan(z); }
    static Z sinh(Z z) { return std::sinh(z); }
    static Z cosh(Z z) { return std::cosh(z); }
    static Z arcsinh(Z z) { return std::asinh(z); }
    static Z arccosh(Z z) { return std::acosh(z); }
    static Z arctanh(Z z) { return std::atanh(z); }
    // clang-format on

    // The textbook formula, as in NumPy. That of std::complex has a branch for infinities.
    static Z multiply(Z a, Z b) {
        return {a.real() * b.real() - a.imag() * b.imag(),
                a.real() * b.imag() + a.imag() * b.real()};
    }

    // The signs of the zeros in these two are those of the array API standard.
    static Z tanh(Z z) {
        const Z y = std::tanh(z);
        return std::isinf(z.real()) ? Z{y.real(), std::copysign(T{0}, z.imag())} : y;
    }

    static Z expm1(Z z) {
        if (!(std::abs(z.real()) < 1) || !std::isfinite(z.imag())) {
            return std::exp(z) - T{1};
        }
        const T half = std::sin(z.imag() / 2);
        return {std::expm1(z.real()) * std::cos(z.imag()) - 2 * half * half + 0,
                std::exp(z.real()) * std::sin(z.imag())};
    }

    static Z log1p(Z z) {
        if (!(std::norm(z) < T{0.25})) {
            return std::log(z + T{1});
        }
        return {std::log1p(z.real() * (z.real() + 2) + z.imag() * z.imag()) / 2,
                std::atan2(z.imag(), z.real() + 1)};
    }

    /// Small whole exponents go by products, so that 1j squared is exactly -1.
    static Z power(Z base, Z exponent) {
        const T times = std::abs(exponent.real());
        if (exponent.imag() != 0 || !(times < 100) || times != std::trunc(times)) {
            return base == Z{} && exponent.real() > 0 ? Z{} : std::pow(base, exponent);
        }
        Z result{1};
        bool isFirst = true;
        for (auto rest = static_cast<unsigned>(times); rest != 0; rest /= 2, base = square(base)) {
            if (rest % 2 != 0) {
                result = std::exchange(isFirst, false) ? base : multiply(result, base);
            }
        }
        return exponent.real() < 0 ? reciprocal(result) : result;
    }
};

// clang-format off
template <class T, class Ops = ComplexOps<T>>
const MapKernel* complexKernel(MapOp op) {
    switch (op) {
        case MapOp::MakeComplex:   return &cheapLoop<Ops::make>;
        case MapOp::Real:          return &cheapLoop<Ops::real>;
        case MapOp::Imaginary:     return &cheapLoop<Ops::imag>;
        case MapOp::Conjugate:     return &cheapLoop<Ops::conj>;
        case MapOp::Negative:      return &cheapLoop<Ops::negative>;
        case MapOp::Add:           return &cheapLoop<Ops::add>;
        case MapOp::Subtract:      return &cheapLoop<Ops::subtract>;
        case MapOp::Multiply:      return &cheapLoop<Ops::multiply>;
        case MapOp::Square:        return &cheapLoop<Ops::square>;
        case MapOp::ChainProduct:  return &cheapLoop<Ops::chainProduct>;
        case MapOp::Where:         return &cheapLoop<Ops::where>;
        case MapOp::Equal:         return &cheapLoop<Ops::equal>;
        case MapOp::NotEqual:      return &cheapLoop<Ops::notEqual>;
        case MapOp::IsNan:         return &cheapLoop<Ops::isNan>;
        case MapOp::IsInf:         return &cheapLoop<Ops::isInf>;
        case MapOp::IsFinite:      return &cheapLoop<Ops::isFinite>;
        case MapOp::Abs:           return findMagnitudeMap(dtypeOf<T>());
        case MapOp::Round:         return &costlyLoop<Ops::round>;
        case MapOp::Divide:        return &costlyLoop<Ops::divide>;
        case MapOp::Reciprocal:    return &costlyLoop<Ops::reciprocal>;
        case MapOp::ChainQuotient: return &costlyLoop<Ops::chainQuotient>;
        case MapOp::Power:         return &costlyLoop<Ops::power>;
        case MapOp::Sqrt:          return &costlyLoop<Ops::sqrt>;
        case MapOp::Exp:           return &costlyLoop<Ops::exp>;
        case MapOp::Expm1:         return &costlyLoop<Ops::expm1>;
        case MapOp::Log:           return &costlyLoop<Ops::log>;
        case MapOp::Log1p:         return &costlyLoop<Ops::log1p>;
        case MapOp::Log2:          return &costlyLoop<Ops::log2>;
        case MapOp::Log10:         return &costlyLoop<Ops::log10>;
        case MapOp::Sin:           return &costlyLoop<Ops::sin>;
        case MapOp::Cos:           return &costlyLoop<Ops::cos>;
        case MapOp::Tan:           return &costlyLoop<Ops::tan>;
        case MapOp::Arcsin:        return &costlyLoop<Ops::arcsin>;
        case MapOp::Arccos:        return &costlyLoop<Ops::arccos>;
        case MapOp::Arctan:        return &costlyLoop<Ops::arctan>;
        case MapOp::Sinh:          return &costlyLoop<Ops::sinh>;
        case MapOp::Cosh:          return &costlyLoop<Ops::cosh>;
        case MapOp::Tanh:          return &costlyLoop<Ops::tanh>;
        case MapOp::Arcsinh:       return &costlyLoop<Ops::arcsinh>;
        case MapOp::Arccosh:       return &costlyLoop<Ops::arccosh>;
        case MapOp::Arctanh:       return &costlyLoop<Ops::arctanh>;
        default:                   return nullptr;
    }
}
// clang-format on

}  // namespace

const MapKernel* findComplexMap(MapOp op, DType dtype) {
    return realType(dtype) == DType::Float32 ? complexKernel<float>(op) : complexKernel<double>(op);
}

}  // namespace nd::detail::cpu

bool nd::detail::takesComplex(MapOp op) {
    return op != MapOp::MakeComplex && cpu::findComplexMap(op, DType::Complex64) != nullptr;
}
