// Primitives that build a new tensor from copies.

#include <algorithm>
#include <utility>

#include <nd/elementwise.hpp>
#include <nd/reduction.hpp>
#include <nd/views.hpp>

#include "array/grad_mode.hpp"
#include "array/value_table.hpp"
#include "primitive/bare_views.hpp"
#include "primitive/compose.hpp"

namespace nd::detail {
namespace {

/// The part of `out` from a corner on, of the given shape.
Tensor boxOf(Tensor out, const Shape& corner, const Shape& shape) {
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        out = out.sliced(axis, corner[axis], shape[axis]);
    }
    return out;
}

Shape zerosFor(const Shape& shape) {
    Shape zeros;
    while (zeros.size() < shape.size()) {
        zeros.append(0);
    }
    return zeros;
}

/// Extends the `length` positions from `start` on to all of the axis.
void copyBorders(const Context& context, PadMode mode, const Tensor& box, std::size_t axis,
                 std::int64_t start, std::int64_t length) {
    const std::int64_t skipped = mode == PadMode::Reflect ? 1 : 0;
    // The end grows first, and then the start, as the end of the flipped box.
    for (const bool isEnd : {true, false}) {
        const Tensor line = isEnd ? box : box.flipped(axis);
        const std::int64_t total = box.shape[axis];
        for (std::int64_t done = isEnd ? start + length : total - start; done < total;) {
            const bool repeatsOne = mode == PadMode::Edge || length == 1;
            const std::int64_t count =
                repeatsOne ? total - done : std::min(length - skipped, total - done);
            const Tensor source = repeatsOne              ? line.sliced(axis, done - 1, 1)
                                  : mode == PadMode::Wrap ? line.sliced(axis, done - length, count)
                                                          : line.sliced(axis, done - 2, count, -1);
            context.copy(source, line.sliced(axis, done, count));
            done += count;
        }
    }
}

/// The gradient of `copyBorders` for the end of an axis: its copies become sums, in reverse order.
/// The border starts at `first`.
void addBorderBack(PadMode mode, const NDArray& line, std::size_t axis, std::int64_t first,
                   std::int64_t length) {
    const std::int64_t total = line.shape()[axis];
    const auto part = [&](std::int64_t start, std::int64_t count) {
        return bare::slice(line, axis, start, start + count);
    };
    if (total == first) {
        return;
    }
    if (mode == PadMode::Edge || length == 1) {
        const NDArray border = part(first, total - first);
        part(first - 1, 1) += total - first == 1 ? border : sum(border, axis, KeepDims::Yes);
        return;
    }
    const std::int64_t period = mode == PadMode::Reflect ? length - 1 : length;
    for (std::int64_t done = first + (total - first - 1) / period * period; done >= first;
         done -= period) {
        const std::int64_t count = std::min(period, total - done);
        const NDArray source = mode == PadMode::Wrap
                                   ? part(done - length, count)
                                   : bare::flipped(part(done - 1 - count, count), axis);
        source += part(done, count);
    }
}

/// The gradient of a padding, whose input has the shape `inner` and lies at `start`.
NDArray withoutBorders(const char* op, PadMode mode, const NDArray& g, const Shape& start,
                       const Shape& inner) {
    const NoGrad noGrad;
    const bool addsBorders = mode != PadMode::Constant && elementCount(inner) > 0;
    NDArray inside = addsBorders ? compactCopy(op, g, computeType(g.dtype())) : g;
    for (std::size_t axis = 0; axis < inner.size(); ++axis) {
        const std::int64_t end = start[axis] + inner[axis];
        if (addsBorders) {
            addBorderBack(mode, inside, axis, end, inner[axis]);
            addBorderBack(mode, bare::flipped(inside, axis), axis,
                          inside.shape()[axis] - start[axis], inner[axis]);
        }
        inside = bare::slice(inside, axis, start[axis], end);
    }
    return inside;
}

/// Grows the box that is written along one axis after another, until it is all of `out`.
void fillBorders(const Context& context, PadMode border, const Tensor& out, Shape corner,
                 Shape written) {
    const auto fill = [&](const Tensor& part) {
        if (!context.has(2)) {
            context.fill(part, 0);
        } else if (const DType dtype = context.in(2).dtype; context.isKnown(2)) {
            context.fill(part, context.onHost(2, dtype).data, dtype);
        } else {
            context.copy(context.in(2).reshaped({}), part);
        }
    };
    for (std::size_t axis = 0; axis < out.rank(); ++axis) {
        const std::int64_t before = std::exchange(corner[axis], 0);
        const std::int64_t length = std::exchange(written[axis], out.shape[axis]);
        const Tensor box = boxOf(out, corner, written);
        if (border == PadMode::Constant) {
            fill(box.sliced(axis, 0, before));
            fill(box.sliced(axis, before + length, out.shape[axis] - before - length));
            continue;
        }
        if (!context.require(length > 0 || out.shape[axis] == 0,
                             "axis {} is empty, so only a constant can extend it", axis)) {
            return;
        }
        copyBorders(context, border, box, axis, before, length);
    }
}

/// The widths before and after each axis.
std::array<Shape, 2> widthsOf(const Context& context) {
    const Shape& shape = context.in(0).shape;
    const Extents pads = context.integers(1);
    const Axes all = allAxes(shape.size());
    const Extents axes = context.has(3) ? context.integers(3) : Extents{all};
    context.axes(axes, shape.size());
    std::array widths{zerosFor(shape), zerosFor(shape)};
    if (context.hasFailed() ||
        !context.require(pads.size() == 2 * axes.size(), "the pads {} do not suit {} axes", pads,
                         axes.size())) {
        return widths;
    }
    for (std::size_t i = 0; i < pads.size(); ++i) {
        widths[i / axes.size()][axes[i % axes.size()]] = std::max(pads[i], -INT64_MAX);
    }
    return widths;
}

std::span<std::int64_t> numbersIn(const NDArray& x) {
    const Suspension suspended;
    return {reinterpret_cast<std::int64_t*>(readData("concatenate", x)),
            static_cast<std::size_t>(x.size())};
}

}  // namespace

void prim::Concat::run(const Context& context) const {
    const Shape& first = context.in(0).shape;
    const std::size_t rank = first.size() + (stacks ? 1 : 0);
    const std::size_t along = context.requireRoom(rank) ? context.axis(axis, rank) : 0;
    if (context.hasFailed()) {
        return;
    }
    Shape shape = withLength(stacks ? context.in(0).expanded(along).shape : first, along, 0);
    for (std::size_t i = 0; i < context.inputCount(); ++i) {
        const Shape& other = context.in(i).shape;
        if (stacks ? !context.require(other == first, "the shapes {} and {} differ", first, other)
                   : !context.require(
                         other.size() == rank && withLength(other, along, first[along]) == first,
                         "the shapes {} and {} differ in more than axis {}", first, other, along)) {
            return;
        }
        shape[along] = context.sum(shape[along], stacks ? 1 : other[along]);
    }
    const Tensor out = context.make(0, shape, result, arrangementOf(rank, context.in(0)));
    std::int64_t start = 0;
    for (std::size_t i = 0; i < context.inputCount() && !context.hasFailed(); ++i) {
        const Tensor& part = context.in(i);
        const std::int64_t count = stacks ? 1 : part.shape[along];
        context.copy(part, stacks ? out.at(along, start) : out.sliced(along, start, count));
        start += count;
    }
}

void prim::Concat::record(Application& applied) const {
    const std::size_t count = applied.inputs().size();
    ValueTable parts{count};
    const NDArray lengths =
        stacks ? NDArray{} : allocate(applied.op(), {count}, DType::Int64, Device::cpu());
    for (std::size_t i = 0; i < count; ++i) {
        parts.values()[i] = applied.array(i);
        if (!stacks) {
            numbersIn(lengths)[i] = applied.array(i).shape()[axis];
        }
    }
    applied.differentiate(
        parts.values(), {lengths}, [self = *this, count](const Backward& backward) {
            std::int64_t start = 0;
            for (std::size_t i = 0; i < count; ++i) {
                const std::int64_t stop =
                    start + (self.stacks ? 1 : numbersIn(backward.saved(0))[i]);
                const NDArray part =
                    slice(backward.gradient(), {std::exchange(start, stop), stop}, self.axis);
                backward.give(i, self.stacks ? squeeze(part, self.axis) : part);
            }
        });
}

void prim::Tile::run(const Context& context) const {
    const Tensor& x = context.in(0);
    const Shape repeats = context.shapeIn(1);
    if (!context.require(repeats.size() == x.rank(), "the repeats {} do not suit the shape {}",
                         repeats, x.shape)) {
        return;
    }
    Shape shape = x.shape;
    for (std::size_t axis = 0; axis < x.rank(); ++axis) {
        if (!context.require(
                repeats[axis] >= 0 &&
                    !__builtin_mul_overflow(x.shape[axis], repeats[axis], &shape[axis]),
                "an axis of length {} cannot be repeated {} times", x.shape[axis], repeats[axis])) {
            return;
        }
    }
    const Tensor out = context.make(0, shape, x.dtype);
    if (out.size() == 0) {
        return;
    }
    const Shape corner = zerosFor(shape);
    Shape done = x.shape;
    context.copy(x, boxOf(out, corner, done));
    for (std::size_t axis = x.rank(); axis-- > 0;) {
        while (done[axis] < shape[axis]) {
            const std::int64_t start = done[axis];
            const std::int64_t count = std::min(start, shape[axis] - start);
            done[axis] += count;
            const Tensor box = boxOf(out, corner, done);
            context.copy(box.sliced(axis, 0, count), box.sliced(axis, start, count));
        }
    }
}

void prim::Tile::record(Application& applied) const {
    const NDArray& x = applied.array(0);
    applied.differentiate(
        {x}, {}, [op = applied.op(), shape = x.shape()](const Backward& backward) {
            NDArray total =
                convert(op, backward.gradient(), computeType(backward.gradient().dtype()));
            for (std::size_t axis = 0; axis < shape.size(); ++axis) {
                const Shape rest = withLength(total.shape(), axis, shape[axis]);
                if (rest != total.shape()) {
                    const Shape rows{elementCount(axesOf(rest, 0, axis)),
                                     total.shape()[axis] / shape[axis],
                                     elementCount(axesOf(rest, axis, rest.size()))};
                    total = reshapeAs(op, sum(reshapeAs(op, total, rows), 1), rest);
                }
            }
            backward.give(0, std::move(total));
        });
}

void prim::Pad::run(const Context& context) const {
    Tensor x = context.in(0);
    const auto [before, after] = widthsOf(context);
    if (!context.require(!context.has(2) || context.in(2).size() == 1,
                         "the value must be one number")) {
        return;
    }
    Shape shape = x.shape;
    Shape corner = before;
    for (std::size_t axis = 0; axis < x.rank(); ++axis) {
        const std::int64_t length = x.shape[axis];
        const std::int64_t end = context.sum(length, after[axis]);
        shape[axis] = context.sum(end, before[axis]);
        if (context.hasFailed() ||
            !context.require(shape[axis] >= 0, "the pads {} and {} do not suit the shape {}",
                             before, after, context.in(0).shape)) {
            return;
        }
        corner[axis] = std::clamp<std::int64_t>(before[axis], 0, shape[axis]);
        const auto first = std::clamp<std::int64_t>(-before[axis], 0, length);
        x.narrow(axis, first, std::clamp(end, first, length) - first);
    }
    const Tensor out = context.make(0, shape, x.dtype, arrangementOf(shape.size(), context.in(0)));
    if (out.size() > 0) {
        context.copy(x, boxOf(out, corner, x.shape));
        fillBorders(context, mode, out, corner, x.shape);
    }
}

void prim::Pad::record(Application& applied) const {
    const auto [before, after] = widthsOf(applied.context());
    const auto cuts = [](const Shape& widths) {
        return std::ranges::any_of(widths, [](std::int64_t width) { return width < 0; });
    };
    if (cuts(before) || cuts(after) || tracks(applied.array(2))) {
        recordMoves(*this, applied, 2);
        return;
    }
    const NDArray& x = applied.array(0);
    applied.differentiate(
        {x}, {},
        [op = applied.op(), self = *this, start = before, end = after,
         inner = x.shape()](const Backward& backward) {
            const auto again = [op, self, start, end](const Backward& second) {
                std::array<std::int64_t, 2 * maxRank> widths{};
                std::ranges::copy(end, std::ranges::copy(start, widths.begin()).out);
                second.give(0, apply(op, self,
                                     {second.gradient(), Extents{widths}.first(2 * start.size())}));
            };
            const NDArray& g = backward.gradient();
            backward.give(
                0, withGradient<Derivatives::All>(
                       op, withoutBorders(op, self.mode, g, start, inner), {&g, 1}, {}, again));
        });
}

}  // namespace nd::detail
