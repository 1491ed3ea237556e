// Operators that read images between their pixels, in any number of dimensions.

#include "core/dtypes.hpp"
#include "onnx/import/operators.hpp"
#include "onnx/import/windows.hpp"

namespace nd::detail::sampling_operators {
namespace {

enum class Interpolation : std::uint8_t { Linear, Nearest, Cubic };
enum class Border : std::uint8_t { Zeros, Edge, Reflection };

struct Sampling {
    Interpolation interpolation = Interpolation::Linear;
    Border border = Border::Zeros;
    bool alignsCorners = false;  ///< whether a reflection is at the last pixel, and not after it
};

/// The cubic is that of Keys (1981), with a slope of -3/4.
Expression weightsAt(const Expression& distance, Interpolation interpolation) {
    if (interpolation == Interpolation::Linear) {
        return 1 - distance;
    }
    return (distance <= 1)
        .select((1.25 * distance - 2.25) * distance * distance + 1,
                -0.75 * (((distance - 5) * distance + 8) * distance - 4));
}

Expression withinImage(const Expression& places, const Expression& image, const Sampling& how) {
    if (how.border != Border::Reflection) {
        return places.map(MapOp::Clip, {0, image - 1});
    }
    const Expression period = 2 * image - (how.alignsCorners ? 2 : 0);
    const Expression phase = places % period;
    return (phase < image).select(phase, period - phase - (how.alignsCorners ? 0 : 1));
}

/// From planes (batch, channels, pixels) and points (batch, points, axes) to (batch, channels,
/// points). Each point is a weighted sum of the pixels in a small cube.
Expression sampled(const Expression& planes, const Expression& image, const Expression& points,
                   const Sampling& how) {
    const OnnxNode& node = planes.node();
    const bool picks = how.interpolation == Interpolation::Nearest;
    const int side = picks ? 1 : how.interpolation == Interpolation::Linear ? 2 : 4;
    const Expression steps =
        positionsIn(valueOf(node, side).expanded({image.shape()})) - (side - 1) / 2;
    const Expression at = points.map(MapOp::Clip, {-0x1p40, 0x1p40}).unsqueezed({2});
    const Expression corner = at.map(picks ? MapOp::Round : MapOp::Floor);
    const Expression places = corner.as(DType::Int64) + steps;  // (batch, points, taps, axes)

    const Expression numbers = (withinImage(places, image, how) * stridesOf(image)).sum({-1});
    Expression taps =
        planes.through(prim::Gather{2}, {numbers.reshaped({numbers.length(0), 1, numbers.size(1)})})
            .reshaped({planes.shape(0, 2), numbers.shape(1)});
    if (how.border == Border::Zeros) {
        taps = ((0 <= places) & (places < image))
                   .reduced(ReduceOp::Min, Items{-1})
                   .unsqueezed({1})
                   .select(taps, 0);
    }
    if (picks) {
        return taps.squeezed({-1});
    }
    const Expression offsets = at - corner - steps;
    const Expression distances = (steps <= 0).select(offsets, 0 - offsets);
    return (taps * weightsAt(distances, how.interpolation)
                       .reduced(ReduceOp::Prod, Items{-1})
                       .unsqueezed({1}))
        .sum({-1});
}

Value* gridSample(OnnxNode& node) {
    constexpr std::array interpolations{Interpolation::Linear, Interpolation::Linear,
                                        Interpolation::Nearest, Interpolation::Cubic,
                                        Interpolation::Cubic};
    const Sampling how{
        interpolations.at(
            node.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"})),
        static_cast<Border>(node.choice("padding_mode", {"zeros", "border", "reflection"})),
        node.flag("align_corners")};
    const Expression x = input(node, 0, Kinds::Numbers);
    const Expression grid = wideInput(node, 1);
    const Expression image = x.shape(2);
    // The grid has the last axis first, and spans each from -1 to 1.
    const Expression parts =
        (grid.requiring(
                 equals(grid.length(-1), image.length(0)) & equals(grid.length(0), x.length(0)),
                 "the grid must have the input's batch, and a number for each axis of pixels")
             .reshaped({grid.length(0), grid.size(1, -1), grid.length(-1)})
             .sliced(2, -1, INT64_MIN, -1) +
         1) /
        2;
    const Expression planes = x.reshaped({x.shape(0, 2), x.size(2)});
    const bool staysExact = how.interpolation == Interpolation::Nearest;
    return sampled(staysExact ? planes : planes.as(computeType(floatingType(x.dtype()))), image,
                   how.alignsCorners ? parts * (image - 1) : parts * image - 0.5, how)
        .reshaped({x.shape(0, 2), grid.shape(1, -1)})
        .as(x.dtype());
}

Value* affineGrid(OnnxNode& node) {
    const Expression theta = wideInput(node, 0);
    const Expression image = input(node, 1, Kinds::Integers).as(DType::Int64).sliced(0, 2);
    const Expression positions = positionsIn(image).as(theta.dtype());
    const Expression parts = node.flag("align_corners")
                                 ? positions / (image - 1).map(MapOp::Maximum, {1})
                                 : (positions + 0.5) / image;
    const Expression points = (parts * 2 - 1).sliced(1, -1, INT64_MIN, -1).padded(1, 0, 1, 1);
    return productOf(points, theta.transposed({0, 2, 1}))
        .reshaped({theta.length(0), image, image.length(0)})
        .as(node.in(0)->dtype);
}

Value* deformableConvolution(OnnxNode& node) {
    const Expression x = wideInput(node, 0);
    const Expression weights = inputLike(node, 1).widened();
    const Expression offsets = inputLike(node, 2).widened();
    const std::int64_t groups = node.count("group", 1);
    const std::int64_t sets = node.count("offset_group", 1);
    const WindowTerms window{node};
    const Expression image = x.shape(2);
    const Expression outputs = window.outputsFor(image, weights.shape(2));
    const Expression places = window.placesOf(weights.shape(2), outputs);

    const Expression batch = x.length(0) * sets;
    const Expression points =
        offsets.reshaped({batch, places.length(0), places.length(2), places.length(1)})
            .transposed({0, 1, 3, 2}) +
        places;
    Expression patches = sampled(x.reshaped({batch, x.length(1) / sets, x.size(2)}), image,
                                 points.reshaped({batch, places.size(0, 2), places.length(2)}), {});
    if (node.in(4) != nullptr) {
        patches = patches * inputLike(node, 4).reshaped({batch, 1, places.size(0, 2)});
    }
    Expression y =
        productOf(weights.reshaped({groups, weights.length(0) / groups, weights.size(1)}),
                  patches.reshaped({x.length(0), groups, weights.size(1), places.length(1)}))
            .reshaped({x.length(0), weights.length(0), places.length(1)});
    y = node.in(3) != nullptr ? y + inputLike(node, 3).unsqueezed({1}) : y;
    return y.reshaped({y.shape(0, 2), outputs}).as(node.in(0)->dtype);
}

constexpr auto operators = std::to_array<Operator>({
    {"GridSample", gridSample, {2, 2}, "align_corners mode padding_mode"},
    {"AffineGrid", affineGrid, {2, 2}, "align_corners"},
    {"DeformConv",
     deformableConvolution,
     {3, 5},
     "dilations group kernel_shape offset_group pads strides"},
});

}  // namespace

std::span<const Operator> table() {
    return operators;
}

}  // namespace nd::detail::sampling_operators
