#include <nd/train/loss_scaler.hpp>

#include <cmath>

#include <nd/creation.hpp>
#include <nd/workspace_manager.hpp>

#include "core/fail.hpp"

namespace nd::train {
namespace {

constexpr double leastScale = 0x1p-16;

/// While all gradients are 0 nothing overflows, and the scale would grow without end.
constexpr double greatestScale = 0x1p32;

}  // namespace

LossScaler::LossScaler(double scale, std::int64_t stepsToGrow) : stepsToGrow_(stepsToGrow) {
    if (!std::isfinite(scale) || scale <= 0 || stepsToGrow < 1) {
        detail::fail("LossScaler: the scale and the steps must be above 0, but are {} and {}",
                     scale, stepsToGrow);
    }
    const WorkspaceScope outside = getWorkspaceManager().scopeOutOfWorkspaces();
    scale_ = full({}, scale, DType::Float64);
    steps_ = zeros({}, DType::Int64);
}

double LossScaler::scale() const {
    return scale_.item<double>();
}

bool LossScaler::step(Optimizer& optimizer, double rateFactor) {
    const double used = scale();
    optimizer.admitWaiting();
    if (!std::isfinite(optimizer.gradientNorm())) {
        optimizer.zeroGrad();
        if (used < leastScale) {
            detail::fail(
                "LossScaler: the gradients are not finite even with the loss scaled by {}. Check "
                "the data, or lower the learning rate",
                used);
        }
        scale_.assign(used / 2);
        steps_.assign(0);
        return false;
    }
    optimizer.stepOnScaled(rateFactor, used);
    const std::int64_t steps = (steps_.item<std::int64_t>() + 1) % stepsToGrow_;
    steps_.assign(steps);
    if (steps == 0 && used < greatestScale) {
        scale_.assign(2 * used);
    }
    return true;
}

std::map<std::string, NDArray> LossScaler::state() const {
    return {{"scale", scale_}, {"steps", steps_}};
}

}  // namespace nd::train
