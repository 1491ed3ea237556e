// Primitives that read no elements but a few numbers.

#include <algorithm>
#include <cmath>

#include "primitive/context.hpp"
#include "primitive/primitives.hpp"

namespace nd::detail {
namespace {

/// `element(i)` gives a `T`.
template <class T, class Element>
void tabulate(const Context& context, std::int64_t count, const Element& element) {
    context.produce(0, {count}, context.in(0).dtype, dtypeOf<T>(), [&](const Tensor& wide) {
        context.writeOnHost(wide, [&](const Tensor& out) {
            for (std::int64_t i = 0; i < count; ++i) {
                out.as<T>()[i] = element(i);
            }
        });
    });
}

// Unsigned arithmetic, since the distance between two int64 values may not fit one.
void integerRange(const Context& context, std::int64_t start, std::int64_t stop,
                  std::int64_t step) {
    if (!context.require(step != 0, "there is no range from {} to {} by 0", start, stop)) {
        return;
    }
    const auto from = static_cast<std::uint64_t>(start);
    const auto to = static_cast<std::uint64_t>(stop);
    const auto stride = static_cast<std::uint64_t>(step);
    std::uint64_t count = 0;
    if (step > 0 ? start < stop : start > stop) {
        count = (step > 0 ? (to - from - 1) / stride : (from - to - 1) / -stride) + 1;
    }
    tabulate<std::int64_t>(context, Index{count}, [&](std::int64_t i) {
        return static_cast<std::int64_t>(from + static_cast<std::uint64_t>(i) * stride);
    });
}

// A quotient just above a whole number is rounded to it, as other runtimes do.
void floatingRange(const Context& context, double start, double stop, double step) {
    const long double span = static_cast<long double>(stop) - static_cast<long double>(start);
    const double steps = std::ceil(static_cast<double>(span / static_cast<long double>(step)));
    if (context.require(step != 0 && steps < 0x1p62, "there is no range from {} to {} by {}", start,
                        stop, step)) {
        tabulate<double>(context, static_cast<std::int64_t>(std::max(steps, 0.0)),
                         [&](std::int64_t i) { return start + static_cast<double>(i) * step; });
    }
}

}  // namespace

void prim::ShapeOf::run(const Context& context) const {
    const Shape& lengths = context.in(0).shape;
    const auto rank = static_cast<std::int64_t>(lengths.size());
    const auto place = [&](std::int64_t axis) {
        return std::clamp<std::int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
    };
    const std::int64_t count = std::max<std::int64_t>(place(stop) - place(start), 0);
    context.writeOnHost(context.make(0, {count}, DType::Int64), [&](const Tensor& out) {
        std::copy_n(lengths.begin() + place(start), count, out.as<std::int64_t>());
    });
}

void prim::None::run(const Context& context) const {
    context.fail("it can only run on arrays");
}

void prim::Range::run(const Context& context) const {
    if (isFloating(context.in(0).dtype)) {
        floatingRange(context, context.number(0), context.number(1), context.number(2));
    } else {
        integerRange(context, context.integer(0), context.integer(1), context.integer(2));
    }
}

}  // namespace nd::detail
