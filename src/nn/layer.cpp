#include <nd/layer.hpp>

#include "array/copy.hpp"
#include "core/fail.hpp"
#include "nn/callers_place.hpp"

namespace nd {

using namespace detail;

const LayerWorkspaceManager& detail::callersPlace() {
    static const auto& manager = *new LayerWorkspaceManager;  // a global's destructor may need it
    return manager;
}

const NDArray& LayerCall::input(std::size_t index) const {
    if (index >= inputs_.size()) {
        fail("input: the layer has {} inputs, so there is none at {}", inputs_.size(), index);
    }
    return values_[inputs_[index]];
}

NDArray Layer::forward(const NDArray& x, bool training) {
    if (inputCount_ != 1) {
        fail("forward: the layer takes {} inputs, so it can run only in a Graph", inputCount_);
    }
    constexpr std::size_t only = 0;
    return compute({{&x, 1}, {&only, 1}, training, callersPlace()});
}

NDArray Layer::addParameter(const std::string& name, const NDArray& initial) {
    return add("addParameter", name, initial).setRequiresGrad();
}

NDArray Layer::addStatistic(const std::string& name, const NDArray& initial) {
    return add("addStatistic", name, initial);
}

NDArray& Layer::add(const char* op, const std::string& name, const NDArray& initial) {
    if (name.empty() || parameters_.contains(name)) {
        fail("{}: the name \"{}\" is empty or taken", op, name);
    }
    if (!isFloating(initial.dtype())) {
        fail("{}: \"{}\" must be floating, but is {}", op, name, initial.dtype());
    }
    NDArray parameter =
        allocateOnHeap(op, initial.shape(), initial.dtype(), bufferOf(op, initial).device());
    copyInto(op, initial, parameter);
    return parameters_.emplace(name, std::move(parameter)).first->second;
}

}  // namespace nd
