#pragma once

#include <cstdint>
#include <map>
#include <string>

#include <nd/train/optimizer.hpp>

namespace nd::train {

/// Keeps the gradients of products in float16 from rounding to zero, by a factor on the loss that
/// is as large as they allow (Micikevicius et al., 2018). A `Trainer` has one by itself.
///
///     (loss * scaler.scale()).backward();
///     scaler.step(optimizer);
class ND_API LossScaler {
public:
    /// The scale doubles after so many steps in a row. Throws `Error` unless both are above 0.
    explicit LossScaler(double scale = 65536, std::int64_t stepsToGrow = 2000);
    LossScaler(const LossScaler&) = delete;
    LossScaler& operator=(const LossScaler&) = delete;
    LossScaler(LossScaler&&) noexcept = default;
    LossScaler& operator=(LossScaler&&) noexcept = default;
    ~LossScaler() = default;

    double scale() const;

    /// Makes the optimizer's step with the gradients divided by the scale, and returns true. If one
    /// is not finite, it drops them all, halves the scale and returns false. Throws `Error` if that
    /// happens at a scale below 2^-16, where the scale is not the cause.
    bool step(Optimizer& optimizer, double rateFactor = 1);

    /// The arrays themselves, not copies. Calling `assign` on them restores an earlier state.
    std::map<std::string, NDArray> state() const;

private:
    std::int64_t stepsToGrow_;
    NDArray scale_;
    NDArray steps_;  // since the scale changed
};

}  // namespace nd::train
