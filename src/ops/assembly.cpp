#include <nd/assembly.hpp>

#include <algorithm>

#include <nd/creation.hpp>
#include <nd/elementwise.hpp>
#include <nd/views.hpp>

#include "array/value_table.hpp"
#include "core/fail.hpp"
#include "primitive/compose.hpp"

namespace nd {

using namespace detail;

namespace {

NDArray join(const char* op, ArrayList arrays, prim::Concat concat) {
    if (arrays.empty()) {
        fail("{}: there must be at least one array", op);
    }
    RecycledTable<Input> inputs{arrays.size()};
    concat.result = DType::Bool;
    for (std::size_t i = 0; i < arrays.size(); ++i) {
        inputs.values()[i] = arrays[i];
        concat.result = promoteTypes(concat.result, arrays[i].dtype());
    }
    NDArray result;
    apply(concat, {op, inputs.values(), {&result, 1}});
    return result;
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
    return join("concatenate", arrays, {.axis = axis});
}

NDArray stack(ArrayList arrays, Index axis) {
    return join("stack", arrays, {.axis = axis, .stacks = true});
}

NDArray pad(const NDArray& x, const Shape& before, const Shape& after, PadMode mode, Scalar value) {
    constexpr const char* op = "pad";
    checkUsable(op, x);
    std::array<std::int64_t, 2 * maxRank> widths{};
    std::size_t count = 0;
    for (const Shape& given : {before, after}) {
        if ((given.size() != 1 && given.size() != x.ndim()) ||
            std::ranges::any_of(given, [](std::int64_t width) { return width < 0; })) {
            fail("{}: the shape {} needs one width of 0 or more, or one for each axis, but got {}",
                 op, x.shape(), given);
        }
        for (std::size_t axis = 0; axis < x.ndim(); ++axis) {
            widths[count++] = given[given.size() == 1 ? 0 : axis];
        }
    }
    TypedScalar element{op, mode == PadMode::Constant ? value : 0, x.dtype()};
    return apply(
        op, prim::Pad{mode},
        {x, Extents{widths}.first(count), {element.operand().data, element.operand().dtype}});
}

NDArray tile(const NDArray& x, const Shape& repeats) {
    Shape all;
    while (all.size() + repeats.size() < x.ndim()) {
        all.append(1);
    }
    all = joined(all, repeats);
    return apply("tile", prim::Tile{},
                 {apply("tile", prim::Unsqueeze{}, {x, allAxes(all.size() - x.ndim())}), all});
}

NDArray repeat(const NDArray& x, Index repeats, Index axis) {
    constexpr const char* op = "repeat";
    checkUsable(op, x);
    const std::size_t along = checkedAxis(op, axis, x.ndim());
    Shape shape = x.shape();
    if (repeats < 0 || __builtin_mul_overflow(x.shape()[along], +repeats, &shape[along])) {
        fail("{}: an axis of length {} cannot be repeated {} times", op, x.shape()[along],
             +repeats);
    }
    checkedByteSize(op, shape, x.dtype());
    const NDArray rows = apply(op, prim::Flatten{static_cast<std::int64_t>(along) + 1}, {x});
    return reshapeAs(op, apply(op, prim::Tile{}, {rows, Shape{1, x.size() == 0 ? 0 : +repeats}}),
                     shape);
}

NDArray roll(const NDArray& x, const Shape& shifts, const Axes& axes) {
    checkUsable("roll", x);
    if (shifts.size() != 1 && shifts.size() != axes.size()) {
        fail("roll: the shifts {} do not suit the axes {}", shifts, axes);
    }
    NDArray rolled = axes.empty() ? x.dup() : x;
    for (std::size_t i = 0; i < axes.size(); ++i) {
        const std::size_t axis = checkedAxis("roll", axes[i], x.ndim());
        const std::int64_t length = x.shape()[axis];
        const std::int64_t cut = length == 0 ? 0 : -(shifts[i % shifts.size()] % length);
        rolled = concatenate({slice(rolled, {cut}, axis), slice(rolled, {0, cut}, axis)}, axis);
    }
    return rolled;
}

// `false` is the zero that widens no dtype.

NDArray tril(const NDArray& x, Index offset) {
    return where(diagonalNumbers("tril", x) <= +offset, x, false);
}

NDArray triu(const NDArray& x, Index offset) {
    return where(diagonalNumbers("triu", x) >= +offset, x, false);
}

}  // namespace nd
