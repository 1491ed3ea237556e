// The reductions that are composed of others.

#include <nd/reduction.hpp>

#include "ops/reduce.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include <nd/assembly.hpp>
#include <nd/autograd.hpp>
#include <nd/complex.hpp>
#include <nd/creation.hpp>
#include <nd/elementwise.hpp>
#include <nd/views.hpp>

#include "primitive/apply_map.hpp"
#include "primitive/compose.hpp"

namespace nd {

using namespace detail;

namespace {

/// The dtype of the intermediate values: integers need float64 to keep their digits.
DType workingType(const NDArray& x) noexcept {
    return isFloating(x.dtype()) ? computeType(x.dtype()) : DType::Float64;
}

NDArray finish(const Reduction& reduction, const NDArray& x, const NDArray& result) {
    return convert(reduction.op, result, floatingType(x.dtype()));
}

NDArray meanAs(const Reduction& reduction, const NDArray& x, DType working) {
    return reduction.run(ReduceOp::Sum, x, working, prim::Average{});
}

/// The variance for Squares, and its root for Norm. It is made of half of each element's distance
/// from the mean, which cannot overflow as the whole could. The mean of the squares less the
/// squared mean would cancel badly.
NDArray spread(ReduceOp kind, const Reduction& reduction, const NDArray& x, double ddof) {
    const DType working = workingType(x);
    NDArray halves =
        multiplyAdd(x, 0.5, reduction.aligned(meanAs(reduction, stopGradient(x), working) * -0.5));
    const NDArray missed = meanAs(reduction, halves, working);  // by rounding
    halves = std::move(halves) - reduction.aligned(missed);
    return finish(reduction, x, reduction.run(kind, halves, working, prim::Average{ddof, 0.25}));
}

/// The softmax of the lanes whose largest elements are given. Infinite ones share all of it, and
/// a lane of only -infinity gets none.
NDArray shares(const Reduction& reduction, const NDArray& x, const NDArray& largest) {
    constexpr double infinity = std::numeric_limits<double>::infinity();
    const NDArray terms = where(isInf(largest), x == infinity, exp(x - largest));
    return chainOver(terms, reduction.aligned(reduction.run(ReduceOp::Sum, terms, terms.dtype())));
}

/// Tests two arrays that broadcast, in pieces, so that the temporaries stay small.
template <class Test>
bool holdsEverywhere(const char* op, const NDArray& a, const NDArray& b, const Test& test) {
    constexpr std::int64_t mostAtOnce = 1 << 18;
    checkUsable(op, a);
    checkUsable(op, b);
    const NoGrad noGrad;
    const Shape shape = broadcastShapes(op, a.shape(), b.shape());
    const NDArray x = broadcastTo(a, shape);
    const NDArray y = broadcastTo(b, shape);
    if (x.size() <= mostAtOnce) {
        return *reinterpret_cast<const bool*>(hostData(op, all(test(x, y)), Access::Read));
    }
    const auto axis =
        std::ranges::find_if(shape, [](std::int64_t n) { return n > 1; }) - shape.begin();
    const auto holdsIn = [&](const Slice& part) {
        return holdsEverywhere(op, slice(x, part, axis), slice(y, part, axis), test);
    };
    return holdsIn({0, shape[axis] / 2}) && holdsIn({shape[axis] / 2});
}

}  // namespace

NDArray mean(const NDArray& x, const ReduceAxes& axes, KeepDims keep) {
    if (isComplex(x.dtype())) {
        return makeComplex(mean(real(x), axes, keep), mean(imag(x), axes, keep));
    }
    const Reduction reduction{"mean", x, axes, keep};
    return finish(reduction, x, meanAs(reduction, x, workingType(x)));
}

NDArray var(const NDArray& x, const ReduceAxes& axes, KeepDims keep, double ddof) {
    if (isComplex(x.dtype())) {
        return var(real(x), axes, keep, ddof) + var(imag(x), axes, keep, ddof);
    }
    return spread(ReduceOp::Squares, {"var", x, axes, keep}, x, ddof);
}

NDArray stddev(const NDArray& x, const ReduceAxes& axes, KeepDims keep, double ddof) {
    if (isComplex(x.dtype())) {
        const NDArray sizes = norm(x - mean(x, axes, KeepDims::Yes), axes, keep);
        const double count =
            static_cast<double>(x.size()) / std::max(static_cast<double>(sizes.size()), 1.0);
        return sizes / std::sqrt(std::max(count - ddof, 0.0));
    }
    return spread(ReduceOp::Norm, {"stddev", x, axes, keep}, x, ddof);
}

NDArray norm(const NDArray& x, const ReduceAxes& axes, KeepDims keep) {
    if (isComplex(x.dtype())) {
        // With the parts side by side, since `abs` has no second derivative at an element of 0.
        const Axes along = ArrayAccess::axes(axes).value_or(allAxes(x.ndim()));
        checkedAxes("norm", along, x.ndim());
        return along.empty() ? abs(x) : norm(concatenate({real(x), imag(x)}, along[0]), axes, keep);
    }
    const Reduction reduction{"norm", x, axes, keep};
    return finish(reduction, x, reduction.run(ReduceOp::Norm, x, workingType(x)));
}

NDArray logsumexp(const NDArray& x, const ReduceAxes& axes, KeepDims keep) {
    const Reduction reduction{"logsumexp", x, axes, keep};
    const DType working = workingType(x);
    // Any finite shift gives the same value, and the largest element rules out overflow.
    const NDArray largest = reduction.runOrExtreme(ReduceOp::Max, stopGradient(x), working);
    const NDArray shift = where(isFinite(largest), largest, 0);
    NDArray y = log(reduction.run(ReduceOp::Sum, exp(stopGradient(x) - reduction.aligned(shift)),
                                  working)) +
                shift;
    y = withGradient<Derivatives::All>(
        reduction.op, y, {x}, {x, largest}, [reduction](const Backward& backward) {
            backward.give(0, chain(reduction.aligned(backward.gradient()),
                                   shares(reduction, backward.saved(0),
                                          reduction.aligned(backward.saved(1)))));
        });
    return finish(reduction, x, y);
}

bool arrayEqual(const NDArray& a, const NDArray& b) {
    constexpr const char* op = "arrayEqual";
    checkUsable(op, a);
    checkUsable(op, b);
    return a.shape() == b.shape() &&
           holdsEverywhere(op, a, b, [](const NDArray& x, const NDArray& y) { return x == y; });
}

bool allClose(const NDArray& a, const NDArray& b, double rtol, double atol) {
    return holdsEverywhere("allClose", a, b, [&](const NDArray& x, const NDArray& y) {
        return isClose(x, y, rtol, atol);
    });
}

}  // namespace nd
