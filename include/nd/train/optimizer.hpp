#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <nd/ndarray.hpp>

namespace nd::train {

enum class Method : std::uint8_t {
    Adam,   ///< Kingma and Ba (2015)
    AdamW,  ///< the same, with weight decay applied to the weights and not to the gradient
    Sgd,    ///< with momentum
};

/// "adam", "adamw" or "sgd".
ND_API std::string toString(Method method);

/// The reverse. Throws `Error`, which lists the names, for any other.
ND_API Method methodNamed(std::string_view name);

/// Settings for the parameters whose names match a shell pattern, such as "*bias".
struct ParameterGroup {
    std::string pattern;
    std::optional<double> learningRate{};
    std::optional<double> weightDecay{};
};

/// Each means what it does in PyTorch, where the defaults of `momentum` and of AdamW's
/// `weightDecay` differ.
struct OptimizerOptions {
    Method method = Method::Adam;
    double learningRate = 1e-3;
    double weightDecay = 0;
    double momentum = 0.9;  ///< for `Sgd`
    double beta1 = 0.9;
    double beta2 = 0.999;
    double epsilon = 1e-8;

    /// All gradients are scaled down together if the norm of them all is above this. A norm that is
    /// not finite is then an `Error`: no parameter changes, and the gradients start from zero.
    std::optional<double> maxGradientNorm{};

    /// A parameter belongs to the first that matches. One that gets no parameter is an error.
    std::vector<ParameterGroup> groups{};
};

class ND_API Optimizer {
public:
    /// Leaves out the parameters that collect no gradient, such as running statistics. There must
    /// be others, which are contiguous, and float32 or float64. Its state is made on the heap, on
    /// the device that each parameter is on. One that has several names counts under the first.
    explicit Optimizer(const std::map<std::string, NDArray>& parameters,
                       OptimizerOptions options = {});
    Optimizer(const Optimizer&) = delete;
    Optimizer& operator=(const Optimizer&) = delete;
    Optimizer(Optimizer&&) noexcept = default;
    Optimizer& operator=(Optimizer&&) noexcept = default;
    ~Optimizer() = default;

    /// Updates each parameter that has collected a gradient, with all learning rates multiplied by
    /// the factor, and starts that gradient from zero.
    void step(double rateFactor = 1);

    /// The same for a factor that is an array of one element, which is not checked. Within a
    /// `Replay`, this is how the rate can change from call to call.
    void step(const NDArray& rateFactor);

    /// Starts all gradients from zero without an update.
    void zeroGrad() const;

    /// The norm of all gradients together, as `maxGradientNorm` sees it in the next step.
    double gradientNorm() const;

    /// The arrays themselves, not copies. Calling `assign` on them restores an earlier state.
    std::map<std::string, NDArray> state() const;

private:
    struct Slot {
        std::string name;
        NDArray parameter;
        double learningRate;
        double weightDecay;
        NDArray mean;
        NDArray variance;
        NDArray steps;
        bool sharesMemory;  ///< with an earlier one, so that their updates must not run at once
    };

    void clipGradients(double limit) const;
    void updateAll(double factor, const NDArray& varying);
    void updateBySgd(double factor, const NDArray& varying) const;
    void updateByAdam(double factor, const NDArray& varying) const;

    OptimizerOptions options_;
    std::vector<Slot> slots_;
};

}  // namespace nd::train
