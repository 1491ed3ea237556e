#pragma once

#include "onnx/import/expression.hpp"

namespace nd::detail {

/// The attributes of a convolution that is not transposed.
inline constexpr const char* convolutionAttributes =
    "auto_pad dilations group kernel_shape pads strides";

/// What the attributes of any convolution or pooling say.
WindowSpec windowOf(const OnnxNode& node);
prim::Convolution convolutionOf(const OnnxNode& node);

/// The attributes of a sliding window, for formulas. Each is a number, or one for each axis.
struct WindowTerms {
    explicit WindowTerms(const OnnxNode& node) : WindowTerms(node, windowOf(node)) {}

    /// How many windows of these sizes fit an image, along each axis.
    Expression outputsFor(const Expression& image, const Expression& sizes) const {
        return (image + before + after - dilations * (sizes - 1) - 1) / strides + 1;
    }

    /// (taps, outputs, axes): where each tap of each window lies in the image.
    Expression placesOf(const Expression& sizes, const Expression& outputs) const {
        return (positionsIn(sizes) * dilations).unsqueezed({1}) +
               (positionsIn(outputs) * strides - before);
    }

    Expression strides;
    Expression dilations;
    Expression before;
    Expression after;

private:
    WindowTerms(const OnnxNode& node, const WindowSpec& spec)
        : strides(listOr(node, spec.strides, 1)),
          dilations(listOr(node, spec.dilations, 1)),
          before(listOr(node, spec.before, 0)),
          after(listOr(node, spec.after, 0)) {}

    static Expression listOr(const OnnxNode& node, const Shape& list, std::int64_t otherwise) {
        return {node,
                list.empty() ? node.scalar(otherwise) : node.list({list.begin(), list.end()})};
    }
};

}  // namespace nd::detail
