#include <algorithm>
#include <limits>

#include <nd/assembly.hpp>
#include <nd/elementwise.hpp>
#include <nd/reduction.hpp>
#include <nd/views.hpp>

#include "autograd/pass.hpp"
#include "backend/reduction_order.hpp"
#include "primitive/apply_map.hpp"
#include "primitive/compose.hpp"

namespace nd::detail {
namespace {

/// The axes of one call.
struct Reduced {
    Reduced(const prim::Reduce& reduce, const Context& context) {
        const Shape& shape = context.in(0).shape;
        const Extents given = context.has(1) ? context.integers(1) : Extents{};
        set = !context.has(1) || (given.empty() && reduce.emptyMeansAll)
                  ? (1U << shape.size()) - 1
                  : context.axes(given, shape.size());
        for (std::size_t axis = 0; axis < shape.size(); ++axis) {
            if (contains(set, axis)) {
                list.append(axis);
                count *= shape[axis];
            }
        }
        if (const auto& average = reduce.average) {
            divisor = std::max(static_cast<double>(count) - average->ddof, 0.0) * average->share;
        }
    }

    AxisSet set;
    Axes list;               ///< in rising order
    std::int64_t count = 1;  ///< of the elements that go into one result
    double divisor = 1;
};

double extremeOfNothing(ReduceOp op, DType dtype) {
    constexpr double infinity = std::numeric_limits<double>::infinity();
    return op == ReduceOp::Min ? infinity : (dtype == DType::Bool ? 0 : -infinity);
}

/// The kernels compare integers as int64, which has the order of uint64 with its top bit flipped.
void flipTopBit(const Context& context, const Tensor& x, const Tensor& out) {
    context.map(MapOp::BitwiseXor, DType::Int64, {x, -0x1p63}, out);
}

/// For each element, the product of the others. Zeros, infinities and NaN cannot be divided out of
/// the whole product, so they are counted instead. That product is taken in float64, since it may
/// leave the range of a narrower dtype where the products of the others do not.
NDArray productOfOthers(const NDArray& input, const Axes& axes) {
    const auto amongOthers = [&](const NDArray& mask) {
        return sum(mask, axes, KeepDims::Yes) > mask;
    };
    const NDArray x = astype(input, DType::Float64);
    const NDArray factors = where(isFinite(x) & (x != 0), x, where(x < 0, -1, 1));
    NDArray others = where(amongOthers(x == 0), 0, prod(factors, axes, KeepDims::Yes) / factors);
    others *= where(amongOthers(isInf(x)), std::numeric_limits<double>::infinity(), 1);
    return where(amongOthers(isNan(x)), std::numeric_limits<double>::quiet_NaN(),
                 std::move(others));
}

/// The product by pairs, with no division, so that all its derivatives hold at zeros too.
NDArray productByPairs(const NDArray& x, const Axes& axes) {
    NDArray rest = astype(x, DType::Float64);
    for (const std::int64_t axis : axes) {
        for (std::int64_t length = 0; (length = rest.shape()[axis]) > 1;) {
            const std::int64_t half = length / 2;
            rest = concatenate({slice(rest, {0, half}, axis) * slice(rest, {half, 2 * half}, axis),
                                slice(rest, {2 * half}, axis)},
                               axis);
        }
    }
    return sum(rest, axes);
}

/// `g` and `y` broadcast against `x`.
NDArray gradientOfReduction(ReduceOp op, const Reduced& axes, const NDArray& x, const NDArray& y,
                            const NDArray& g) {
    switch (op) {
        case ReduceOp::Prod:
            return chain(g, productOfOthers(x, axes.list));
        case ReduceOp::Squares:
            return chain(g / (axes.divisor / 2), x);
        case ReduceOp::Norm:
            return chain(g / axes.divisor, where(isInf(x), sign(x), chainOver(x, y)));
        default:
            const NDArray chosen = (x == y) | isNan(x);
            return where(chosen, g / sum(chosen, axes.list, KeepDims::Yes), 0);
    }
}

}  // namespace

void prim::Reduce::run(const Context& context) const {
    const bool flips =
        context.in(0).dtype == DType::UInt64 && compute == DType::Int64 && !givesTotal(op);
    std::optional<Tensor> flipped;
    if (flips) [[unlikely]] {
        flipped = context.make(Context::nowhere, context.in(0).shape, compute);
        flipTopBit(context, context.in(0), *flipped);
    }
    const Tensor& x = flipped ? *flipped : context.in(0);
    const Reduced axes{*this, context};
    const Shape shape = reducedShape(x.shape, axes.set, keepsAxes);
    if (axes.count == 0 && !givesTotal(op)) {
        if (context.require(!refusesEmpty,
                            "there is no element to choose along the axes {} of the shape {}",
                            axes.list, x.shape)) {
            context.fill(context.make(0, shape, result), extremeOfNothing(op, result));
        }
        return;
    }
    const ReductionOrder order{
        op, x.shape, x.strides, axes.set,
        context.runner().isPlanned() ? ResultOrder::Fixed : ResultOrder::Free};
    context.produce(
        0, shape, result, givesPositions(op) ? DType::Int64 : compute, [&](const Tensor& out) {
            std::byte* const data =
                order.isRowMajor() ? out.data : context.runner().take(out.bytes());
            context.launch(&Backend::reduce, {op, isFloating(compute) ? axes.divisor : 1}, compute,
                           order.lanes(), order.of(x.data, x.dtype), data, context.runner());
            if (!order.isRowMajor()) {
                const Shape aligned = reducedShape(x.shape, axes.set, true);
                context.copy({data, out.dtype, Arrangement::Loose, aligned, order.resultStrides()},
                             out.reshaped(aligned));
            }
            if (average && !isFloating(compute)) {
                context.map(MapOp::TruncDivide, {out, axes.divisor}, out);
            }
            if (flips && !givesPositions(op)) {
                flipTopBit(context, out, out);
            }
        });
}

void prim::Reduce::record(Application& applied) const {
    const NDArray& x = applied.array(0);
    const Reduced axes{*this, applied.context()};
    const auto aligned = [name = applied.op(), shape = reducedShape(x.shape(), axes.set, true)](
                             const NDArray& reduced) { return reshapeAs(name, reduced, shape); };
    if (op == ReduceOp::Sum) {
        applied.differentiate(
            {x}, {},
            [aligned, divisor = axes.divisor, shape = x.shape()](const Backward& backward) {
                const NDArray& g = backward.gradient();
                backward.give(0, broadcastTo(aligned(divisor == 1 ? g : g / divisor), shape));
            });
        return;
    }
    const bool usesResult = op != ReduceOp::Prod && op != ReduceOp::Squares;
    applied.differentiate(
        {x}, {x, usesResult ? applied.result() : NDArray{}},
        [aligned, axes, kind = op](const Backward& backward) {
            if (kind == ReduceOp::Prod && Pass::isRecorded()) {
                Pass::of(backward).continueAt(reshape(productByPairs(backward.saved(0), axes.list),
                                                      backward.gradient().shape()));
                return;
            }
            const NDArray& y = backward.saved(1);
            backward.give(
                0, gradientOfReduction(kind, axes, backward.saved(0), y.defined() ? aligned(y) : y,
                                       aligned(backward.gradient())));
        });
}

void prim::Scan::run(const Context& context) const {
    const Tensor& x = context.in(0);
    const std::size_t axis = context.axis(context.integer(1), x.rank());
    if (context.hasFailed()) {
        return;
    }
    const Tensor in = context.arranged(isReverse ? x.flipped(axis) : x, accumulatorType(x.dtype));
    const bool direct = !isReverse && !isExclusive && in.dtype == result;
    const Tensor sums = context.make(direct ? 0 : Context::nowhere, x.shape, in.dtype);
    context.launch(&Backend::scan, lanesAlong(in.shape, axis), in.flat(), sums.data,
                   context.runner());
    if (direct) {
        return;
    }
    const Tensor made = context.make(0, x.shape, result);
    if (context.hasFailed()) {
        return;
    }
    const Tensor out = isReverse ? made.flipped(axis) : made;
    const std::int64_t shift = isExclusive && x.shape[axis] > 0 ? 1 : 0;
    const std::int64_t count = x.shape[axis] - shift;
    context.fill(out.sliced(axis, 0, shift), 0);
    context.copy(sums.sliced(axis, 0, count), out.sliced(axis, shift, count));
}

void prim::Scan::record(Application& applied) const {
    applied.differentiate({applied.array(0)}, {},
                          [op = applied.op(), back = Scan{result, isExclusive, !isReverse},
                           axis = applied.context().integer(1)](const Backward& backward) {
                              backward.give(0, apply(op, back, {backward.gradient(), Input{axis}}));
                          });
}

void prim::Sort::run(const Context& context) const {
    const Tensor& x = context.in(0);
    const std::size_t along = context.axis(axis, x.rank());
    if (context.hasFailed()) {
        return;
    }
    const Lanes lanes = lanesAlong(x.shape, along);
    const std::int64_t count = context.has(1) ? context.integer(1) : lanes.length;
    if (context.require(count >= 0 && count <= lanes.length,
                        "k is {}, but the axis has the length {}", count, lanes.length)) {
        const Tensor positions = context.make(0, withLength(x.shape, along, count), DType::Int64);
        context.launch(&Backend::argsort, order, lanes, count, x.sequence(),
                       positions.as<std::int64_t>(), context.runner());
    }
}

}  // namespace nd::detail
