// Operators that resize images, or move their pixels about.

#include <nd/creation.hpp>

#include "onnx/import/operators.hpp"
#include "onnx/import/resize_attributes.hpp"
#include "onnx/import/windows.hpp"

namespace nd::detail::image_operators {
namespace {

using prim::Resize;

Value* resize(OnnxNode& node) {
    Resize primitive{.filter = static_cast<Resize::Filter>(node.choice("mode", resizing::filters))};
    if (node.opset() < 11) {
        const auto* const listed = node.find<std::vector<float>>("scales");
        primitive.grid = Resize::Grid::Asymmetric;
        primitive.rounding = Resize::Rounding::Down;
        return node.add(primitive, {node.in(0), nullptr,
                                    listed != nullptr ? node.constant(array(*listed))
                                                      : node.in(1, Kinds::Floats)});
    }
    primitive.rounding =
        static_cast<Resize::Rounding>(node.choice("nearest_mode", resizing::roundings));
    primitive.aspect =
        static_cast<Resize::Aspect>(node.choice("keep_aspect_ratio_policy", resizing::aspects));
    primitive.grid =
        static_cast<Resize::Grid>(node.choice("coordinate_transformation_mode", resizing::grids));
    primitive.antialiases = node.flag("antialias");
    primitive.excludesOutside = node.flag("exclude_outside");
    primitive.cubicSlope = node.number("cubic_coeff_a", -0.75f);
    primitive.outside = node.number("extrapolation_value", 0);
    primitive.axes = node.integers("axes");
    return node.add(primitive, {node.in(0), node.in(1, Kinds::Floats), node.in(2, Kinds::Floats),
                                node.in(3, Kinds::Integers)});
}

Expression imagesIn(const OnnxNode& node) {
    const Expression x = input(node, 0);
    return x.requiring(equals(x.rank(), 4), "its input must have 4 dimensions");
}

Value* depthToSpace(OnnxNode& node) {
    const std::int64_t side = node.count("blocksize");
    const Expression x = imagesIn(node);
    const Expression channels = x.length(1) / (side * side);
    const Expression blocks = node.choice("mode", {"DCR", "CRD"}) == 0
                                  ? x.reshaped({x.length(0), side, side, channels, x.shape(2)})
                                        .transposed({0, 3, 4, 1, 5, 2})
                                  : x.reshaped({x.length(0), channels, side, side, x.shape(2)})
                                        .transposed({0, 1, 4, 2, 5, 3});
    return blocks.reshaped({x.length(0), channels, x.shape(2) * side});
}

Value* spaceToDepth(OnnxNode& node) {
    const std::int64_t side = node.count("blocksize");
    const Expression x = imagesIn(node);
    return x.reshaped({x.shape(0, 2), x.length(2) / side, side, x.length(3) / side, side})
        .transposed(node.choice("mode", {"DCR", "CRD"}) == 0 ? Axes{0, 3, 5, 1, 2, 4}
                                                             : Axes{0, 1, 3, 5, 2, 4})
        .reshaped({x.length(0), x.length(1) * (side * side), x.shape(2) / side});
}

Value* centreCropPad(OnnxNode& node) {
    const Expression x = input(node, 0);
    const std::vector<std::int64_t> listed = node.integers("axes");
    const Expression axes =
        listed.empty() ? rangeTo(node, x.rank()) : Expression{node, node.list(listed)};
    const Expression growth =
        input(node, 1, Kinds::Integers).as(DType::Int64) - x.shape().take(axes);
    const Expression before = growth.map(MapOp::TruncDivide, {2});
    return x.padded(axes, before, growth - before);
}

Value* columnsToImage(OnnxNode& node) {
    const Expression columns = input(node, 0, Kinds::Numbers);
    const Expression image = vectorOf(node, {input(node, 1, Kinds::Integers)});
    const Expression block = vectorOf(node, {input(node, 2, Kinds::Integers)});
    const WindowTerms window{node};
    const Expression places = window.placesOf(block, window.outputsFor(image, block));
    const Expression pixels = image.reduced(ReduceOp::Prod, std::nullopt);
    const Expression isInside =
        ((0 <= places) & (places < image)).reduced(ReduceOp::Min, Items{-1});
    // What falls on the padding goes to one more pixel, which is then cut off.
    const Expression numbers = isInside.select((places * stridesOf(image)).sum({-1}), pixels);
    const Expression planes =
        vectorOf(node, {columns.length(0), columns.length(1) / places.length(0)});
    return valueOf(node, 0, columns.dtype())
        .expanded({planes, pixels + 1})
        .through(prim::Scatter{.axis = 2, .combine = MapOp::Add},
                 {numbers.reshaped({1, 1, -1}), columns.reshaped({planes, numbers.size()})})
        .sliced(2, 0, -1)
        .reshaped({planes, image});
}

Value* maxUnpool(OnnxNode& node) {
    const Expression x = input(node, 0);
    const WindowTerms window{node};
    const Expression pixels = (x.shape(2) - 1) * window.strides - window.before - window.after +
                              Expression{node, node.list(node.integers("kernel_shape"))};
    const Expression shape = node.in(2) != nullptr
                                 ? vectorOf(node, {input(node, 2, Kinds::Integers)})
                                 : vectorOf(node, {x.shape(0, 2), pixels});
    return valueOf(node, 0, x.dtype())
        .expanded({shape.reduced(ReduceOp::Prod, std::nullopt)})
        .through(prim::Scatter{.broadcasts = false},
                 {input(node, 1, Kinds::Integers).reshaped({-1}), x.reshaped({-1})})
        .reshaped({shape});
}

constexpr auto operators = std::to_array<Operator>({
    {"Resize",
     resize,
     {1, 4},
     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
     "extrapolation_value "
     "keep_aspect_ratio_policy mode nearest_mode",
     {},
     11},
    {"Upsample", resize, {1, 2}, "mode scales", {}, 7},
    {"DepthToSpace", depthToSpace, {}, "blocksize mode"},
    {"SpaceToDepth", spaceToDepth, {}, "blocksize mode"},
    {"CenterCropPad", centreCropPad, {2, 2}, "axes"},
    {"Col2Im", columnsToImage, {3, 3}, "dilations pads strides"},
    {"MaxUnpool", maxUnpool, {2, 3}, "kernel_shape pads strides"},
});

}  // namespace

std::span<const Operator> table() {
    return operators;
}

}  // namespace nd::detail::image_operators
