#include <cmath>

#include <nd/train.hpp>

#include "array/copy.hpp"
#include "core/fail.hpp"
#include "ops/tape.hpp"

namespace nd::train {

using namespace detail;

namespace {

constexpr const char* op = "Adam";

void checkOptions(const AdamOptions& options) {
    if (!std::isfinite(options.learningRate) || options.learningRate < 0) {
        fail("{}: the learning rate must be 0 or more, but is {}", op, options.learningRate);
    }
    for (const double beta : {options.beta1, options.beta2}) {
        if (std::isnan(beta) || beta < 0 || beta >= 1) {
            fail("{}: each beta must lie in [0, 1), but one is {}", op, beta);
        }
    }
    if (!std::isfinite(options.epsilon) || options.epsilon <= 0) {
        fail("{}: epsilon must be above 0, but is {}", op, options.epsilon);
    }
}

NDArray newMoment(const NDArray& parameter) {
    NDArray moment = allocateOnHeap(op, parameter.shape(), parameter.dtype(), parameter.device());
    fill(op, moment, 0);
    return moment;
}

}  // namespace

Adam::Adam(const std::map<std::string, NDArray>& parameters, AdamOptions options)
    : options_(options) {
    checkOptions(options);
    for (const auto& [name, parameter] : parameters) {
        const std::string context = fmt::format("{}: parameter \"{}\"", op, name);
        checkUsable(context.c_str(), parameter);
        if (!parameter.requiresGrad()) {
            continue;
        }
        LeafNode::of(context.c_str(), parameter);
        if (parameter.dtype() != computeType(parameter.dtype()) || !parameter.isContiguous()) {
            fail("{} must be contiguous, and float32 or float64", context);
        }
        slots_.push_back({parameter, newMoment(parameter), newMoment(parameter)});
    }
    if (slots_.empty() && !parameters.empty()) {
        fail("{}: parameter \"{}\" collects no gradient, nor does any other. Call setRequiresGrad",
             op, parameters.begin()->first);
    }
}

void Adam::setLearningRate(double rate) {
    AdamOptions changed = options_;
    changed.learningRate = rate;
    checkOptions(changed);
    options_ = changed;
}

void Adam::step() {
    for (const Slot& slot : slots_) {
        checkUsable(op, slot.parameter);
    }
    for (Slot& slot : slots_) {
        LeafNode& leaf = LeafNode::of(op, slot.parameter);
        if (!leaf.hasGradient()) {
            continue;
        }
        const auto count = static_cast<double>(slot.steps + 1);
        backendOf(slot.parameter)
            .adam({.count = slot.parameter.size(),
                   .parameter = {writeData(op, slot.parameter), slot.parameter.dtype()},
                   .gradient = readData(op, leaf.storage()),
                   .mean = writeData(op, slot.mean),
                   .variance = writeData(op, slot.variance),
                   .beta1 = options_.beta1,
                   .beta2 = options_.beta2,
                   .stepSize = options_.learningRate / (1 - std::pow(options_.beta1, count)),
                   .deviationScale = 1 / std::sqrt(1 - std::pow(options_.beta2, count)),
                   .epsilon = options_.epsilon});
        ++slot.steps;
        leaf.clear();
    }
}

}  // namespace nd::train
