#include "onnx/export/primitives.hpp"
#include "onnx/import/resize_attributes.hpp"

namespace nd::detail::exporter {

Value write(const prim::Resize& resize, const Site& in) {
    using prim::Resize;
    if (resize.grid == Resize::Grid::TensorFlowHalfPixel) {
        throw Inexpressible{"tf_half_pixel_for_nn, which nd runs but cannot save"};
    }
    const auto named = [](const auto& names, auto choice) {
        return std::string{names.at(static_cast<std::size_t>(choice))};
    };
    Attributes attributes{{"mode", named(resizing::filters, resize.filter)},
                          {"nearest_mode", named(resizing::roundings, resize.rounding)},
                          {"keep_aspect_ratio_policy", named(resizing::aspects, resize.aspect)},
                          {"coordinate_transformation_mode", named(resizing::grids, resize.grid)},
                          {"antialias", std::int64_t{resize.antialiases}},
                          {"exclude_outside", std::int64_t{resize.excludesOutside}},
                          {"cubic_coeff_a", resize.cubicSlope},
                          {"extrapolation_value", resize.outside}};
    if (!resize.axes.empty()) {
        attributes.push_back({"axes", Integers(resize.axes.begin(), resize.axes.end())});
    }
    const auto given = [&](std::size_t input) {
        return in[input] && in[input].shape != Shape{0} ? in[input] : Value{};
    };
    const Value x = widened(in[Resize::X]);
    return in.builder.add(
        "Resize",
        std::vector{x, given(Resize::Region), given(Resize::Scales), given(Resize::Sizes)},
        std::move(attributes), std::vector{x.dtype})[0];
}

}  // namespace nd::detail::exporter
