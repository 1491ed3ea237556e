// The ops of networks, and gradients.

#include <nd/attention.hpp>
#include <nd/autograd.hpp>
#include <nd/convolution.hpp>
#include <nd/losses.hpp>
#include <nd/matmul.hpp>
#include <nd/normalization.hpp>

#include "bindings/op.hpp"

namespace nd::bindings {
namespace {

template <NDArray (*pool)(const NDArray&, const PoolOptions&)>
NDArray pooled(In x, const Shape& size, const Shape& stride, const Shape& padding) {
    return pool(x, {.size = size, .stride = stride, .padding = padding});
}

}  // namespace

// clang-format off
std::vector<Op> networkOps() {
    constexpr Text pooling = "x, /, size=2, *, stride=None, padding=0";
    return {
        {"linear", "x, weight, bias=None, /", "x @ weight + bias, in one pass.", linear},
        {"softmax", "x, /, *, axis=-1", "exp(x) / sum(exp(x)) along an axis.", softmax},
        {"log_softmax", "x, /, *, axis=-1", "The logarithm of softmax.", logSoftmax},
        {"layer_norm", "x, /, scale=None, shift=None, *, epsilon=1e-5", "Brings the last axis to mean 0 and variance 1.", layerNorm},
        {"instance_norm", "x, /, scale=None, shift=None, *, axis=1, epsilon=1e-5", "Normalizes each channel of each example.", instanceNorm},
        {"batch_norm", "x, /, mean, variance, scale=None, shift=None, *, axis=1, training=False, momentum=0.1, epsilon=1e-5",
         "Normalizes each channel. Training uses the statistics of x, and moves the running ones toward them.",
         [](In x, In mean, In variance, In scale, In shift, Index axis, bool trains, double momentum, double epsilon) {
             return batchNorm(x, scale, shift, mean, variance, {axis, trains, momentum, epsilon});
         }},
        {"conv", "x, weight, bias=None, /, *, stride=1, padding=0, dilation=1, groups=1",
         "Convolves (batch, channels, pixels...) with weights (outputs, inputs / groups, window...).",
         [](In x, In weight, In bias, const Shape& stride, const Shape& padding, const Shape& dilation, Index groups) {
             return conv(x, weight, bias, {.stride = stride, .padding = padding, .dilation = dilation, .groups = groups});
         }},
        {"max_pool", pooling, "The largest value in each window.", pooled<maxPool>},
        {"average_pool", pooling, "The mean of each window.", pooled<averagePool>},
        {"attention", "queries, keys, values, /, *, heads=1, mask=None, causal=False, scale=None",
         "softmax(queries @ keys.mT * scale) @ values, without holding the scores.",
         [](In queries, In keys, In values, Index heads, In mask, bool isCausal, Maybe<double> scale) {
             return attention(queries, keys, values, {heads, mask, isCausal, scale});
         }},
        {"cross_entropy", "logits, labels, /, *, ignored_label=None, class_weights=None, label_smoothing=0.0",
         "The mean cross-entropy of logits (..., classes) against integer labels.",
         [](In logits, In labels, Maybe<Index> ignored, In weights, double smoothing) {
             return crossEntropy(logits, labels, {ignored, weights, smoothing});
         }},

        {"stop_gradient", "x, /", "A view through which no gradient flows.", stopGradient},
        {"gradient_of", "y, x, /, weights=None", "The gradient of y with respect to x, which has a gradient itself.", gradientOf},
        {"gradients_of", "y, arrays, /, weights=None", "As gradient_of, for several arrays in one pass.", gradientsOf},
    };
}
// clang-format on

}  // namespace nd::bindings
