#include <nd/indexing.hpp>

#include <algorithm>

#include <nd/autograd.hpp>
#include <nd/creation.hpp>
#include <nd/elementwise.hpp>
#include <nd/views.hpp>

#include "array/copy.hpp"
#include "array/grad_mode.hpp"
#include "core/fail.hpp"
#include "ops/indexing.hpp"
#include "primitive/compose.hpp"

namespace nd {

using namespace detail;

namespace {

using prim::IndexRule;

void checkAreIntegers(const char* op, const NDArray& indices) {
    checkUsable(op, indices);
    if (kindOf(indices.dtype()) != Kind::Integer) {
        fail("{}: the indices must be integers, but they are {}{}", op, indices.dtype(),
             indices.dtype() == DType::Bool ? ". To select by a mask, call extract" : "");
    }
}

/// As an int64, a uint64 from 2^63 on would count from the end. This keeps it out of range.
NDArray withoutWrapping(const char* op, const NDArray& indices) {
    return convert(op, minimum(indices, INT64_MAX), DType::Int64);
}

void checkAlong(const char* op, const NDArray& indices, std::int64_t length, IndexRule rule) {
    checkIndexRange(op, indices, {rule == IndexRule::FromStart ? 0 : -length, length},
                    [op, length](std::int64_t index) {
                        fail("{}: index {} is out of range for an axis of length {}", op, index,
                             length);
                    });
}

/// Indices from another device are checked there, which spares a wait for a GPU.
template <class P>
NDArray applyIndexed(const char* op, P primitive, const NDArray& x, const NDArray& indices,
                     Input values = {}) {
    checkUsable(op, x);
    checkAreIntegers(op, indices);
    if (indices.dtype() == DType::UInt64) [[unlikely]] {
        return applyIndexed(op, primitive, x, withoutWrapping(op, indices), values);
    }
    if (indices.device() != x.device()) {
        checkAlong(op, indices, x.shape()[checkedAxis(op, primitive.axis, x.ndim())],
                   std::exchange(primitive.rule, IndexRule::Trusted));
    }
    return apply(op, primitive, {x, indices.to(x.device()), values});
}

/// The positions, in the flattened mask, of the elements that are not 0. Their count decides a
/// shape, so the host has to read the mask in any case.
NDArray flatNonzero(const char* op, const NDArray& mask) {
    const NDArray flags = compactAs(op, mask, DType::Bool);
    const std::span values{reinterpret_cast<const bool*>(hostData(op, flags, Access::Read)),
                           static_cast<std::size_t>(flags.size())};
    NDArray result = allocate(op, {std::ranges::count(values, true)}, DType::Int64, mask.device());
    auto* next = reinterpret_cast<std::int64_t*>(hostData(op, result, Access::Overwrite));
    for (std::size_t i = 0; i < values.size(); ++i) {
        if (values[i]) {
            *next++ = static_cast<std::int64_t>(i);
        }
    }
    return result;
}

}  // namespace

NDArray detail::checkedIndices(const char* op, const NDArray& indices, const NDArray& x,
                               std::size_t axis) {
    checkAreIntegers(op, indices);
    if (activeTracer != nullptr) {  // the check has to be a step of the program
        return applyIndexed(op, prim::Take{}, arange(x.shape()[axis], x.device()), indices);
    }
    const NDArray given = indices.dtype() == DType::UInt64 ? withoutWrapping(op, indices) : indices;
    checkAlong(op, given, x.shape()[axis], IndexRule::FromEitherEnd);
    return convert(op, given, DType::Int64).to(x.device());
}

void detail::checkLabels(const char* op, const NDArray& labels, std::int64_t classes) {
    checkIndexRange(op, labels, {0, classes}, [op, classes](std::int64_t label) {
        fail("{}: label {} is out of range for {} classes", op, label, classes);
    });
}

NDArray detail::lookUp(const char* op, const NDArray& table, const NDArray& ids) {
    return applyIndexed(op, prim::Take{0, IndexRule::FromStart}, table, ids);
}

NDArray detail::scatterAs(const char* op, ScatterMode mode, const NDArray& x, const NDArray& given,
                          NDArray values, Index axis) {
    checkUsable(op, x);
    checkUsable(op, values);
    if (kindOf(values.dtype()) > kindOf(x.dtype())) {
        fail("{}: the values are {}, which an array of {} cannot hold", op, values.dtype(),
             x.dtype());
    }
    // As in any assignment, the values may have extra leading axes of length 1.
    while (values.ndim() > x.ndim() && values.shape()[0] == 1) {
        values = squeeze(values, 0);
    }
    const prim::Scatter scatter{
        .axis = axis,
        .combine = mode == ScatterMode::Add ? std::optional{MapOp::Add} : std::nullopt};
    return applyIndexed(op, scatter, x, given, values);
}

NDArray take(const NDArray& x, const NDArray& indices) {
    return take(reshapeAs("take", x, {-1}), indices, 0);
}

NDArray take(const NDArray& x, const NDArray& indices, Index axis) {
    return applyIndexed("take", prim::Take{axis}, x, indices);
}

NDArray gather(const NDArray& x, const NDArray& indices, Index axis) {
    return applyIndexed("gather", prim::Gather{axis}, x, indices);
}

NDArray scatter(const NDArray& x, const NDArray& indices, const NDArray& values, Index axis) {
    return scatterAs("scatter", ScatterMode::Assign, x, indices, values, axis);
}

NDArray scatterAdd(const NDArray& x, const NDArray& indices, const NDArray& values, Index axis) {
    return scatterAs("scatterAdd", ScatterMode::Add, x, indices, values, axis);
}

std::vector<NDArray> nonzero(const NDArray& x) {
    const NDArray flat = flatNonzero("nonzero", x);
    if (x.ndim() == 0) {
        fail("nonzero: the array needs at least one dimension");
    }
    const Strides strides = compactStrides(x.shape());
    std::vector<NDArray> positions;
    positions.reserve(x.ndim());
    for (std::size_t axis = 0; axis < x.ndim(); ++axis) {
        positions.push_back(floorDivide(flat, strides[axis]) % x.shape()[axis]);
    }
    return positions;
}

NDArray detail::rowsUnder(const char* op, const NDArray& mask, const NDArray& x) {
    checkUsable(op, mask);
    checkUsable(op, x);
    if (mask.ndim() > x.ndim() ||
        !std::equal(mask.shape().begin(), mask.shape().end(), x.shape().begin())) {
        fail("{}: a mask of shape {} does not match the leading axes of the shape {}", op,
             mask.shape(), x.shape());
    }
    checkRank(op, x.ndim() + 1 - mask.ndim());
    Shape rows{mask.size()};
    for (std::size_t axis = mask.ndim(); axis < x.ndim(); ++axis) {
        rows.append(x.shape()[axis]);
    }
    return reshapeAs(op, x, rows);
}

NDArray extract(const NDArray& mask, const NDArray& x) {
    constexpr const char* op = "extract";
    const NDArray rows = rowsUnder(op, mask, x);
    return applyIndexed(op, prim::Take{0, IndexRule::Trusted}, rows, flatNonzero(op, mask));
}

}  // namespace nd
