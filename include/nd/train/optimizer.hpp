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

    /// The group's gradients are clipped by themselves, and count toward no other limit.
    std::optional<double> maxGradientNorm{};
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

    /// The gradients, but for those of groups with a limit of their own, are scaled down together
    /// if the norm of them all is above this. Under any limit, a norm that is not finite is an
    /// `Error`: no parameter changes, and the gradients start from zero. On a GPU the host does
    /// not wait for the norm, so the error comes from the next `step`, or from `checkLastStep`.
    std::optional<double> maxGradientNorm{};

    /// A parameter belongs to the first that matches a name of it. One that gets no parameter is an
    /// error.
    std::vector<ParameterGroup> groups{};
};

class ND_API Optimizer {
public:
    /// Trains those of the parameters that collect a gradient at the time of a step, which must be
    /// contiguous, and float32 or float64. Its state is made on the heap, on the device that each
    /// parameter is on. One that has several names gets one update, and its state has the first.
    explicit Optimizer(const std::map<std::string, NDArray>& parameters,
                       OptimizerOptions options = {});
    Optimizer(const Optimizer&) = delete;
    Optimizer& operator=(const Optimizer&) = delete;
    Optimizer(Optimizer&&) noexcept = default;
    Optimizer& operator=(Optimizer&&) noexcept = default;
    ~Optimizer() = default;

    /// Updates each parameter that has collected a gradient, with all learning rates multiplied by
    /// the factor, and starts all gradients from zero. A frozen parameter and its state stay as
    /// they are. If a failed `backward` has left a gradient incomplete, it drops them all, changes
    /// no parameter, and throws `Error`.
    void step(double rateFactor = 1);

    /// The same for a factor that is an array of one element, which is not checked. It may be on a
    /// GPU, where the host need not read it.
    void step(const NDArray& rateFactor);

    /// Throws `Error` if the last step changed nothing, because it found on a GPU that the norm of
    /// the gradients was not finite.
    void checkLastStep();

    /// Starts all gradients from zero without an update.
    void zeroGrad() const;

    /// The norm of all gradients together, before any clipping.
    double gradientNorm() const;

    /// The arrays themselves, not copies. Calling `assign` on them restores an earlier state.
    std::map<std::string, NDArray> state() const;

private:
    friend class LossScaler;

    struct Slot {
        std::string name;
        NDArray parameter;
        std::size_t group;  ///< its number, or for none the number of groups
        NDArray mean{};
        NDArray variance{};
        NDArray steps{};
        bool sharesMemory = false;  ///< with an earlier one, so their updates must not run at once
        double gradientScale = 1;   ///< by which this step clips and unscales it
    };

    double rateOf(const Slot& slot) const;
    double decayOf(const Slot& slot) const;
    void admitWaiting();
    void checkComplete() const;
    std::size_t clippingGroupOf(const Slot& slot) const;
    std::optional<double> limitOf(std::size_t clippingGroup) const;
    void listGradients(std::optional<std::size_t> clippingGroup, std::vector<NDArray>& list) const;
    void clipOnHost(std::size_t clippingGroup, double limit, double lossScale);
    void startClipping(double lossScale);
    void stepOnScaled(double rateFactor, double lossScale);
    void updateAll(double factor, const NDArray& varying, double lossScale);
    void launchUpdates(double factor, const NDArray& varying) const;

    OptimizerOptions options_;
    std::vector<Slot> slots_;
    std::vector<Slot> waiting_;  // without state, until they collect a gradient
    NDArray squares_;            // on a GPU, the sum of squares of each clipping group's gradients
    bool hasUnreadSquares_ = false;
};

}  // namespace nd::train
