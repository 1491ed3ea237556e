#include "ops/running_totals.hpp"

#include <nd/assembly.hpp>
#include <nd/complex.hpp>
#include <nd/creation.hpp>
#include <nd/elementwise.hpp>
#include <nd/reduction.hpp>
#include <nd/views.hpp>

#include "core/fail.hpp"
#include "primitive/compose.hpp"

namespace nd {

using namespace detail;

namespace {

/// The elements to go through, after the total of nothing if that is wanted.
NDArray termsOf(const char* op, const NDArray& x, std::optional<Index> axis, Initial initial,
                int identity) {
    checkUsable(op, x);
    NDArray terms = axis ? x : reshapeAs(op, x, {-1});
    const std::size_t along = checkedAxis(op, axis.value_or(0), terms.ndim());
    if (initial == Initial::Excluded) {
        return terms;
    }
    return concatenate(
        {full(withLength(terms.shape(), along, 1), identity, x.dtype(), x.device()), terms}, along);
}

}  // namespace

// The totals of pairs of elements give every other one.
NDArray detail::runningTotals(const NDArray& x,
                              NDArray (*combine)(const NDArray&, const NDArray&)) {
    const std::int64_t length = x.shape()[0];
    if (length < 2) {
        return x;
    }
    const NDArray odd =
        runningTotals(combine(x[Slice{0, length - 1, 2}], x[Slice{1, length, 2}]), combine);
    const NDArray even = concatenate(
        {x[Slice{0, 1}], combine(odd[Slice{0, (length - 1) / 2}], x[Slice{2, length, 2}])});
    const NDArray pairs = stack({even[Slice{0, length / 2}], odd}, 1);
    return concatenate(
        {reshape(pairs, x[Slice{0, length / 2 * 2}].shape()), even[Slice{length / 2, length}]});
}

NDArray cumsum(const NDArray& x, std::optional<Index> axis, Initial initial) {
    constexpr const char* op = "cumsum";
    if (isComplex(x.dtype())) [[unlikely]] {
        return makeComplex(cumsum(real(x), axis, initial), cumsum(imag(x), axis, initial));
    }
    const std::int64_t along = axis.value_or(0);
    return apply(op, prim::Scan{totalType(x.dtype())},
                 {termsOf(op, x, axis, initial, 0), Input{along}});
}

NDArray cumprod(const NDArray& x, std::optional<Index> axis, Initial initial) {
    constexpr const char* op = "cumprod";
    const NDArray terms = convert(op, termsOf(op, x, axis, initial, 1), productType(x.dtype()));
    const NDArray products =
        runningTotals(moveAxis(terms, axis.value_or(0), 0),
                      [](const NDArray& a, const NDArray& b) { return a * b; });
    return convert(op, moveAxis(products, 0, axis.value_or(0)), totalType(x.dtype())).dup();
}

NDArray diff(const NDArray& x, Index times, Index axis, const NDArray& prepend,
             const NDArray& append) {
    constexpr const char* op = "diff";
    checkUsable(op, x);
    const std::size_t along = checkedAxis(op, axis, x.ndim());
    if (times < 0) {
        fail("{}: the order must be 0 or more, but is {}", op, +times);
    }
    const auto fitted = [&](const NDArray& part) {
        return !part.defined()    ? slice(x, {0, 0}, along)
               : part.ndim() == 0 ? broadcastTo(part, withLength(x.shape(), along, 1))
                                  : part;
    };
    NDArray result = times > 0 && (prepend.defined() || append.defined())
                         ? concatenate({fitted(prepend), x, fitted(append)}, along)
                         : x;
    const std::int64_t length = result.shape()[along];
    for (std::int64_t i = 0; i < std::min(+times, length); ++i) {
        const NDArray later = slice(result, {1}, axis);
        const NDArray earlier = slice(result, {0, -1}, axis);
        result = result.dtype() == DType::Bool ? later != earlier : later - earlier;
    }
    return result;
}

}  // namespace nd
