// Views, assembly, indexing, sorting and searching.

#include <fmt/format.h>

#include <nd/assembly.hpp>
#include <nd/indexing.hpp>
#include <nd/loan.hpp>
#include <nd/searching.hpp>

#include "bindings/op.hpp"

namespace nd::bindings {
namespace {

NDArray reshaped(In x, const Shape& shape, Maybe<bool> copies) {
    NDArray result = reshape(copies == true ? x.dup() : x, shape);
    const auto start = [](In array) { return lend(array, Lending::ReadOnly).data; };
    if (copies == false && !x.isContiguous() && x.size() > 0 && start(result) != start(x)) {
        throw Error{
            fmt::format("reshape: the strides {} allow no view of the shape {}, and copy is false",
                        toString(x.strides()), toString(shape))};
    }
    return result;
}

NDArray expanded(In x, const Axes& axes) {
    const auto rank = static_cast<std::int64_t>(x.ndim() + axes.size());
    for (const std::int64_t axis : axes) {
        if (axis < -rank || axis >= rank) {
            throw IndexingError{
                fmt::format("expand_dims: axis {} is out of range for {} dimensions", axis, rank)};
        }
    }
    return expandDims(x, axes);
}

NDArray joined(ArrayList arrays, Maybe<Index> axis) {
    if (axis) {
        return concatenate(arrays, *axis);
    }
    std::vector<NDArray> flat;
    flat.reserve(arrays.size());
    for (In x : arrays) {
        flat.push_back(ravel(x));
    }
    return concatenate(flat);
}

NDArray repeated(In x, const ArrayOrNumber& repeats, Maybe<Index> axis) {
    const NDArray source = axis ? x : ravel(x);
    if (!repeats.number) {
        return repeat(source, *repeats.array, axis.value_or(0));
    }
    if (!isInteger(repeats.number->dtype())) {
        throw ArgumentError{"repeat: repeats must be an integer or an array"};
    }
    return repeat(source, repeats.number->asInteger(), axis.value_or(0));
}

NDArray rolled(In x, const Shape& shifts, Maybe<Axes> axes) {
    return axes ? roll(x, shifts, *axes)
                : reshape(roll(ravel(x), shifts, std::vector<int>(shifts.size(), 0)), x.shape());
}

template <NDArray (*function)(const NDArray&, Index, Order)>
NDArray inOrder(In x, Index axis, bool descends, bool /*stable*/) {
    return function(x, axis, descends ? Order::Descending : Order::Ascending);
}

template <auto... members>
std::array<NDArray, sizeof...(members)> distinct(In x) {
    const Unique all = unique(x);
    return {(all.*members)...};
}

}  // namespace

// clang-format off
std::vector<Op> manipulationOps() {
    constexpr Text sorting = "x, /, *, axis=-1, descending=False, stable=True";
    return {
        {"reshape", "x, /, shape, *, copy=None", "The elements in another shape, of which one length may be -1.", reshaped},
        {"permute_dims", "x, /, axes", "A view whose axis i is axis axes[i] of x.", [](In x, const Axes& axes) { return transpose(x, axes); }},
        {"moveaxis", "x, source, destination, /", "A view with some axes moved.", moveAxis},
        {"swapaxes", "x, first, second, /", "A view with two axes swapped.", swapAxes},
        {"expand_dims", "x, /, axis=0", "A view with new axes of length 1.", expanded},
        {"squeeze", "x, /, axis", "A view without these axes, which have the length 1.", [](In x, const Axes& axes) { return squeeze(x, axes); }},
        {"flip", "x, /, *, axis=None", "A view with these axes, or all, reversed.", [](In x, Maybe<Axes> axes) { return axes ? flip(x, *axes) : flip(x); }},
        {"broadcast_to", "x, /, shape", "A view in a shape to which x broadcasts.", broadcastTo},
        {"broadcast_arrays", "*arrays -> list", "Views of the arrays in their common shape.", broadcastArrays},
        {"slice_along", "x, /, start=None, stop=None, step=1, *, axis=0", "The view x[start:stop:step] along one axis.",
         [](In x, Maybe<Index> start, Maybe<Index> stop, Index step, Index axis) { return slice(x, {start, stop, step}, axis); }},
        {"split", "x, parts, /, *, axis=0", "Views of so many equal parts.", split},
        {"unstack", "x, /, *, axis=0", "Views of the slices along an axis.", unstack},
        {"as_contiguous", "x, /", "The array itself if it is in row-major order, else a copy that is.", asContiguous},
        {"concat", "arrays, /, *, axis=0", "Joins arrays along an axis that they have. With None, it first flattens them.", joined},
        {"stack", "arrays, /, *, axis=0", "Joins arrays of one shape along a new axis.", stack},
        {"repeat", "x, repeats, /, *, axis=None", "Repeats each element.", repeated},
        {"tile", "x, repetitions, /", "Repeats the whole array along each axis.", tile},
        {"roll", "x, /, shift, *, axis=None", "Shifts the elements around.", rolled},
        {"pad", "x, /, before, after, *, mode='constant', value=0", "Adds elements at both ends of each axis.",
         [](In x, const Shape& before, const Shape& after, Text mode, Scalar value) {
             return pad(x, before, after, choose<PadMode>("pad: mode", mode, {"constant", "edge", "reflect", "wrap"}), value);
         }},

        {"assign", "x, values, /", "Overwrites the elements of x. It records no gradient.",
         [](In x, const ArrayOrNumber& values) { values.number ? x.assign(*values.number) : x.assign(*values.array); }},
        {"take", "x, indices, /, *, axis=None", "The slices at these positions of an axis, or of the flattened array.",
         [](In x, In indices, Maybe<Index> axis) { return axis ? take(x, indices, *axis) : take(x, indices); }},
        {"take_along_axis", "x, indices, /, *, axis=-1", "For each index, the element at that position of the axis.", gather},
        {"scatter", "x, indices, values, /, *, axis=-1", "A copy with the values where take_along_axis would read.", scatter},
        {"scatter_add", "x, indices, values, /, *, axis=-1", "As scatter, but adds the values.", scatterAdd},
        {"take_at", "x, indices, /, *, axis=0", "x[i, j] for index arrays, from an axis on.", takeAt},
        {"put_at", "x, indices, values, /, *, axis=0", "A copy after x[i, j] = values, which has a gradient.", putAt},
        {"add_at", "x, indices, values, /, *, axis=0", "As put_at, but adds the values.", addAt},
        {"extract", "mask, x, /", "x[mask]", extract},
        {"nonzero", "x, /", "For each axis, the positions of the elements that are not 0.", nonzero},

        {"sort", sorting, "Sorts along an axis, always stably. NaN counts as the largest.", inOrder<sort>},
        {"argsort", sorting, "The positions that sort along an axis.", inOrder<argsort>},
        {"lexsort", "keys, /", "The positions that sort by several keys, of which the last counts most.", lexsort},
        {"topk", "x, k, /, *, axis=-1, descending=True -> values, indices", "The first k elements in sorted order.",
         [](In x, Index k, Index axis, bool descends) {
             const TopK top = topk(x, k, axis, descends ? Order::Descending : Order::Ascending);
             return std::array{top.values, top.indices};
         }},
        {"searchsorted", "x1, x2, /, *, side='left', sorter=None", "Where each of x2 would go in the rising vector x1.",
         [](In sorted, In values, Text side, In sorter) {
             return searchsorted(sorted, values, choose<Side>("searchsorted: side", side, {"left", "right"}), sorter);
         }},
        {"isin", "x1, x2, /", "Whether each element of x1 is among those of x2.", isin},
        {"interp", "x, xs, ys, /", "The line through the points (xs, ys) at x.", interp},
        {"unique_values", "x, /", "The distinct elements, rising.", [](In x) { return unique(x).values; }},
        {"unique_counts", "x, / -> values, counts", "The distinct elements, and how often each is there.", distinct<&Unique::values, &Unique::counts>},
        {"unique_inverse", "x, / -> values, inverse_indices", "The distinct elements, and the place of each of x among them.", distinct<&Unique::values, &Unique::inverse>},
        {"unique_all", "x, / -> values, indices, inverse_indices, counts", "All that the other unique functions give, and where each value is first.",
         distinct<&Unique::values, &Unique::indices, &Unique::inverse, &Unique::counts>},
    };
}
// clang-format on

}  // namespace nd::bindings
