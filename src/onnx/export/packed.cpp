// Only a back end knows the layout of its packed weights. So the plain ones are read off the
// responses to impulses: inputs that are 0 but for a single 1.

#include <algorithm>
#include <array>

#include <nd/assembly.hpp>
#include <nd/creation.hpp>
#include <nd/elementwise.hpp>
#include <nd/reduction.hpp>
#include <nd/views.hpp>

#include "onnx/export/primitives.hpp"
#include "primitive/apply.hpp"

namespace nd::detail::exporter {
namespace {

using prim::PackedProduct;

/// A group's impulses `first` to `stop`, for each tap of each channel, in all groups at once.
NDArray impulsesOf(const PackedProduct& product, const Shape& image, std::int64_t first,
                   std::int64_t stop) {
    Shape shape{stop - first};
    for (const std::int64_t length : image) {
        shape.append(length);
    }
    const NDArray impulses = zeros(shape);
    auto* const elements = impulses.data<float>();
    const Shape dilations = product.window.value_or(WindowSpec{}).dilations;
    const std::int64_t groups = product.shape.groups;
    for (std::int64_t impulse = first; impulse < stop; ++impulse) {
        std::int64_t place = 0;
        std::int64_t rest = impulse;
        for (std::size_t axis = shape.size(); axis-- > 1;) {
            const std::int64_t apart = axis > 1 ? dilations[axis - 2] : 1;
            place += rest % product.weightsShape[axis] * apart * impulses.strides()[axis];
            rest /= product.weightsShape[axis];
        }
        for (std::int64_t group = 0; group < groups; ++group) {
            elements[((impulse - first) * groups + group) * (elementCount(image) / groups) +
                     place] = 1;
        }
    }
    return impulses;
}

/// (inputs of a group * taps, outputs), on the host.
NDArray plainWeights(PackedProduct product, const NDArray& packed) {
    product.activation.reset();
    Shape image{product.shape.groups * product.shape.inputs};
    if (product.window) {
        // Room for one window. A layout depends on a dilation only by whether there is one.
        WindowSpec window{.strides = product.window->strides};
        const Shape& dilations = product.window->dilations;
        for (std::size_t i = 0; i + 2 < product.weightsShape.size(); ++i) {
            window.dilations.append(!dilations.empty() && dilations[i] > 1 ? 2 : 1);
            image.append((product.weightsShape[i + 2] - 1) * window.dilations[i] + 1);
        }
        product.window = window;
    }
    const std::int64_t outputs = product.weightsShape[0];
    const std::int64_t count = elementCount(product.weightsShape) / outputs;
    constexpr std::int64_t mostElements = 1 << 21;
    const std::int64_t together =
        std::max<std::int64_t>(mostElements / std::max(elementCount(image), outputs), 1);
    const NDArray noBias = zeros({outputs}, packed.device());
    std::vector<NDArray> rows;
    for (std::int64_t first = 0; first < count; first += together) {
        const NDArray impulses =
            impulsesOf(product, image, first, std::min(first + together, count))
                .to(packed.device());
        const std::array<Input, 3> inputs{impulses, packed, noBias};
        NDArray response;
        applyAny(product, {"onnx::save", inputs, {&response, 1}});
        rows.push_back(reshape(response.to(Device::cpu()), {-1, outputs}));
    }
    NDArray weights = concatenate(rows);
    if (!all(nd::isFinite(weights)).item<bool>()) {
        throw Inexpressible{"packed weights that are not finite. Load the model as trainable"};
    }
    return weights;
}

/// Unpacks input 1 once, however many steps share it.
template <class Arrange>
Value weightsOf(const Site& in, const PackedProduct& product, const Arrange& arrange) {
    Value& weights = in.unpacked[in[1].name];
    if (!weights) {
        weights = in.builder.parameter(
            in.layer + ".weight", arrange(plainWeights(product, in.constants[1].to(in.device))));
    }
    return weights;
}

Attributes attributesFor(WindowSpec window, const Shape& weights) {
    window.sizes = axesOf(weights, 2, weights.size());
    return attributesOf(window);
}

}  // namespace

Value write(const PackedProduct& product, const Site& in) {
    if (in[PackedProduct::Scale]) {
        throw Inexpressible{"a quantized input. Load the model as trainable"};
    }
    const Value weights = weightsOf(in, product, [&](const NDArray& plain) {
        return product.window ? reshape(nd::transpose(plain), product.weightsShape) : plain;
    });
    Value y;
    if (product.window) {
        Attributes attributes = attributesFor(*product.window, product.weightsShape);
        attributes.push_back({"group", product.shape.groups});
        y = node("Conv", {in[0], weights, in[2]}, attributes);
    } else {
        y = in[0].rank() == 2 ? node("Gemm", {in[0], weights, in[2]})
                              : matrixProduct(in[0], weights) + in[2];
    }
    return activated(in[PackedProduct::Residual] ? y + in[PackedProduct::Residual] : y,
                     product.activation);
}

Value write(const prim::PackedTranspose& transpose, const Site& in) {
    Shape shape = transpose.weightsShape;
    std::swap(shape[0], shape[1]);
    const PackedProduct dense{.shape = transpose.dense,
                              .weightsShape = {transpose.dense.outputs, transpose.dense.inputs},
                              .packing = transpose.packing};
    const Value weights = weightsOf(in, dense, [&](const NDArray& plain) {
        return reshape(swapAxes(reshape(plain, {shape[0], -1, shape[1]}), 1, 2), shape);
    });
    return activated(
        node("ConvTranspose", {in[0], weights, in[2]}, attributesFor(transpose.window, shape)),
        transpose.activation);
}

}  // namespace nd::detail::exporter
