#include <nd/train/optimizer.hpp>

#include <fnmatch.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <limits>
#include <unordered_map>
#include <unordered_set>

#include <nd/autograd.hpp>
#include <nd/creation.hpp>
#include <nd/elementwise.hpp>
#include <nd/views.hpp>
#include <nd/workspace_manager.hpp>

#include "array/copy.hpp"
#include "array/value_table.hpp"
#include "autograd/tape.hpp"
#include "core/enum_names.hpp"
#include "core/fail.hpp"
#include "train/gradient_norm.hpp"

namespace nd::train {

using namespace detail;

namespace {

constexpr const char* op = "Optimizer";

constexpr EnumNames<Method, 3> methods{op, "method", {"adam", "adamw", "sgd"}};

double notNegative(const char* what, double value) {
    if (!std::isfinite(value) || value < 0) {
        fail("{}: {} must be 0 or more, but is {}", op, what, value);
    }
    return value;
}

void checkOptions(const OptimizerOptions& options) {
    toString(options.method);
    notNegative("the learning rate", options.learningRate);
    for (const double share : {options.momentum, options.beta1, options.beta2}) {
        if (std::isnan(share) || share < 0 || share >= 1) {
            fail("{}: the momentum and each beta must lie in [0, 1), but one is {}", op, share);
        }
    }
    const auto checkPositive = [](double value) {
        if (!std::isfinite(value) || value <= 0) {
            fail("{}: epsilon and the largest gradient norm must be above 0, but one is {}", op,
                 value);
        }
    };
    checkPositive(options.epsilon);
    checkPositive(options.maxGradientNorm.value_or(1));
    for (const ParameterGroup& group : options.groups) {
        checkPositive(group.maxGradientNorm.value_or(1));
    }
}

/// Whether a frozen array could be trained once it is thawed.
bool isTrainable(const NDArray& parameter) {
    return parameter.dtype() == computeType(parameter.dtype()) && parameter.isContiguous();
}

/// The parameter's leaf if a step would use its gradient, or null.
LeafNode* leafToUpdate(const NDArray& parameter) {
    LeafNode& leaf = LeafNode::of(op, parameter);
    return leaf.hasGradient() && !leaf.isFrozen() ? &leaf : nullptr;
}

UpdateRule ruleOf(Method method) {
    if (method == Method::Sgd) {
        return UpdateRule::Sgd;
    }
    return method == Method::AdamW ? UpdateRule::AdamW : UpdateRule::Adam;
}

}  // namespace

std::string toString(Method method) {
    return methods.nameOf(method);
}

Method methodNamed(std::string_view name) {
    return methods.named(name);
}

Optimizer::Optimizer(const std::map<std::string, NDArray>& parameters, OptimizerOptions options)
    : options_(std::move(options)) {
    checkOptions(options_);
    const std::vector<ParameterGroup>& groups = options_.groups;
    std::vector<bool> used(groups.size() + 1);
    bool anyIsLeaf = false;
    for (const auto& [name, parameter] : parameters) {
        checkUsable(fmt::format("{}: parameter \"{}\"", op, name).c_str(), parameter);
        if (isStatistic(parameter)) {
            continue;
        }
        const auto found =
            std::ranges::find_if(groups, [text = name.c_str()](const ParameterGroup& group) {
                return fnmatch(group.pattern.c_str(), text, 0) == 0;
            });
        const auto group = static_cast<std::size_t>(found - groups.begin());
        if (nodeOf(parameter)) {
            anyIsLeaf = true;
            used[group] = true;
        }
        const Slot& slot = waiting_.emplace_back(Slot{name, parameter, group});
        notNegative("the learning rate", rateOf(slot));
        notNegative("the weight decay", decayOf(slot));
    }
    admitWaiting();
    if (parameters.empty()) {
        fail("{}: there is no parameter to train. A loaded model has none", op);
    }
    if (!anyIsLeaf) {
        fail("{}: parameter \"{}\" collects no gradient, nor does any other. Call setRequiresGrad",
             op, parameters.begin()->first);
    }
    for (std::size_t i = 0; i < groups.size(); ++i) {
        if (!used[i]) {
            fail("{}: the group \"{}\" gets no parameter", op, groups[i].pattern);
        }
    }
}

double Optimizer::rateOf(const Slot& slot) const {
    return slot.group < options_.groups.size()
               ? options_.groups[slot.group].learningRate.value_or(options_.learningRate)
               : options_.learningRate;
}

double Optimizer::decayOf(const Slot& slot) const {
    return slot.group < options_.groups.size()
               ? options_.groups[slot.group].weightDecay.value_or(options_.weightDecay)
               : options_.weightDecay;
}

// A frozen parameter gets its state too, so that a checkpoint has the same arrays whatever is
// frozen.
void Optimizer::admitWaiting() {
    const auto isDue = [](const Slot& slot) {
        return slot.parameter.requiresGrad() ||
               (nodeOf(slot.parameter) && isTrainable(slot.parameter));
    };
    if (std::ranges::none_of(waiting_, isDue)) {
        return;
    }

    const WorkspaceScope outside = getWorkspaceManager().scopeOutOfWorkspaces();
    std::vector<Slot> candidates = slots_;
    std::ranges::copy_if(waiting_, std::back_inserter(candidates), isDue);
    std::vector<Slot> slots;
    std::unordered_map<const LeafNode*, std::size_t> numbers;
    std::unordered_set<const Buffer*> buffers;
    for (Slot& slot : candidates) {
        const NDArray& parameter = slot.parameter;
        const std::string context = fmt::format("{}: parameter \"{}\"", op, slot.name);
        LeafNode& leaf = LeafNode::of(context.c_str(), parameter);
        leaf.noteOptimizer();
        const auto [known, isNew] = numbers.emplace(&leaf, slots.size());
        if (!isTrainable(parameter)) {
            fail("{} must be contiguous, and float32 or float64", context);
        }
        if (!isNew) {
            slots[known->second].group = std::min(slots[known->second].group, slot.group);
            continue;
        }
        if (!slot.mean.defined()) {
            slot.mean = zerosLike(parameter);
            slot.variance = options_.method == Method::Sgd ? NDArray{} : zerosLike(parameter);
            slot.steps = zeros({}, DType::Int64, parameter.device());
        }
        slot.sharesMemory = !buffers.insert(&bufferOf(op, parameter)).second;
        slots.push_back(std::move(slot));
    }
    slots_ = std::move(slots);
    std::erase_if(waiting_, isDue);
}

std::map<std::string, NDArray> Optimizer::state() const {
    std::map<std::string, NDArray> arrays;
    for (const Slot& slot : slots_) {
        arrays.emplace("mean/" + slot.name, slot.mean);
        arrays.emplace("steps/" + slot.name, slot.steps);
        if (slot.variance.defined()) {
            arrays.emplace("variance/" + slot.name, slot.variance);
        }
    }
    return arrays;
}

void Optimizer::zeroGrad() const {
    for (const Slot& slot : slots_) {
        slot.parameter.zeroGrad();
    }
}

void Optimizer::checkComplete() const {
    for (const Slot& slot : slots_) {
        if (LeafNode* const leaf = leafToUpdate(slot.parameter);
            leaf != nullptr && leaf->isIncomplete()) {
            fail(
                "{}: a backward failed after it had added to the gradient of \"{}\", which is so "
                "incomplete. Call zeroGrad, and run all the passes of this step again",
                op, slot.name);
        }
    }
}

/// The slot's group if that has a limit of its own, or else the number of groups.
std::size_t Optimizer::clippingGroupOf(const Slot& slot) const {
    const std::vector<ParameterGroup>& groups = options_.groups;
    return slot.group < groups.size() && groups[slot.group].maxGradientNorm ? slot.group
                                                                            : groups.size();
}

std::optional<double> Optimizer::limitOf(std::size_t clippingGroup) const {
    return clippingGroup < options_.groups.size() ? options_.groups[clippingGroup].maxGradientNorm
                                                  : options_.maxGradientNorm;
}

void Optimizer::listGradients(std::optional<std::size_t> clippingGroup,
                              std::vector<NDArray>& list) const {
    list.clear();
    for (const Slot& slot : slots_) {
        LeafNode* const leaf = leafToUpdate(slot.parameter);
        if (leaf != nullptr && (!clippingGroup || clippingGroupOf(slot) == clippingGroup)) {
            list.push_back(leaf->storage());
        }
    }
}

double Optimizer::gradientNorm() const {
    checkComplete();
    ValueTable gradients{0};
    listGradients({}, gradients.values());
    return jointNorm(op, gradients.values());
}

void Optimizer::clipOnHost(std::size_t clippingGroup, double limit, double lossScale) {
    ValueTable gradients{0};
    listGradients(clippingGroup, gradients.values());
    const double norm = jointNorm(op, gradients.values()) / lossScale;
    if (!std::isfinite(norm)) {
        zeroGrad();  // or the next step would add to them
        fail("{}: the norm of the gradients is {}", op, norm);
    }
    for (Slot& slot : slots_) {
        if (clippingGroupOf(slot) == clippingGroup) {
            slot.gradientScale *= Clipping::factorFor(norm, limit);
        }
    }
}

/// Sets the slots' scales, or else has a GPU find the `squares_` for the update to use.
void Optimizer::startClipping(double lossScale) {
    const auto isWithTheFirst = [&](const Slot& slot) {
        return slot.parameter.dtype() == DType::Float32 &&
               slot.parameter.device() == slots_.front().parameter.device();
    };
    const bool isOnOneGpu = !slots_.empty() && slots_.front().parameter.device() != Device::cpu() &&
                            std::ranges::all_of(slots_, isWithTheFirst);
    const std::size_t groups = options_.groups.size() + 1;
    for (std::size_t group = 0; group < groups; ++group) {
        const std::optional<double> limit = limitOf(group);
        if (limit && !isOnOneGpu) {
            clipOnHost(group, *limit, lossScale);
        } else if (limit) {
            if (!squares_.defined()) {
                const WorkspaceScope outside = getWorkspaceManager().scopeOutOfWorkspaces();
                squares_ = zeros({static_cast<std::int64_t>(groups)}, DType::Float64,
                                 slots_.front().parameter.device());
            }
            ValueTable gradients{0};
            listGradients(group, gradients.values());
            sumSquaresOnGpu(op, gradients.values(), squares_[static_cast<std::int64_t>(group)]);
            hasUnreadSquares_ = true;
        }
    }
    if (hasUnreadSquares_) {
        startDownload(op, squares_);
    }
}

void Optimizer::checkLastStep() {
    if (std::exchange(hasUnreadSquares_, false)) {
        const Suspension suspended;
        for (const double squares :
             std::span{squares_.data<const double>(), static_cast<std::size_t>(squares_.size())}) {
            if (!std::isfinite(squares)) {
                fail(
                    "{}: the norm of the gradients was {} in the last step, which so changed no "
                    "parameter",
                    op, squares);
            }
        }
    }
}

// Neighbouring parameters of one dtype, device and clipping share a call: on a GPU, one launch.
void Optimizer::launchUpdates(double factor, const NDArray& varying) const {
    const bool isSgd = options_.method == Method::Sgd;
    for (auto next = slots_.begin(); next != slots_.end();) {
        const NDArray& first = next->parameter;
        const double scale = next->gradientScale;
        const std::size_t group = clippingGroupOf(*next);
        const NDArray there = varying.defined() ? varying.to(first.device()) : varying;
        std::array<UpdatePart, UpdateCall::mostParts> parts;
        std::size_t count = 0;
        for (; next != slots_.end() && count < parts.size() &&
               next->parameter.dtype() == first.dtype() &&
               next->parameter.device() == first.device() && clippingGroupOf(*next) == group &&
               (count == 0 || !next->sharesMemory);
             ++next) {
            if (LeafNode* const leaf = leafToUpdate(next->parameter)) {
                parts[count++] = {
                    .count = next->parameter.size(),
                    .parameter = writeData(op, next->parameter),
                    .gradient = readData(op, leaf->storage()),
                    .mean = writeData(op, next->mean),
                    .variance = isSgd ? nullptr : writeData(op, next->variance),
                    .steps = reinterpret_cast<std::int64_t*>(writeData(op, next->steps)),
                    .rate = rateOf(*next),
                    .weightDecay = decayOf(*next)};
            }
        }
        Clipping clipping;
        if (hasUnreadSquares_) {
            clipping = {reinterpret_cast<const double*>(readData(op, squares_)), squares_.size(),
                        static_cast<std::int64_t>(group),
                        limitOf(group).value_or(std::numeric_limits<double>::infinity())};
        }
        backendOf(first).update({.rule = ruleOf(options_.method),
                                 .dtype = first.dtype(),
                                 .parts = std::span{parts}.first(count),
                                 .factor = factor,
                                 .rateFactor = there.defined()
                                                   ? reinterpret_cast<double*>(readData(op, there))
                                                   : nullptr,
                                 .beta1 = isSgd ? options_.momentum : options_.beta1,
                                 .beta2 = options_.beta2,
                                 .epsilon = options_.epsilon,
                                 .gradientScale = scale,
                                 .clipping = clipping});
    }
}

void Optimizer::updateAll(double factor, const NDArray& varying, double lossScale) {
    admitWaiting();
    for (const Slot& slot : slots_) {
        checkUsable(op, slot.parameter);
        if (slot.parameter.device() != slot.mean.device()) {
            fail("{}: parameter \"{}\" has moved to {} since the optimizer was made", op, slot.name,
                 slot.parameter.device());
        }
    }
    try {
        checkLastStep();
        checkComplete();
    } catch (const Error&) {
        zeroGrad();  // or every later step would fail too
        throw;
    }
    for (Slot& slot : slots_) {
        slot.gradientScale = 1 / lossScale;
    }
    startClipping(lossScale);
    launchUpdates(factor, varying);
    zeroGrad();
}

void Optimizer::step(double rateFactor) {
    stepOnScaled(rateFactor, 1);
}

void Optimizer::stepOnScaled(double rateFactor, double lossScale) {
    const NoGrad noGrad;
    updateAll(notNegative("the factor of the learning rates", rateFactor), {}, lossScale);
}

void Optimizer::step(const NDArray& rateFactor) {
    checkUsable(op, rateFactor);
    if (rateFactor.size() != 1) {
        fail("{}: the factor of the learning rates must be one number, but has the shape {}", op,
             rateFactor.shape());
    }
    const NoGrad noGrad;
    updateAll(1, astype(reshape(rateFactor, {}), DType::Float64), 1);
}

}  // namespace nd::train
