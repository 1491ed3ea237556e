#include "primitive/parts.hpp"

#include <algorithm>
#include <span>

namespace nd::detail {
namespace {

using WindowAxes = std::span<const WindowAxis>;

/// The view (images, input pixels..., taps..., channels) of what each tap reaches.
Tensor placesIn(const Tensor& images, WindowAxes axes) {
    Tensor places{
        images.data, images.dtype, Arrangement::Loose, {images.shape[0]}, {images.strides[0]}};
    for (const bool forTaps : {false, true}) {
        for (std::size_t i = 0; i < axes.size(); ++i) {
            places.shape.append(forTaps ? axes[i].size : axes[i].out);
            places.strides.append(images.strides[i + 2] *
                                  (forTaps ? axes[i].dilation : axes[i].stride));
        }
    }
    places.shape.append(images.shape[1]);
    places.strides.append(images.strides[1]);
    return places;
}

/// Taps that lie within one stride reach no place twice, so they are added together.
void addParts(const Context& context, WindowAxes axes, const Tensor& parts, const Tensor& places) {
    if (axes.empty()) {
        context.map(MapOp::Add, {places, parts}, places);
        return;
    }
    const WindowAxis& axis = axes.front();
    const std::size_t taps = parts.rank() - 1 - axes.size();
    const std::int64_t together = (axis.stride - 1) / axis.dilation + 1;
    for (std::int64_t first = 0; first < axis.size; first += together) {
        const std::int64_t count = std::min(together, axis.size - first);
        addParts(context, axes.subspan(1), parts.sliced(taps, first, count),
                 places.sliced(taps, first, count));
    }
}

/// Works in slabs of whole images or of rows, whose parts stay in the level-2 cache.
void spread(const Context& context, const prim::PackedTranspose& transpose, WindowAxes axes,
            const Tensor& in, const Tensor& places) {
    constexpr std::int64_t cachedElements = 1 << 17;
    constexpr std::int64_t fewestPixels = 144;  // to repay reading the weights
    const ConvolutionShape& dense = transpose.dense;
    const std::int64_t images = in.shape[0];
    const std::int64_t height = in.shape[2];
    const std::int64_t row = in.sizeOf(3, in.rank());
    const std::int64_t all = images * height * row;
    const std::int64_t room =
        context.runner().isOnHost()
            ? std::min(all, std::max({cachedElements / dense.outputs, fewestPixels, row}))
            : all;
    const Tensor parts = context.make(Context::nowhere, {room, dense.outputs}, in.dtype);
    if (context.hasFailed()) {
        return;
    }
    const std::int64_t rows = std::min(room / row, height);
    const std::int64_t together = std::max<std::int64_t>(room / row / height, 1);
    for (std::int64_t image = 0; image < images; image += together) {
        for (std::int64_t top = 0; top < height; top += rows) {
            const Tensor slab = places.sliced(0, image, std::min(together, images - image))
                                    .sliced(1, top, std::min(rows, height - top));
            context.launch(&Backend::convolvePacked,
                           {.images = slab.sizeOf(0, 2) * row,
                            .shape = dense,
                            .in = in.as<float>() + (image * height + top) * row * dense.inputs,
                            .packed = context.in(prim::PackedTranspose::Packed).data,
                            .bias = context.in(prim::PackedTranspose::Zeros).as<float>(),
                            .out = parts.as<float>(),
                            .packing = transpose.packing},
                           context.runner());
            addParts(context, axes, parts.reshaped(slab.shape), slab);
        }
    }
}

}  // namespace

void prim::PackedTranspose::run(const Context& context) const {
    constexpr Arrangement arrangement = Arrangement::ChannelsLast;
    const Tensor& x = context.in(X);

    const Extents sizes = Extents{weightsShape}.subspan(2);
    const Window slid = window.backFrom(context, x.shape, sizes);
    if (context.hasFailed()) {
        return;
    }
    const WindowAxes axes = std::span{slid.axes}.last(sizes.size());
    if (!context.require(x.shape[1] == dense.inputs,
                         "weights for {} channels do not suit an input of the shape {}",
                         dense.inputs, x.shape)) {
        return;
    }
    const Shape shape = imageShape(x.shape, weightsShape[0], slid, &WindowAxis::in);
    const Tensor out = context.make(0, shape, x.dtype, arrangement);

    // The sums have room for the padding too, so that no tap needs a check.
    Shape padded = shape;
    for (std::size_t i = 0; i < axes.size(); ++i) {
        const WindowAxis& axis = axes[i];
        padded[i + 2] = std::max(axis.before + axis.in, (axis.out - 1) * axis.stride + axis.span());
    }
    Tensor sums = context.make(Context::nowhere, padded, x.dtype, arrangement);
    context.copy(context.in(Bias), sums.swapped(1, sums.rank() - 1));
    const Tensor in = context.arranged(x, x.dtype, arrangement);
    if (context.hasFailed()) {
        return;
    }
    spread(context, *this, axes, in, placesIn(sums, axes));
    for (std::size_t i = 0; i < axes.size(); ++i) {
        sums = sums.sliced(i + 2, axes[i].before, axes[i].in);
    }
    activation ? context.map(*activation, sums, out) : context.copy(sums, out);
}

}  // namespace nd::detail
