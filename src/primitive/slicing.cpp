// Views that pick some of the elements.

#include <algorithm>

#include <nd/creation.hpp>
#include <nd/elementwise.hpp>

#include "autograd/pass.hpp"
#include "primitive/compose.hpp"

namespace nd::detail {
namespace {

/// `pick(context, x, deliver)` calls `deliver(output, view)` for each view that it makes of `x`.
template <class Pick>
void sharePicks(const Context& context, const Pick& pick) {
    pick(context, context.in(0),
         [&](std::size_t output, const Tensor& view) { context.share(output, view); });
}

/// The same views of a compact array say where the gradients are added.
template <class Pick>
void recordPicks(Application& applied, const Pick& pick) {
    const Context context = applied.context();
    const Tensor whole = context.in(0).reshaped(context.in(0).shape);
    pick(context, whole, [&](std::size_t output, const Tensor& view) {
        if (!context.wants(output)) {
            return;
        }
        const Layout picked{
            view.shape, view.strides,
            (view.data - whole.data) / static_cast<std::int64_t>(itemSize(view.dtype))};
        NDArray& result = applied.result(output);
        result = withGradientOfView(applied.op(), std::move(result), applied.array(0), picked);
    });
}

NDArray viewIn(const NDArray& compact, const Layout& picked) {
    return viewOf(compact,
                  {picked.shape, picked.strides, picked.offset + ArrayAccess::offset(compact)});
}

/// Narrows one axis by Python's rules.
void narrowByBounds(Tensor& x, std::size_t axis, std::int64_t start, std::int64_t stop,
                    std::int64_t step, bool startsInside) {
    step = std::max(step, -INT64_MAX);
    const std::int64_t length = x.shape[axis];
    const std::int64_t lowest = step > 0 ? 0 : -1;
    const auto bound = [&](std::int64_t given, std::int64_t least) {
        return std::min(std::max(given + (given < 0 ? length : 0), least), length + lowest);
    };
    start = bound(start, startsInside ? 0 : lowest);
    const std::int64_t distance =
        step > 0 ? bound(stop, lowest) - start : start - bound(stop, lowest);
    x.narrow(axis, start,
             distance <= 0 ? 0
             : step == 1   ? distance
                           : (distance - 1) / std::abs(step) + 1,
             step);
}

void narrowToPosition(const Context& context, Tensor& x, std::size_t axis, std::int64_t position) {
    const std::int64_t length = x.shape[axis];
    if (context.require(position >= -length && position < length,
                        "position {} is out of range for axis {}, of length {}", position, axis,
                        length)) {
        x.narrow(axis, position + (position < 0 ? length : 0), 1);
    }
}

/// An entry of a list that may be left out.
std::int64_t entryOr(Extents list, std::size_t i, std::int64_t otherwise) {
    return list.empty() ? otherwise : list[i];
}

auto picksOf(const prim::Slice& slice) {
    return [&slice](const Context& context, Tensor x, const auto& deliver) {
        const Extents starts = context.integers(1);
        const Extents stops = context.integers(2);
        const Extents axes = context.has(3) ? context.integers(3) : Extents{};
        const Extents steps = context.has(4) ? context.integers(4) : Extents{};
        const auto matches = [&](Extents list) {
            return list.empty() || list.size() == starts.size();
        };
        if (!context.require(stops.size() == starts.size() && matches(axes) && matches(steps),
                             "the starts {}, ends {}, axes {} and steps {} do not go together",
                             starts, stops, axes, steps) ||
            !context.require(std::ranges::count(steps, 0) == 0,
                             "the step of a slice must not be 0")) {
            return;
        }
        context.axes(axes, x.rank());
        for (std::size_t i = 0; i < starts.size(); ++i) {
            const std::size_t axis =
                context.axis(entryOr(axes, i, static_cast<std::int64_t>(i)), x.rank());
            if (context.hasFailed()) {
                return;
            }
            if (contains(slice.dropped, axis)) {
                narrowToPosition(context, x, axis, starts[i]);
            } else {
                narrowByBounds(x, axis, starts[i], stops[i], entryOr(steps, i, 1),
                               slice.startsInside);
            }
        }
        if (!context.hasFailed()) {
            (slice.dropped | slice.added) == 0
                ? deliver(0, x)
                : deliver(0, x.withUnitAxes(slice.dropped, slice.added));
        }
    };
}

auto picksOf(const prim::Split& split) {
    return [&split](const Context& context, const Tensor& x, const auto& deliver) {
        const std::size_t axis = context.axis(split.axis, x.rank());
        const Extents sizes = context.has(1) ? context.integers(1) : Extents{};
        if (context.hasFailed()) {
            return;
        }
        const std::int64_t length = x.shape[axis];
        const std::int64_t parts = split.parts;
        const std::int64_t each = (length + parts - 1) / parts;
        bool fits =
            sizes.empty() ? split.mayBeUneven || length % parts == 0 : std::ssize(sizes) == parts;
        std::int64_t start = 0;
        for (std::size_t i = 0; fits && std::cmp_less(i, parts); ++i) {
            const std::int64_t count = sizes.empty() ? std::min(each, length - start) : sizes[i];
            fits = count >= 0 && count <= length - start;
            if (fits) {
                deliver(i, x.sliced(axis, start, count));
                start += count;
            }
        }
        if (!fits || start != length) {
            context.fail("a length of {} does not split into {} parts {}", length, parts, sizes);
        }
    };
}

auto picksOf(const prim::Diagonal& diagonal) {
    return [offset = diagonal.offset](const Context& context, Tensor x, const auto& deliver) {
        if (!context.require(x.rank() >= 2,
                             "the array needs at least 2 dimensions, but its shape is {}",
                             x.shape)) {
            return;
        }
        const std::size_t last = x.rank() - 1;
        narrowByBounds(x, offset > 0 ? last : last - 1, std::abs(std::max(offset, -INT64_MAX)),
                       INT64_MAX, 1, false);
        x.shape[-2] = std::min(x.shape[-2], x.shape[-1]);
        x.strides[-2] += x.strides[-1];
        deliver(0, x.withUnitAxes(1U << last, 0));
    };
}

}  // namespace

NDArray withGradientOfView(const char* op, NDArray result, const NDArray& whole,
                           const Layout& picked) {
    return withGradient<Derivatives::All>(
        op, std::move(result), {whole}, {}, [op, picked](const Backward& backward) {
            const auto add = [&](const NDArray& total) {
                viewIn(total, picked) += backward.gradient();
            };
            givePart(backward, add, {}, [op, picked](const Backward& second) {
                const NDArray all = wideCompact(op, second.gradient());
                return withGradientOfView(op, viewIn(all, picked), all, picked);
            });
        });
}

void prim::Slice::run(const Context& context) const {
    sharePicks(context, picksOf(*this));
}

void prim::Slice::record(Application& applied) const {
    recordPicks(applied, picksOf(*this));
}

void prim::Split::run(const Context& context) const {
    sharePicks(context, picksOf(*this));
}

void prim::Split::record(Application& applied) const {
    recordPicks(applied, picksOf(*this));
}

void prim::Diagonal::run(const Context& context) const {
    sharePicks(context, picksOf(*this));
}

void prim::Diagonal::record(Application& applied) const {
    recordPicks(applied, picksOf(*this));
}

}  // namespace nd::detail
