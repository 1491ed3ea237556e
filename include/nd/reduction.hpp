#pragma once

#include <cstdint>
#include <optional>
#include <type_traits>

#include <nd/ndarray.hpp>

namespace nd {

/// Whether reduced axes stay in the result, with length 1.
enum class KeepDims : std::uint8_t { No, Yes };

/// The axes that a reduction runs over: `1`, `{0, -1}`, an `Axes`, or `{}` for all of them.
class ReduceAxes {
public:
    ReduceAxes() = default;
    ReduceAxes(const Axes& list) noexcept : axes_(list) {}

    template <class... Ts>
        requires(sizeof...(Ts) >= 1 && (std::is_convertible_v<Ts, Index> && ...))
    ReduceAxes(Ts... list) noexcept : axes_(Axes{list...}) {}

private:
    friend struct detail::ArrayAccess;

    std::optional<Axes> axes_;
};

/// Summed pairwise, so that the error stays small. Integers and bool give int64.
ND_API NDArray sum(const NDArray& x, const ReduceAxes& axes = {}, KeepDims keep = KeepDims::No);
ND_API NDArray prod(const NDArray& x, const ReduceAxes& axes = {}, KeepDims keep = KeepDims::No);

/// int32 and int64 give float64, and other integers and bool float32. The mean of nothing is NaN.
ND_API NDArray mean(const NDArray& x, const ReduceAxes& axes = {}, KeepDims keep = KeepDims::No);

/// Divides by the count less `ddof`.
ND_API NDArray var(const NDArray& x, const ReduceAxes& axes = {}, KeepDims keep = KeepDims::No,
                   double ddof = 0);
ND_API NDArray stddev(const NDArray& x, const ReduceAxes& axes = {}, KeepDims keep = KeepDims::No,
                      double ddof = 0);

/// NaN if there is one. Equal extremes share the gradient. Throws `Error` over an empty axis.
ND_API NDArray min(const NDArray& x, const ReduceAxes& axes = {}, KeepDims keep = KeepDims::No);
ND_API NDArray max(const NDArray& x, const ReduceAxes& axes = {}, KeepDims keep = KeepDims::No);

/// The position, as int64, of the first NaN or else the first extreme. Over several axes, it counts
/// through them in row-major order. Throws `Error` over an empty axis.
ND_API NDArray argmin(const NDArray& x, const ReduceAxes& axes = {}, KeepDims keep = KeepDims::No);
ND_API NDArray argmax(const NDArray& x, const ReduceAxes& axes = {}, KeepDims keep = KeepDims::No);

ND_API NDArray any(const NDArray& x, const ReduceAxes& axes = {}, KeepDims keep = KeepDims::No);
ND_API NDArray all(const NDArray& x, const ReduceAxes& axes = {}, KeepDims keep = KeepDims::No);

/// `log(sum(exp(x)))`, without overflow.
ND_API NDArray logsumexp(const NDArray& x, const ReduceAxes& axes = {},
                         KeepDims keep = KeepDims::No);

/// The Euclidean length. Its gradient at zero is zero.
ND_API NDArray norm(const NDArray& x, const ReduceAxes& axes = {}, KeepDims keep = KeepDims::No);

ND_API NDArray countNonzero(const NDArray& x, const ReduceAxes& axes = {},
                            KeepDims keep = KeepDims::No);

/// Whether running totals start with that of nothing, and so are one longer.
enum class Initial : std::uint8_t { Excluded, Included };

/// Running totals along an axis, or through the flattened array, in the dtype of `sum`.
ND_API NDArray cumsum(const NDArray& x, std::optional<Index> axis = {},
                      Initial initial = Initial::Excluded);
ND_API NDArray cumprod(const NDArray& x, std::optional<Index> axis = {},
                       Initial initial = Initial::Excluded);

/// Each element less the one before it along the axis, `times` over. Bool gives where they differ.
/// `prepend` and `append` are first joined to `x`. One with no dimensions is repeated to fit.
ND_API NDArray diff(const NDArray& x, Index times = 1, Index axis = -1, const NDArray& prepend = {},
                    const NDArray& append = {});

/// Whether the shapes and all elements are equal.
ND_API bool arrayEqual(const NDArray& a, const NDArray& b);

/// Whether `|a - b| <= atol + rtol * |b|` everywhere, with broadcasting. NaN is close to nothing.
ND_API bool allClose(const NDArray& a, const NDArray& b, double rtol = 1e-5, double atol = 1e-8);

}  // namespace nd
