#include <nd/signal.hpp>

#include <cmath>

#include <nd/assembly.hpp>
#include <nd/complex.hpp>
#include <nd/convolution.hpp>
#include <nd/creation.hpp>
#include <nd/elementwise.hpp>
#include <nd/precision.hpp>
#include <nd/reduction.hpp>
#include <nd/views.hpp>

#include "core/fail.hpp"
#include "primitive/compose.hpp"

namespace nd {

using namespace detail;

namespace {

/// The dot product of `window` with each part of `signal` that is as long. Both have one real
/// dtype.
NDArray slidingProducts(const NDArray& signal, const NDArray& window) {
    return ravel(conv(expandDims(signal, {0, 1}), expandDims(window, {0, 1})));
}

/// 1 or -1, and 0 for both zero and NaN.
NDArray signsOf(const NDArray& x) {
    return astype(x > 0, DType::Float32) - astype(x < 0, DType::Float32);
}

/// The `count` products in which the window hangs over the start of the signal, most first.
///
/// An infinite or NaN weight must not meet the zeros that pad the signal. So the sum takes its sign
/// instead, and gets its real term afterwards: an infinity if all such terms have one sign, or NaN.
NDArray leadingProducts(const NDArray& signal, const NDArray& window, std::int64_t count) {
    const std::int64_t most = window.size() - 1;
    const NDArray padded = pad(slice(signal, {0, most}, 0), {count}, {0});
    const NDArray isPlain = isFinite(window);
    const NDArray signs = where(isPlain, 0, signsOf(window));
    const NDArray sums =
        slidingProducts(padded, where(isPlain, window, astype(signs, window.dtype())));

    const Autocast exact{DType::Float32};
    const NDArray balance = slidingProducts(signsOf(padded), signs);
    const NDArray terms = slice(cumsum(flip(~isPlain)), {most - count, most}, 0);
    const NDArray special = where(abs(balance) == terms, balance * INFINITY, NAN);
    return sums + astype(where(terms == 0, 0, special), sums.dtype());
}

/// The products at each place that `overlap` asks for. The window is no longer than the signal.
NDArray slideOver(const NDArray& signal, const NDArray& window, Overlap overlap) {
    if (isComplex(signal.dtype())) {
        const NDArray a = real(signal);
        const NDArray b = imag(signal);
        return makeComplex(
            slideOver(a, real(window), overlap) - slideOver(b, imag(window), overlap),
            slideOver(a, imag(window), overlap) + slideOver(b, real(window), overlap));
    }
    NDArray within = slidingProducts(signal, window);
    const std::int64_t most = window.size() - 1;
    if (overlap == Overlap::Valid || most == 0) {
        return within;
    }
    const bool isFull = overlap == Overlap::Full;
    const NDArray leading = leadingProducts(signal, window, isFull ? most : (most + 1) / 2);
    const std::int64_t after = isFull ? most : most / 2;
    return after == 0 ? concatenate({leading, within})
                      : concatenate({leading, within,
                                     flip(leadingProducts(flip(signal), flip(window), after))});
}

/// Two vectors, in the dtype of the result.
std::array<NDArray, 2> checkedSignals(const char* op, const NDArray& a, const NDArray& v) {
    checkUsable(op, a);
    checkUsable(op, v);
    if (a.ndim() != 1 || v.ndim() != 1 || a.size() == 0 || v.size() == 0) {
        fail("{}: it needs two vectors with elements, but has the shapes {} and {}", op, a.shape(),
             v.shape());
    }
    const DType dtype = floatingType(promoteTypes(a.dtype(), v.dtype()));
    return {convert(op, a, dtype), convert(op, v, dtype)};
}

}  // namespace

NDArray convolve(const NDArray& a, const NDArray& v, Overlap overlap) {
    const auto [first, second] = checkedSignals("convolve", a, v);
    return a.size() >= v.size() ? slideOver(first, flip(second), overlap)
                                : slideOver(second, flip(first), overlap);
}

NDArray correlate(const NDArray& a, const NDArray& v, Overlap overlap) {
    const auto [first, second] = checkedSignals("correlate", a, v);
    return a.size() >= v.size() ? slideOver(first, conj(second), overlap)
                                : asContiguous(flip(slideOver(conj(second), first, overlap)));
}

NDArray polyval(const NDArray& coefficients, const NDArray& x) {
    constexpr const char* op = "polyval";
    checkUsable(op, coefficients);
    checkUsable(op, x);
    if (coefficients.ndim() != 1) {
        fail("{}: the coefficients must be a vector, but have the shape {}", op,
             coefficients.shape());
    }
    const DType dtype = floatingType(promoteTypes(coefficients.dtype(), x.dtype()));
    const NDArray terms = convert(op, coefficients, computeType(dtype));
    NDArray y = zeros(x.shape(), terms.dtype(), x.device());
    for (std::int64_t i = 0; i < terms.size(); ++i) {
        y = std::move(y) * x + terms[i];
    }
    return convert(op, y, dtype);
}

NDArray vander(const NDArray& x, Index count) {
    constexpr const char* op = "vander";
    checkUsable(op, x);
    if (count < 0) {
        fail("{}: the count must be 0 or more, but is {}", op, +count);
    }
    const NDArray column = expandDims(convert(op, x, floatingType(x.dtype())), -1);
    const NDArray rising =
        cumprod(broadcastTo(column, joined(x.shape(), {+count})), -1, Initial::Included);
    return asContiguous(flip(slice(rising, {0, -1}, -1), -1));
}

}  // namespace nd
