#include "onnx/import/windows.hpp"

namespace nd::detail {
namespace {

std::vector<std::int64_t> windowList(const OnnxNode& node, const char* attribute,
                                     std::int64_t least, std::size_t longest = Window::rank) {
    std::vector<std::int64_t> values = node.integers(attribute);
    if (values.size() > longest) {
        fail<Unsupported>("more than {} spatial dimensions", Window::rank);
    }
    for (const std::int64_t value : values) {
        if (value < least || value > WindowAxis::limit) {
            fail<Unsupported>("{} of {}", attribute, value);
        }
    }
    return values;
}

}  // namespace

WindowSpec windowOf(const OnnxNode& node) {
    const std::size_t padding =
        node.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"});
    const Shape pads = windowList(node, "pads", 0, 2 * Window::rank);
    const std::size_t used = padding == 0 ? pads.size() : 0;
    return {.sizes = windowList(node, "kernel_shape", 1),
            .strides = windowList(node, "strides", 1),
            .dilations = windowList(node, "dilations", 1),
            .before = axesOf(pads, 0, (used + 1) / 2),
            .after = axesOf(pads, (used + 1) / 2, used),
            .padding = static_cast<WindowSpec::Padding>(padding % 3),
            .roundsUp = node.flag("ceil_mode"),
            .outputPadding = windowList(node, "output_padding", 0),
            .outputShape = node.integers("output_shape")};
}

prim::Convolution convolutionOf(const OnnxNode& node) {
    return {windowOf(node), node.count("group", 1), node.is("ConvTranspose")};
}

}  // namespace nd::detail
