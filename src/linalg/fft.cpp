#include <nd/fft.hpp>

#include <cmath>

#include <nd/assembly.hpp>
#include <nd/complex.hpp>
#include <nd/creation.hpp>
#include <nd/elementwise.hpp>
#include <nd/views.hpp>

#include "core/fail.hpp"
#include "linalg/fourier_tables.hpp"
#include "primitive/compose.hpp"

namespace nd::fft {

using namespace detail;
using enum FourierKind;

namespace {

/// The squares of a chirp's positions fit in 64 bits.
constexpr std::int64_t longestSignal = INT32_MAX;

void checkLength(const char* op, std::int64_t length) {
    if (length < 1 || length > longestSignal) {
        fail("{}: the length of the signal must be from 1 to 2^31 - 1, but is {}", op, length);
    }
}

NDArray cutOrPadded(const NDArray& x, std::size_t axis, std::int64_t length) {
    const std::int64_t missing = length - x.shape()[axis];
    if (missing <= 0) {
        return missing == 0 ? x : slice(x, {0, length}, axis);
    }
    return concatenate({x, zeros(withLength(x.shape(), axis, missing), x.dtype(), x.device())},
                       axis);
}

NDArray transform(const char* op, FourierKind kind, const NDArray& x, const Options& options) {
    checkUsable(op, x);
    if (x.device() != Device::cpu()) {
        fail("{}: it runs on the host alone. Move the array with to(Device::cpu())", op);
    }
    const std::size_t axis = checkedAxis(op, options.axis, x.ndim());
    const std::int64_t given = x.shape()[axis];
    const std::int64_t length =
        options.length.value_or(kind == HalfToReal ? 2 * (given - 1) : given);
    checkLength(op, length);
    const DType dtype = complexType(x.dtype());
    const NDArray terms =
        convert(op, cutOrPadded(x, axis, kind == HalfToReal ? length / 2 + 1 : length),
                kind == RealToHalf ? realType(dtype) : dtype);
    if (terms.size() == 0) {  // which needs no table
        const NDArray none = reshapeAs(
            op, terms, withLength(x.shape(), axis, kind == RealToHalf ? length / 2 + 1 : length));
        return kind == HalfToReal ? real(none) : convert(op, none, dtype);
    }
    const bool isDivided =
        options.norm == (kind == Inverse || kind == HalfToReal ? Norm::Backward : Norm::Forward);
    const double share = 1 / static_cast<double>(length);
    const double scale = options.norm == Norm::Ortho ? std::sqrt(share) : isDivided ? share : 1;
    return apply(op, prim::Fourier{kind, length, options.axis, scale},
                 {terms, fourierTableFor(op, {length, kind >= RealToHalf, realType(dtype)})});
}

Options withOtherNorm(Options options) {
    options.norm = options.norm == Norm::Backward  ? Norm::Forward
                   : options.norm == Norm::Forward ? Norm::Backward
                                                   : Norm::Ortho;
    return options;
}

/// The last axis gets `kind`, and the others a complex transform of the same direction.
NDArray transformAxes(const char* op, FourierKind kind, const NDArray& x,
                      const AxesOptions& options) {
    checkUsable(op, x);
    Axes axes = options.axes.value_or(Axes{});
    const std::size_t count = options.lengths ? options.lengths->size()
                              : options.axes  ? axes.size()
                                              : x.ndim();
    while (!options.axes && axes.size() < count) {
        axes.append(std::ssize(axes) - static_cast<std::int64_t>(count));
    }
    checkedAxes(op, axes, x.ndim());
    if (axes.size() != count || (count == 0 && kind >= RealToHalf)) {
        fail("{}: it needs {}one length for each of the axes {}", op,
             count == 0 ? "an axis, and " : "", axes);
    }
    const bool isInverse = kind == Inverse || kind == HalfToReal;
    NDArray result = count == 0 ? convert(op, x, complexType(x.dtype())).dup() : x;
    for (std::size_t step = 0; step < count; ++step) {
        const std::size_t i = isInverse ? step : count - 1 - step;
        Options one{.axis = axes[i], .norm = options.norm};
        if (options.lengths) {
            const std::int64_t length = (*options.lengths)[i];
            one.length = length == -1 ? x.shape()[axes[i]] : length;
        }
        result = transform(op, i + 1 == count ? kind : isInverse ? Inverse : Forward, result, one);
    }
    return result;
}

NDArray frequencies(const char* op, const NDArray& terms, std::int64_t length, double spacing,
                    DType dtype) {
    if (!isFloating(dtype) || spacing == 0) {
        fail("{}: it needs a floating dtype and a spacing other than 0, but has {} and {}", op,
             dtype, spacing);
    }
    return convert(op, terms / (static_cast<double>(length) * spacing), dtype);
}

NDArray shifted(const char* op, const NDArray& x, const std::optional<Axes>& given, int direction) {
    checkUsable(op, x);
    const Axes axes = given.value_or(allAxes(x.ndim()));
    checkedAxes(op, axes, x.ndim());
    NDArray result = axes.empty() ? x.dup() : x;
    for (const std::int64_t axis : axes) {
        result = roll(result, x.shape()[axis] / 2 * direction, axis);
    }
    return result;
}

}  // namespace

NDArray fft(const NDArray& x, const Options& options) {
    return transform("fft", Forward, x, options);
}

NDArray ifft(const NDArray& x, const Options& options) {
    return transform("ifft", Inverse, x, options);
}

NDArray rfft(const NDArray& x, const Options& options) {
    return transform("rfft", RealToHalf, x, options);
}

NDArray irfft(const NDArray& x, const Options& options) {
    return transform("irfft", HalfToReal, x, options);
}

NDArray hfft(const NDArray& x, const Options& options) {
    return transform("hfft", HalfToReal, conj(x), withOtherNorm(options));
}

NDArray ihfft(const NDArray& x, const Options& options) {
    return conj(transform("ihfft", RealToHalf, x, withOtherNorm(options)));
}

NDArray fftn(const NDArray& x, const AxesOptions& options) {
    return transformAxes("fftn", Forward, x, options);
}

NDArray ifftn(const NDArray& x, const AxesOptions& options) {
    return transformAxes("ifftn", Inverse, x, options);
}

NDArray rfftn(const NDArray& x, const AxesOptions& options) {
    return transformAxes("rfftn", RealToHalf, x, options);
}

NDArray irfftn(const NDArray& x, const AxesOptions& options) {
    return transformAxes("irfftn", HalfToReal, x, options);
}

NDArray fftfreq(Index length, double spacing, DType dtype, Device device) {
    checkLength("fftfreq", length);
    const NDArray terms = ifftshift(arange(+length, device) - length / 2);
    return frequencies("fftfreq", terms, length, spacing, dtype);
}

NDArray rfftfreq(Index length, double spacing, DType dtype, Device device) {
    checkLength("rfftfreq", length);
    return frequencies("rfftfreq", arange(length / 2 + 1, device), length, spacing, dtype);
}

NDArray fftshift(const NDArray& x, const std::optional<Axes>& axes) {
    return shifted("fftshift", x, axes, 1);
}

NDArray ifftshift(const NDArray& x, const std::optional<Axes>& axes) {
    return shifted("ifftshift", x, axes, -1);
}

}  // namespace nd::fft
