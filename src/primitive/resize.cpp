// Resizing goes axis by axis. Along one, each output is a weighted sum of a few inputs, its *taps*.

#include <algorithm>
#include <cmath>

#include <nd/creation.hpp>
#include <nd/elementwise.hpp>

#include "primitive/bare_views.hpp"
#include "primitive/compose.hpp"

namespace nd::detail {
namespace {

using prim::Resize;

/// What happens to one axis.
struct Stretch {
    std::int64_t in = 1;
    std::int64_t out = 1;
    double from = 1;  ///< the scale is `to / from`, which keeps that of two lengths exact
    double to = 1;
    double begin = 0;  ///< of the region, as parts of the input
    double end = 1;

    // These two return whether the axis can take it.

    bool sizeTo(std::int64_t size) {
        from = static_cast<double>(std::max<std::int64_t>(in, 1));
        to = static_cast<double>(size);
        out = size;
        return size == 0 || (size > 0 && in > 0);
    }

    /// As float32, 0.7 times 10 is 7, which is what the scale was meant to give.
    bool scaleBy(double scale) {
        to = scale;
        const double exact = static_cast<double>(in) * scale;
        const bool fits = scale >= 0 && exact < 0x1p62;
        out = !fits ? 0
                    : static_cast<std::int64_t>(exact < 0x1p23 ? static_cast<float>(exact) : exact);
        return fits;
    }

    bool isIdentity() const { return in == out && from == to && begin == 0 && end == 1; }
};

using Stretches = std::array<Stretch, maxRank>;

std::span<const double> numbersIn(const Context& context, std::size_t input) {
    if (!context.has(input)) {
        return {};
    }
    const Tensor values = context.onHost(input, DType::Float64);
    return {values.as<const double>(),
            static_cast<std::size_t>(context.hasFailed() ? 0 : values.size())};
}

/// Gives the axes the least or the greatest of their scales.
void keepAspect(Resize::Aspect aspect, AxisSet axes, Stretches& all) {
    const Stretch* chosen = nullptr;
    for (std::size_t axis = 0; axis < maxRank; ++axis) {
        const Stretch& each = all[axis];
        if (contains(axes, axis) &&
            (chosen == nullptr || (each.to / each.from < chosen->to / chosen->from) ==
                                      (aspect == Resize::Aspect::NotLarger))) {
            chosen = &each;
        }
    }
    const Stretch common = chosen != nullptr ? *chosen : Stretch{};
    for (std::size_t axis = 0; axis < maxRank; ++axis) {
        if (Stretch& each = all[axis]; contains(axes, axis)) {
            each.from = common.from;
            each.to = common.to;
            each.out = std::llround(
                std::clamp(static_cast<double>(each.in) * each.to / each.from, 0.0, 0x1p62));
        }
    }
}

Stretches stretchesOf(const Resize& resize, const Context& context) {
    const Shape& shape = context.in(0).shape;
    Stretches all;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        all[axis] = {shape[axis], shape[axis]};
    }
    const Axes axes = resize.axes.empty() ? allAxes(shape.size()) : resize.axes;
    const AxisSet set = context.axes(axes, shape.size());
    const bool crops = resize.grid == Resize::Grid::Crop;
    const auto region = crops ? numbersIn(context, Resize::Region) : std::span<const double>{};
    const std::span scales = numbersIn(context, Resize::Scales);
    const Extents sizes = context.has(Resize::Sizes) ? context.integers(Resize::Sizes) : Extents{};
    if (context.hasFailed() ||
        !context.require(scales.size() + sizes.size() == axes.size() &&
                             (scales.empty() || sizes.empty()) &&
                             (region.empty() || region.size() == 2 * axes.size()),
                         "{} scales, {} sizes and {} bounds of a region do not suit {} axes",
                         scales.size(), sizes.size(), region.size(), axes.size())) {
        return all;
    }
    for (std::size_t i = 0; i < axes.size(); ++i) {
        Stretch& each = all[context.axis(axes[i], shape.size())];
        each.begin = region.empty() ? 0 : region[i];
        each.end = region.empty() ? 1 : region[axes.size() + i];
        if (!(sizes.empty() ? each.scaleBy(scales[i]) : each.sizeTo(sizes[i])) ||
            !std::isfinite(each.end - each.begin)) {
            context.fail("an axis of length {} cannot take the scale or size {}", each.in, each.to);
            return all;
        }
    }
    if (!sizes.empty() && resize.aspect != Resize::Aspect::Free) {
        keepAspect(resize.aspect, set, all);
    }
    return all;
}

/// The taps of one axis.
class Taps {
public:
    Taps(const Resize& resize, const Stretch& stretch)
        : resize_(resize),
          stretch_(stretch),
          narrowing_(resize.antialiases && stretch.out > 0
                         ? std::min(stretch.to / stretch.from, 1.0)
                         : 1) {}

    bool picks() const { return resize_.filter == Resize::Filter::Nearest; }
    bool mayLeaveInput() const { return resize_.grid == Resize::Grid::Crop; }

    std::int64_t count() const {
        const double radius = resize_.filter == Resize::Filter::Cubic ? 2 : 1;
        return picks() ? 1 : 2 * static_cast<std::int64_t>(std::ceil(radius / narrowing_));
    }

    /// The three write (taps, outputs), or (outputs).
    void writeIndices(std::int64_t* to) const {
        for (std::int64_t tap = 0; tap < count(); ++tap) {
            for (std::int64_t i = 0; i < stretch_.out; ++i) {
                *to++ =
                    static_cast<std::int64_t>(std::clamp(placeOf(sourceOf(i), tap), 0.0, last()));
            }
        }
    }

    void writeWeights(double* to) const {
        const std::int64_t taps = count();
        for (std::int64_t i = 0; i < stretch_.out; ++i) {
            const double source = sourceOf(i);
            double total = 0;
            for (std::int64_t tap = 0; tap < taps; ++tap) {
                total += to[tap * stretch_.out + i] = weightOf(placeOf(source, tap), source);
            }
            for (std::int64_t tap = 0; tap < taps; ++tap) {
                to[tap * stretch_.out + i] *= total == 0 || isOutside(source) ? 0 : 1 / total;
            }
        }
    }

    void writeOutside(bool* to) const {
        for (std::int64_t i = 0; i < stretch_.out; ++i) {
            to[i] = isOutside(sourceOf(i));
        }
    }

private:
    double last() const { return static_cast<double>(stretch_.in - 1); }
    bool isOutside(double source) const {
        return mayLeaveInput() && (source < 0 || source > last());
    }

    /// A scale is a float32, so 11 / 1.1 is 10 only at that precision, and a tie is one only then.
    double unscaled(double position) const {
        const double exact = position * stretch_.from / stretch_.to;
        return picks() && stretch_.from == 1 && exact < 0x1p16 ? static_cast<float>(exact) : exact;
    }

    /// Where an output lies among the inputs.
    double sourceOf(std::int64_t output) const {
        const auto& [in, out, from, to, begin, end] = stretch_;
        const auto x = static_cast<double>(output);
        const double centred = unscaled(x + 0.5);
        const double along = out == 1 ? 0 : x * last() / static_cast<double>(out - 1);
        switch (resize_.grid) {
            case Resize::Grid::HalfPixel:
                return centred - 0.5;
            case Resize::Grid::HalfPixelSymmetric:
                return centred - 0.5 +
                       (static_cast<double>(in) - static_cast<double>(out) * from / to) / 2;
            case Resize::Grid::PyTorchHalfPixel:
                return out == 1 ? 0 : centred - 0.5;
            case Resize::Grid::AlignCorners:
                return along;
            case Resize::Grid::Asymmetric:
                return unscaled(x);
            case Resize::Grid::Crop:
                return begin * last() + (end - begin) * (out == 1 ? last() / 2 : along);
            default:
                return centred;
        }
    }

    double placeOf(double source, std::int64_t tap) const {
        if (!picks()) {
            const std::int64_t before = count() / 2;
            return std::ceil(source) + static_cast<double>(tap - before);
        }
        switch (resize_.rounding) {
            case Resize::Rounding::HalfDown:
                return std::ceil(source - 0.5);
            case Resize::Rounding::HalfUp:
                return std::floor(source + 0.5);
            case Resize::Rounding::Down:
                return std::floor(source);
            default:
                return std::ceil(source);
        }
    }

    /// The cubic is that of Keys (1981).
    double weightOf(double place, double source) const {
        const double d = std::abs(place - source) * narrowing_;
        const double a = resize_.cubicSlope;
        if (picks() || (resize_.excludesOutside && (place < 0 || place > last()))) {
            return picks() ? 1 : 0;
        }
        if (resize_.filter == Resize::Filter::Linear) {
            return std::max(1 - d, 0.0);
        }
        return d <= 1  ? ((a + 2) * d - (a + 3)) * d * d + 1
               : d < 2 ? a * (((d - 5) * d + 8) * d - 4)
                       : 0;
    }

    const Resize& resize_;
    Stretch stretch_;
    double narrowing_;
};

/// A vector as a tensor of this shape that varies along one axis.
Tensor alongOnly(const Tensor& vector, const Shape& shape, std::size_t axis) {
    return vector.withUnitAxes(0, ((1U << shape.size()) - 1) & ~(1U << axis)).broadcast(shape);
}

/// It goes through `out` in the order of memory, so that whole rows or pixels are copied.
void pickAlong(const Context& context, const Tensor& x, const Tensor& indices, std::size_t axis,
               const Tensor& out) {
    Axes order = allAxes(x.rank());
    for (std::size_t i = 1; i + 1 < x.rank() && out.hasChannelsLast(); ++i) {
        std::swap(order[i], order[i + 1]);
    }
    Tensor first = x;
    first.shape = out.shape;
    first.strides[axis] = 0;
    const Tensor to = out.permuted(order);
    context.launch(&Backend::gather, to.shape,
                   {first.permuted(order).strided(),
                    alongOnly(indices, out.shape, axis).permuted(order).strided(), x.shape[axis],
                    x.strides[axis]},
                   to.strided());
}

void resizeAlong(const Context& context, const Taps& taps, const Tensor& x, std::size_t axis,
                 const Tensor& out) {
    const Shape table{taps.count(), out.shape[axis]};
    const Tensor indices = context.make(Context::nowhere, table, DType::Int64);
    context.writeOnHost(indices,
                        [&](const Tensor& to) { taps.writeIndices(to.as<std::int64_t>()); });
    if (context.hasFailed()) {
        return;
    }
    pickAlong(context, x, indices.at(0, 0), axis, out);
    if (taps.picks()) {
        return;
    }
    const Tensor exact = context.make(Context::nowhere, table, DType::Float64);
    context.writeOnHost(exact, [&](const Tensor& to) { taps.writeWeights(to.as<double>()); });
    const Tensor weights = context.converted(exact, out.dtype);
    const Tensor picked = context.make(Context::nowhere, out.shape, out.dtype, out.arrangement);
    for (std::int64_t tap = 0; tap < table[0] && !context.hasFailed(); ++tap) {
        const Tensor weight = alongOnly(weights.at(0, tap), out.shape, axis);
        if (tap == 0) {
            context.map(MapOp::Multiply, {out, weight}, out);
        } else {
            pickAlong(context, x, indices.at(0, tap), axis, picked);
            context.map(MapOp::MultiplyAdd, {picked, weight, out}, out);
        }
    }
}

void fillOutside(const Context& context, const Taps& taps, double value, std::size_t axis,
                 const Tensor& out) {
    const Tensor flags = context.make(Context::nowhere, {out.shape[axis]}, DType::Bool);
    context.writeOnHost(flags, [&](const Tensor& to) { taps.writeOutside(to.as<bool>()); });
    if (!context.hasFailed()) {
        context.map(MapOp::Where, {alongOnly(flags, out.shape, axis), value, out}, out);
    }
}

/// Each output gives its gradient back to its taps.
NDArray gradientAlong(const char* op, const Taps& taps, const NDArray& g, std::size_t axis,
                      std::int64_t length) {
    const Shape table{taps.count(), g.shape()[axis]};
    const NDArray indices = constantOn(op, table, DType::Int64, g.device(), [&](std::byte* to) {
        taps.writeIndices(reinterpret_cast<std::int64_t*>(to));
    });
    const NDArray weights = convert(
        op,
        constantOn(op, table, DType::Float64, g.device(),
                   [&](std::byte* to) { taps.writeWeights(reinterpret_cast<double*>(to)); }),
        g.dtype());
    Shape line;
    while (line.size() < g.ndim()) {
        line.append(line.size() == axis ? table[1] : 1);
    }
    const prim::Scatter add{static_cast<std::int64_t>(axis), prim::IndexRule::Trusted, true,
                            MapOp::Add};
    NDArray total = zeros(withLength(g.shape(), axis, length), g.dtype(), g.device());
    for (std::int64_t tap = 0; tap < table[0]; ++tap) {
        total = apply(op, add,
                      {total, bare::reshaped(indices, line, tap * table[1]),
                       g * bare::reshaped(weights, line, tap * table[1])});
    }
    return total;
}

}  // namespace

// The last axis goes first: it is the slowest to pick along, and most images are made larger.
void Resize::run(const Context& context) const {
    const Tensor& x = context.in(X);
    const Stretches all = stretchesOf(*this, context);
    Shape shape = x.shape;
    std::size_t lastToGo = x.rank();
    for (std::size_t axis = x.rank(); axis-- > 0;) {
        shape[axis] = all[axis].out;
        lastToGo = all[axis].isIdentity() ? lastToGo : axis;
    }
    const DType compute = filter == Filter::Nearest && grid != Grid::Crop
                              ? x.dtype
                              : computeType(floatingType(x.dtype));
    const Arrangement arrangement = arrangementOf(x.rank(), x);
    const auto write = [&](const Tensor& out) {
        if (out.size() == 0) {
            return;
        }
        if (lastToGo == x.rank()) {
            context.copy(x, out);
            return;
        }
        Tensor current = context.converted(x, compute);
        for (std::size_t axis = x.rank(); axis-- > lastToGo && !context.hasFailed();) {
            if (!all[axis].isIdentity()) {
                const Tensor next = axis == lastToGo
                                        ? out
                                        : context.make(Context::nowhere,
                                                       withLength(current.shape, axis, shape[axis]),
                                                       compute, arrangement);
                resizeAlong(context, {*this, all[axis]}, current, axis, next);
                current = next;
            }
        }
        for (std::size_t axis = 0; axis < x.rank() && grid == Grid::Crop; ++axis) {
            fillOutside(context, {*this, all[axis]}, outside, axis, out);
        }
        if (isFloating(compute) && !isFloating(x.dtype)) {
            context.map(MapOp::Round, {out}, out);
        }
    };
    context.produce(0, shape, x.dtype, compute, write, arrangement);
}

void Resize::record(Application& applied) const {
    applied.differentiate(
        {applied.array(X)}, {},
        [op = applied.op(), self = *this, shape = applied.array(X).shape(),
         all = stretchesOf(*this, applied.context())](const Backward& backward) {
            NDArray g = convert(op, backward.gradient(), computeType(backward.gradient().dtype()));
            if (g.size() == 0) {
                g = zeros(shape, g.dtype(), g.device());
            }
            for (std::size_t axis = 0; axis < shape.size() && backward.gradient().size() > 0;
                 ++axis) {
                if (!all[axis].isIdentity()) {
                    g = gradientAlong(op, {self, all[axis]}, g, axis, shape[axis]);
                }
            }
            backward.give(0, std::move(g));
        });
}

}  // namespace nd::detail
