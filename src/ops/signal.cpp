#include <nd/signal.hpp>

#include <nd/assembly.hpp>
#include <nd/complex.hpp>
#include <nd/convolution.hpp>
#include <nd/creation.hpp>
#include <nd/elementwise.hpp>
#include <nd/reduction.hpp>
#include <nd/views.hpp>

#include "core/fail.hpp"
#include "primitive/compose.hpp"

namespace nd {

using namespace detail;

namespace {

/// The dot product of `window` with each part of `signal` that is as long. Both have one dtype.
NDArray slidingProducts(const NDArray& signal, const NDArray& window) {
    if (isComplex(signal.dtype())) {
        const NDArray a = real(signal);
        const NDArray b = imag(signal);
        return makeComplex(slidingProducts(a, real(window)) - slidingProducts(b, imag(window)),
                           slidingProducts(a, imag(window)) + slidingProducts(b, real(window)));
    }
    return ravel(conv(expandDims(signal, {0, 1}), expandDims(window, {0, 1})));
}

/// The same for a window that is no longer than the signal, and may hang over its ends.
NDArray slideOver(const NDArray& signal, const NDArray& window, Overlap overlap) {
    const std::int64_t most = window.size() - 1;
    const bool isFull = overlap == Overlap::Full;
    return slidingProducts(overlap == Overlap::Valid ? signal
                                                     : pad(signal, {isFull ? most : (most + 1) / 2},
                                                           {isFull ? most : most / 2}),
                           window);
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
