#include <cmath>

#include <nd/autograd.hpp>
#include <nd/creation.hpp>
#include <nd/elementwise.hpp>
#include <nd/normalization.hpp>
#include <nd/reduction.hpp>
#include <nd/views.hpp>

#include "array/access.hpp"
#include "core/fail.hpp"
#include "nn/layers/setup.hpp"
#include "nn/model_writer.hpp"

namespace nd {

using namespace detail;

namespace {

double checkedEpsilon(const char* layer, double epsilon) {
    if (!std::isfinite(epsilon) || epsilon < 0) {
        fail("{}: epsilon must be 0 or more, but is {}", layer, epsilon);
    }
    return epsilon;
}

}  // namespace

BatchNorm::BatchNorm(Index channels, double momentum, double epsilon, DType dtype)
    : momentum_(momentum), epsilon_(checkedEpsilon("BatchNorm", epsilon)) {
    if (std::isnan(momentum) || momentum < 0 || momentum > 1) {
        fail("BatchNorm: the momentum must lie in [0, 1], but is {}", momentum);
    }
    const LayerSetup setup{"BatchNorm", {channels}, dtype};
    scale_ = addParameter("scale", ones({channels}, dtype));
    shift_ = addParameter("shift", zeros({channels}, dtype));
    mean_ = addStatistic("mean", zeros({channels}, dtype));
    variance_ = addStatistic("variance", ones({channels}, dtype));
}

NDArray BatchNorm::compute(const LayerCall& call) {
    const NDArray& x = call.input();
    checkUsable("BatchNorm", x);
    const std::int64_t channels = scale_.size();
    if (x.ndim() < 2 || x.shape()[1] != channels) {
        fail("BatchNorm: the shape must be (batch, {}, ...), but is {}", channels, x.shape());
    }
    Shape aligned{channels};
    Axes others{0};
    for (std::size_t axis = 2; axis < x.ndim(); ++axis) {
        aligned.append(1);
        others.append(axis);
    }
    const auto along = [&](const NDArray& values) { return reshape(values, aligned); };
    if (!call.training()) {
        return (x - along(mean_)) * along(scale_ / sqrt(variance_ + epsilon_)) + along(shift_);
    }
    const std::int64_t count = x.size() / channels;
    if (count < 2) {
        fail("BatchNorm: training needs two values or more for each channel, but the shape is {}",
             x.shape());
    }
    const NDArray centre = mean(x, others);
    const NDArray centred = x - along(centre);
    const NDArray spread = mean(square(centred), others);
    NDArray y = centred * along(scale_ / sqrt(spread + epsilon_)) + along(shift_);
    const NoGrad noGrad;
    const double unbiased = static_cast<double>(count) / static_cast<double>(count - 1);
    mean_.assign(mean_ + (centre - mean_) * momentum_);
    variance_.assign(variance_ + (spread * unbiased - variance_) * momentum_);
    return y;
}

std::string BatchNorm::describe(ModelWriter& model) const {
    return model.node("BatchNormalization",
                      {model.input(), model.constant(scale_), model.constant(shift_),
                       model.constant(mean_), model.constant(variance_)},
                      {{"epsilon", static_cast<float>(epsilon_)}});
}

LayerNorm::LayerNorm(Index width, double epsilon, DType dtype)
    : epsilon_(checkedEpsilon("LayerNorm", epsilon)) {
    const LayerSetup setup{"LayerNorm", {width}, dtype};
    scale_ = addParameter("scale", ones({width}, dtype));
    shift_ = addParameter("shift", zeros({width}, dtype));
}

NDArray LayerNorm::compute(const LayerCall& call) {
    return layerNorm(call.input(), scale_, shift_, epsilon_);
}

std::string LayerNorm::describe(ModelWriter& model) const {
    return model.node("LayerNormalization",
                      {model.input(), model.constant(scale_), model.constant(shift_)},
                      {{"epsilon", static_cast<float>(epsilon_)}});
}

}  // namespace nd
