#include <nd/searching.hpp>

#include <algorithm>
#include <bit>

#include <nd/assembly.hpp>
#include <nd/autograd.hpp>
#include <nd/complex.hpp>
#include <nd/creation.hpp>
#include <nd/elementwise.hpp>
#include <nd/indexing.hpp>
#include <nd/views.hpp>

#include "ops/indexing.hpp"

namespace nd {

using namespace detail;

namespace {

NDArray elementsAt(const char* op, const NDArray& vector, const NDArray& places) {
    return apply(op, prim::Take{0, prim::IndexRule::Trusted}, {vector, places});
}

NDArray sortsBefore(const NDArray& a, const NDArray& b) {
    return isFloating(b.dtype()) ? (a < b) | (isNan(b) & ~isNan(a)) : a < b;
}

NDArray risingOrder(const NDArray& vector) {
    return isComplex(vector.dtype()) ? lexsort({imag(vector), real(vector)}) : argsort(vector);
}

}  // namespace

// All values are bisected at once. Each step tries to add one bit to their places.
NDArray searchsorted(const NDArray& sorted, const NDArray& values, Side side,
                     const NDArray& sorter) {
    constexpr const char* op = "searchsorted";
    for (const NDArray* const x : {&sorted, &values}) {
        checkUsable(op, *x);
        refuseComplex(op, x->dtype());
    }
    checkSameDevice(op, sorted, values);
    if (sorted.ndim() != 1) {
        fail("{}: the sorted array must be a vector, but has the shape {}", op, sorted.shape());
    }
    const NoGrad noGrad;
    if (sorter.defined()) {
        if (sorter.shape() != sorted.shape()) {
            fail("{}: the sorter has the shape {}, but the array has {}", op, sorter.shape(),
                 sorted.shape());
        }
        return searchsorted(take(sorted, sorter), values, side);
    }
    const std::int64_t length = sorted.size();
    NDArray places = zeros(values.shape(), DType::Int64, values.device());
    for (auto step = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(length)));
         step > 0; step /= 2) {
        const NDArray tried = minimum(places + step, length);
        const NDArray passed = elementsAt(op, sorted, tried - 1);
        places = side == Side::Left ? where(sortsBefore(passed, values), tried, std::move(places))
                                    : where(sortsBefore(values, passed), std::move(places), tried);
    }
    return places;
}

NDArray lexsort(ArrayList keys) {
    if (keys.empty() || std::ranges::any_of(keys, [&](const NDArray& key) {
            return key.shape() != keys[0].shape();
        })) {
        fail("lexsort: it needs one key or more, all of one shape");
    }
    NDArray order = argsort(keys[0]);
    for (const NDArray& key : keys.subspan(1)) {
        order = gather(order, argsort(gather(key, order, -1)), -1);
    }
    return order;
}

NDArray isin(const NDArray& x, const NDArray& values) {
    constexpr const char* op = "isin";
    checkUsable(op, x);
    const NDArray sorted = sort(reshapeAs(op, stopGradient(values), {-1}));
    if (sorted.size() == 0) {
        return zeros(x.shape(), DType::Bool, x.device());
    }
    return elementsAt(op, sorted, minimum(searchsorted(sorted, x), sorted.size() - 1)) == x;
}

Unique unique(const NDArray& x) {
    constexpr const char* op = "unique";
    const NDArray flat = reshapeAs(op, x, {-1});
    const NDArray order = risingOrder(stopGradient(flat));
    const NDArray sorted = elementsAt(op, stopGradient(flat), order);
    const NDArray isFirst =
        concatenate({ones({std::min<std::int64_t>(x.size(), 1)}, DType::Bool, x.device()),
                     sorted[Slice{1}] != sorted[Slice{0, -1}]});
    const NDArray starts = nonzero(isFirst)[0];
    const NDArray indices = elementsAt(op, order, starts);
    return {elementsAt(op, flat, indices), indices,
            reshapeAs(op, scatter(order, order, cumsum(isFirst) - 1, 0), x.shape()),
            diff(concatenate({starts, full({1}, x.size(), x.device())}))};
}

NDArray interp(const NDArray& x, const NDArray& xs, const NDArray& ys) {
    constexpr const char* op = "interp";
    checkUsable(op, xs);
    checkUsable(op, ys);
    if (xs.ndim() != 1 || xs.size() == 0 || ys.shape() != xs.shape()) {
        fail("{}: the points need two vectors of one length above 0, but have the shapes {} and {}",
             op, xs.shape(), ys.shape());
    }
    const DType dtype = floatingType(promoteTypes(promoteTypes(x.dtype(), xs.dtype()), ys.dtype()));
    // Positions such as timestamps need more digits than the values may have.
    const DType wide = promoteTypes(promoteTypes(floatingType(x.dtype()), floatingType(xs.dtype())),
                                    realType(computeType(dtype)));
    const NDArray after = searchsorted(xs, x, Side::Right);
    const NDArray left = maximum(after - 1, 0);
    const NDArray right = minimum(after, xs.size() - 1);
    const NDArray start = convert(op, elementsAt(op, xs, left), wide);
    const NDArray way = convert(op, x, wide) - start;
    const NDArray share = where((left == right) & ~isNan(x), 0,
                                way / (convert(op, elementsAt(op, xs, right), wide) - start));
    const NDArray low = convert(op, elementsAt(op, ys, left), computeType(dtype));
    const NDArray high = convert(op, elementsAt(op, ys, right), computeType(dtype));
    return convert(op, low + where(isFinite(high - low) | (share != 0), (high - low) * share, 0),
                   dtype);
}

}  // namespace nd
