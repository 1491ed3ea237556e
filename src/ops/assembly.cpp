#include <nd/assembly.hpp>

#include <algorithm>

#include <nd/autograd.hpp>
#include <nd/creation.hpp>
#include <nd/elementwise.hpp>
#include <nd/indexing.hpp>
#include <nd/views.hpp>

#include "array/copy.hpp"
#include "array/grad_mode.hpp"
#include "core/fail.hpp"
#include "ops/axes.hpp"

namespace nd {

using namespace detail;

namespace {

std::int64_t checkedSum(const char* op, std::int64_t a, std::int64_t b) {
    if (b > INT64_MAX - a) {
        fail("{}: a length of the result overflows 64 bits", op);
    }
    return a + b;
}

/// The dtype in which the arrays are joined.
DType checkParts(const char* op, ArrayList arrays) {
    if (arrays.empty()) {
        fail("{}: there must be at least one array", op);
    }
    DType dtype = DType::Bool;
    for (const NDArray& x : arrays) {
        checkUsable(op, x);
        checkSameDevice(op, arrays.front(), x);
        dtype = promoteTypes(dtype, x.dtype());
    }
    return dtype;
}

/// Position `index` of an axis, without that axis.
NDArray at(const NDArray& x, std::size_t axis, std::size_t index) {
    return squeeze(slice(x, {index, index + 1}, axis), axis);
}

/// The shape with one axis `count` times as long. Throws if no array can have it.
Shape repeatedShape(const char* op, Shape shape, DType dtype, std::size_t axis,
                    std::int64_t count) {
    const std::int64_t length = shape[axis];
    if (count < 0 || __builtin_mul_overflow(length, count, &shape[axis])) {
        fail("{}: an axis of length {} cannot be repeated {} times", op, length, count);
    }
    checkedByteSize(op, shape, dtype);
    return shape;
}

/// Shows `x` as (outer, inner), repeats each row `count` times, and gives the copy another shape.
NDArray repeatRows(const char* op, const NDArray& x, std::size_t firstInnerAxis, std::size_t axis,
                   std::int64_t count) {
    const Shape shape = repeatedShape(op, x.shape(), x.dtype(), axis, count);
    // An empty axis takes any count, even one that is too large for a shape.
    count = shape[axis] == 0 ? 0 : count;
    Shape rows{1, 1, 1};
    for (std::size_t i = 0; i < x.ndim(); ++i) {
        rows[i < firstInnerAxis ? 0 : 2] *= x.shape()[i];
    }
    const NDArray repeated = broadcastTo(reshapeAs(op, x, rows), withLength(rows, 1, count));
    return reshapeAs(op, withHistoryOf(repeated, compactCopy(op, repeated, x.dtype())), shape);
}

/// The width for each axis.
Shape padWidths(const NDArray& x, const Shape& given) {
    if ((given.size() != 1 && given.size() != x.ndim()) ||
        std::ranges::any_of(given, [](std::int64_t width) { return width < 0; })) {
        fail("pad: the shape {} needs one width of 0 or more, or one for each axis, but got {}",
             x.shape(), given);
    }
    Shape widths;
    while (widths.size() < x.ndim()) {
        widths.append(given[given.size() == 1 ? 0 : widths.size()]);
    }
    return widths;
}

NDArray padWithValue(const NDArray& x, const Shape& before, const Shape& shape, Scalar value) {
    const auto inside = [before, inner = x.shape()](NDArray padded) {
        for (std::size_t axis = 0; axis < inner.size(); ++axis) {
            padded = slice(padded, {before[axis], before[axis] + inner[axis]}, axis);
        }
        return padded;
    };
    NDArray result = allocate("pad", shape, x.dtype(), x.device());
    fill("pad", result, value);
    copyInto("pad", x, inside(result));
    return withGradient("pad", std::move(result), {x}, {}, [inside](const Backward& backward) {
        backward.give(0, inside(backward.gradient()));
    });
}

/// For each position of a padded axis, the one that it copies.
NDArray padSources(NDArray positions, std::int64_t length, PadMode mode) {
    if (mode == PadMode::Wrap) {
        return std::move(positions) % length;
    }
    if (mode == PadMode::Edge || length == 1) {
        return clip(std::move(positions), 0, length - 1);
    }
    return (length - 1) - abs(std::move(positions) % (2 * length - 2) - (length - 1));
}

/// Column less row, for the last two axes.
NDArray diagonalNumbers(const char* op, const NDArray& x) {
    checkUsable(op, x);
    if (x.ndim() < 2) {
        fail("{}: the array needs at least 2 dimensions, but its shape is {}", op, x.shape());
    }
    return arange(x.shape()[-1], x.device()) - expandDims(arange(x.shape()[-2], x.device()), 1);
}

}  // namespace

NDArray concatenate(ArrayList arrays, Index axis) {
    constexpr const char* op = "concatenate";
    const DType dtype = checkParts(op, arrays);
    const NDArray& first = arrays.front();
    const std::size_t along = checkedAxis(op, axis, first.ndim());
    Shape shape = withLength(first.shape(), along, 0);
    for (const NDArray& x : arrays) {
        if (x.ndim() != first.ndim() || withLength(x.shape(), along, shape[along]) != shape) {
            fail("{}: the shapes {} and {} differ in more than axis {}", op, first.shape(),
                 x.shape(), along);
        }
        shape[along] = checkedSum(op, shape[along], x.shape()[along]);
    }
    NDArray result = allocate(op, shape, dtype, first.device());
    std::int64_t start = 0;
    for (const NDArray& x : arrays) {
        copyInto(op, x, slice(result, {start, start + x.shape()[along]}, along));
        start += x.shape()[along];
    }
    if (std::ranges::none_of(arrays, [](const NDArray& x) { return tracks(x); })) {
        return result;
    }
    const NDArray lengths = allocate(op, {arrays.size()}, DType::Int64, Device::cpu());
    // These are constants, so they need not end a capture as `data` would.
    const auto numbersOf = [](const NDArray& x) {
        return std::span{reinterpret_cast<std::int64_t*>(readData("concatenate", x)),
                         static_cast<std::size_t>(x.size())};
    };
    std::ranges::transform(arrays, numbersOf(lengths).begin(),
                           [along](const NDArray& x) { return x.shape()[along]; });
    return withGradient(
        op, std::move(result), arrays, {lengths}, [along, numbersOf](const Backward& backward) {
            const std::span parts = numbersOf(backward.saved(0));
            std::int64_t from = 0;
            for (std::size_t i = 0; i < parts.size(); from += parts[i++]) {
                backward.give(i, slice(backward.gradient(), {from, from + parts[i]}, along));
            }
        });
}

NDArray stack(ArrayList arrays, Index axis) {
    constexpr const char* op = "stack";
    const DType dtype = checkParts(op, arrays);
    const NDArray& first = arrays.front();
    checkRank(op, first.ndim() + 1);
    const std::size_t along = checkedAxis(op, axis, first.ndim() + 1);
    for (const NDArray& x : arrays) {
        if (x.shape() != first.shape()) {
            fail("{}: the shapes {} and {} differ", op, first.shape(), x.shape());
        }
    }
    const Shape shape = withLength(expandDims(stopGradient(first), along).shape(), along,
                                   static_cast<std::int64_t>(arrays.size()));
    NDArray result = allocate(op, shape, dtype, first.device());
    for (std::size_t i = 0; i < arrays.size(); ++i) {
        copyInto(op, arrays[i], at(result, along, i));
    }
    return withGradient(op, std::move(result), arrays, {},
                        [along, count = arrays.size()](const Backward& backward) {
                            for (std::size_t i = 0; i < count; ++i) {
                                backward.give(i, at(backward.gradient(), along, i));
                            }
                        });
}

NDArray pad(const NDArray& x, const Shape& before, const Shape& after, PadMode mode, Scalar value) {
    constexpr const char* op = "pad";
    checkUsable(op, x);
    const Shape low = padWidths(x, before);
    const Shape high = padWidths(x, after);
    Shape shape = x.shape();
    for (std::size_t axis = 0; axis < x.ndim(); ++axis) {
        shape[axis] = checkedSum(op, checkedSum(op, shape[axis], low[axis]), high[axis]);
    }
    checkedByteSize(op, shape, x.dtype());
    if (mode == PadMode::Constant || shape == x.shape()) {
        return padWithValue(x, low, shape, mode == PadMode::Constant ? value : 0);
    }
    NDArray result = x;
    for (std::size_t axis = 0; axis < x.ndim(); ++axis) {
        const std::int64_t length = x.shape()[axis];
        if (shape[axis] == length) {
            continue;
        }
        if (length == 0) {
            fail("{}: axis {} is empty, so only PadMode::Constant can extend it", op, axis);
        }
        NDArray positions = arange(-low[axis], length + high[axis], 1, x.device());
        result = take(result, padSources(std::move(positions), length, mode), axis);
    }
    return result;
}

NDArray tile(const NDArray& x, const Shape& repeats) {
    constexpr const char* op = "tile";
    checkUsable(op, x);
    const std::size_t added = repeats.size() - std::min(repeats.size(), x.ndim());
    NDArray result = expandDims(x, allAxes(added));
    // The whole size is checked before the first copy is made.
    Shape shape = result.shape();
    for (std::size_t i = 0; i < repeats.size(); ++i) {
        shape = repeatedShape(op, shape, x.dtype(), shape.size() - repeats.size() + i, repeats[i]);
    }
    bool copied = false;
    for (std::size_t i = repeats.size(); i-- > 0;) {
        if (repeats[i] != 1) {
            const std::size_t axis = result.ndim() - repeats.size() + i;
            result = repeatRows(op, result, axis, axis, repeats[i]);
            copied = true;
        }
    }
    return copied ? result : result.dup();
}

NDArray repeat(const NDArray& x, Index repeats, Index axis) {
    checkUsable("repeat", x);
    const std::size_t along = checkedAxis("repeat", axis, x.ndim());
    return repeatRows("repeat", x, along + 1, along, repeats);
}

NDArray roll(const NDArray& x, Index shift, Index axis) {
    checkUsable("roll", x);
    const std::int64_t length = x.shape()[checkedAxis("roll", axis, x.ndim())];
    const std::int64_t cut = length == 0 ? 0 : -(shift % length);
    return concatenate({slice(x, {cut}, axis), slice(x, {0, cut}, axis)}, axis);
}

// `false` is the zero that widens no dtype.

NDArray tril(const NDArray& x, Index offset) {
    return where(diagonalNumbers("tril", x) <= +offset, x, false);
}

NDArray triu(const NDArray& x, Index offset) {
    return where(diagonalNumbers("triu", x) >= +offset, x, false);
}

}  // namespace nd
