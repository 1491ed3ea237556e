#include <nd/creation.hpp>

#include <algorithm>
#include <cmath>

#include <nd/elementwise.hpp>
#include <nd/views.hpp>

#include "array/copy.hpp"
#include "core/fail.hpp"
#include "primitive/apply.hpp"

namespace nd {

using namespace detail;

namespace {

NDArray filled(const char* op, const Shape& shape, const Scalar& value, DType dtype,
               Device device) {
    NDArray result = allocate(op, shape, dtype, device);
    fill(op, result, value);
    return result;
}

/// In a trace it has zeros, since whatever it holds may become a constant of the program.
NDArray unfilled(const char* op, const Shape& shape, DType dtype, Device device) {
    return activeTracer != nullptr ? filled(op, shape, 0, dtype, device)
                                   : allocate(op, shape, dtype, device);
}

NDArray filledLike(const char* op, const NDArray& x, const Scalar& value) {
    return filled(op, x.shape(), value, x.dtype(), bufferOf(op, x).device());
}

/// An array of `count` elements, each computed on the host from its position.
template <class T, class Function>
NDArray tabulate(const char* op, std::int64_t count, Device device, const Function& function) {
    return constantOn(op, {count}, dtypeOf<T>(), device, [&](std::byte* data) {
        for (std::int64_t i = 0; i < count; ++i) {
            reinterpret_cast<T*>(data)[i] = function(i);
        }
    });
}

NDArray integerRange(std::int64_t start, std::int64_t stop, std::int64_t step, Device device) {
    const std::array inputs{Input{start}, Input{stop}, Input{step}};
    NDArray result;
    apply(prim::Range{},
          {.op = "arange", .inputs = inputs, .results = {&result, 1}, .device = device});
    return result;
}

/// For integers of which one is past int64's range.
NDArray unsignedRange(Scalar start, Scalar stop, Scalar step, Device device) {
    __extension__ using Wide = __int128;
    const auto exact = [](Scalar x) {
        return x.dtype() == DType::UInt64 ? Wide{static_cast<std::uint64_t>(x.asInteger())}
                                          : Wide{x.asInteger()};
    };
    const Wide way = exact(stop) - exact(start);
    const Wide count = way != 0 && (way > 0) == (exact(step) > 0)
                           ? (way - (way > 0 ? 1 : -1)) / exact(step) + 1
                           : 0;
    if (count > largestRequest ||
        (count > 0 && std::min(exact(start), exact(start) + (count - 1) * exact(step)) < 0)) {
        fail("arange: cannot count from {} to {} in steps of {}", start.asDouble(), stop.asDouble(),
             step.asDouble());
    }
    return tabulate<std::uint64_t>(
        "arange", static_cast<std::int64_t>(count), device,
        [&](std::int64_t i) { return static_cast<std::uint64_t>(exact(start) + i * exact(step)); });
}

}  // namespace

NDArray empty(const Shape& shape, DType dtype, Device device) {
    return unfilled("empty", shape, dtype, device);
}

NDArray empty(const Shape& shape, Device device) {
    return empty(shape, DType::Float32, device);
}

NDArray zeros(const Shape& shape, DType dtype, Device device) {
    return filled("zeros", shape, 0, dtype, device);
}

NDArray zeros(const Shape& shape, Device device) {
    return zeros(shape, DType::Float32, device);
}

NDArray ones(const Shape& shape, DType dtype, Device device) {
    return filled("ones", shape, 1, dtype, device);
}

NDArray ones(const Shape& shape, Device device) {
    return ones(shape, DType::Float32, device);
}

NDArray full(const Shape& shape, Scalar value, Device device) {
    return full(shape, value, value.dtype(), device);
}

NDArray full(const Shape& shape, Scalar value, DType dtype, Device device) {
    return filled("full", shape, value, dtype, device);
}

NDArray emptyLike(const NDArray& x) {
    return unfilled("emptyLike", x.shape(), x.dtype(), bufferOf("emptyLike", x).device());
}

NDArray zerosLike(const NDArray& x) {
    return filledLike("zerosLike", x, 0);
}

NDArray onesLike(const NDArray& x) {
    return filledLike("onesLike", x, 1);
}

NDArray fullLike(const NDArray& x, Scalar value) {
    return filledLike("fullLike", x, value);
}

NDArray arange(Scalar stop, Device device) {
    return arange(0, stop, 1, device);
}

NDArray arange(Scalar start, Scalar stop, Scalar step, Device device) {
    if (step.asDouble() == 0) {
        fail("arange: the step must not be 0");
    }
    const DType dtype = promoteTypes(promoteTypes(start.dtype(), stop.dtype()), step.dtype());
    refuseComplex("arange", dtype);
    if (const std::array all{start.dtype(), stop.dtype(), step.dtype()};
        std::ranges::none_of(all, isFloating) && std::ranges::count(all, DType::UInt64) > 0) {
        return unsignedRange(start, stop, step, device);
    }
    if (!isFloating(dtype)) {
        return integerRange(start.asInteger(), stop.asInteger(), step.asInteger(), device);
    }
    // The count is taken in the arguments' own precision: 0.1f goes into 0.3f three times.
    double steps = (stop.asDouble() - start.asDouble()) / step.asDouble();
    steps = dtype == DType::Float64 ? steps : static_cast<float>(steps);
    if (!(steps < static_cast<double>(largestRequest))) {
        fail("arange: cannot count from {} to {} in steps of {}", start.asDouble(), stop.asDouble(),
             step.asDouble());
    }
    // A quotient that underflows to +0 still leaves room for the start.
    const bool isEmpty = std::signbit(steps) || start.asDouble() == stop.asDouble();
    const auto count = isEmpty ? 0 : static_cast<std::int64_t>(std::ceil(std::max(steps, 1.0)));
    const NDArray positions = astype(integerRange(0, count, 1, device), DType::Float64);
    return astype(positions * (count > 1 ? step.asDouble() : 0) + start.asDouble(), dtype);
}

NDArray linspace(double start, double stop, Index count, DType dtype, Device device) {
    return linspace(start, stop, count, Endpoint::Included, dtype, device);
}

NDArray linspace(double start, double stop, Index count, Endpoint endpoint, DType dtype,
                 Device device) {
    const std::int64_t last =
        std::max<std::int64_t>(endpoint == Endpoint::Included && count > 0 ? count - 1 : +count, 1);
    const double unit = std::isinf(stop - start) ? 2 : 1;  // the distance may overflow
    const double step = (stop / unit - start / unit) / static_cast<double>(last);
    const auto value = [&](std::int64_t i) {
        const double exact =
            i == last ? stop : (start / unit + static_cast<double>(i) * step) * unit;
        return isInexact(dtype) ? exact : std::floor(exact);
    };
    return astype(tabulate<double>("linspace", count, device, value), dtype);
}

NDArray eye(Index size, DType dtype, Device device) {
    return eye(size, size, 0, dtype, device);
}

NDArray eye(Index rows, Index columns, Index offset, DType dtype, Device device) {
    NDArray result = filled("eye", {rows, columns}, 0, dtype, device);
    diagonal(result, offset).assign(1);
    return result;
}

NDArray detail::copyIn(const void* values, std::size_t count, DType dtype, const Shape& shape,
                       Device device) {
    constexpr const char* op = "array";
    if (checkedByteSize(op, shape, dtype) != count * itemSize(dtype)) {
        fail("{}: {} values do not fill the shape {}", op, count, shape);
    }
    NDArray result = allocate(op, shape, dtype, device);
    const std::int64_t* const strides = result.strides().data();
    cpuBackend.copy(shape, {const_cast<void*>(values), dtype, strides},
                    {hostData(op, result, Access::Overwrite), dtype, strides});
    return result;
}

void detail::copyRowIn(const void* values, std::size_t length, const NDArray& matrix,
                       std::size_t row) {
    const auto first = static_cast<std::size_t>(matrix.shape()[1]);
    if (length != first) {
        fail("array: the rows must be of one length, but there are rows of {} and of {}", first,
             length);
    }
    const std::size_t bytes = length * itemSize(matrix.dtype());
    std::copy_n(static_cast<const std::byte*>(values), bytes,
                hostData("array", matrix, Access::Write) + row * bytes);
}

}  // namespace nd
