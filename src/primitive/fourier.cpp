#include <cmath>

#include <nd/creation.hpp>
#include <nd/elementwise.hpp>
#include <nd/views.hpp>

#include "primitive/compose.hpp"
#include "primitive/host_step.hpp"

namespace nd::detail {
namespace {

/// Along the axis: how often each term of half a spectrum stands in the whole, to this power.
NDArray multiplicities(const prim::Fourier& fourier, const NDArray& like, double exponent) {
    const NDArray terms = arange(fourier.length / 2 + 1);
    Shape shape{-1};
    for (std::size_t axis = checkedAxis("fft", fourier.axis, like.ndim()) + 1; axis < like.ndim();
         ++axis) {
        shape.append(1);
    }
    return reshape(
        astype(where((terms == 0) | (terms * 2 == fourier.length), 1.0, std::pow(2.0, exponent)),
               realType(like.dtype())),
        shape);
}

}  // namespace

void prim::Fourier::run(const Context& context) const {
    const Tensor& x = context.in(0);
    HostStep step{context};
    const std::size_t along = context.axis(axis, x.rank());
    const std::int64_t half = length / 2 + 1;
    const std::int64_t terms = kind == FourierKind::HalfToReal ? half : length;
    if (context.hasFailed() || !step.requireHost() ||
        !context.require(x.shape[along] == terms, "the axis must have the length {}, but has {}",
                         terms, x.shape[along])) {
        return;
    }
    const Tensor out =
        context.make(0, withLength(x.shape, along, kind == FourierKind::RealToHalf ? half : length),
                     kind == FourierKind::HalfToReal ? realType(x.dtype) : complexType(x.dtype));
    if (!step.runs() || out.size() == 0) {
        return;
    }
    const Lanes lanes = lanesAlong(x.shape, along);
    const FourierCall call{.kind = kind,
                           .size = {length, kind >= FourierKind::RealToHalf, realType(x.dtype)},
                           .outer = lanes.outer,
                           .inner = lanes.inner,
                           .scale = scale,
                           .table = step.read(1),
                           .in = step.read(0),
                           .out = step.write(out)};
    if (step.runs()) {
        transformOnHost(call, step);
    }
}

void prim::Fourier::record(Application& applied) const {
    using enum FourierKind;
    Fourier adjoint = *this;
    adjoint.kind = kind == Forward      ? Inverse
                   : kind == Inverse    ? Forward
                   : kind == RealToHalf ? HalfToReal
                                        : RealToHalf;
    applied.differentiate(
        {applied.array(0)}, {applied.array(1)},
        [op = applied.op(), adjoint](const Backward& backward) {
            NDArray g = backward.gradient();
            g = adjoint.kind == HalfToReal ? g * multiplicities(adjoint, g, -1) : g;
            g = apply(op, adjoint, {g, backward.saved(0)});
            backward.give(0, adjoint.kind == RealToHalf ? g * multiplicities(adjoint, g, 1) : g);
        });
}

}  // namespace nd::detail
