#include "onnx/import/roles.hpp"

#include <algorithm>

#include <nd/elementwise.hpp>
#include <nd/reduction.hpp>

#include "onnx/import/model_spec.hpp"

namespace nd::detail {

std::map<std::string, ConstantRole> rolesIn(const ModelSpec& model) {
    std::map<std::string, ConstantRole> roles;
    for (const auto& [name, constant] : model.graph.constants) {
        if (isFloating(constant.dtype())) {
            const bool isWeight = constant.ndim() > 0 && all(isFinite(constant)).item<bool>();
            roles.emplace(name, isWeight ? ConstantRole::Parameter : ConstantRole::FrozenParameter);
        }
    }
    const auto assign = [&](const std::string& name, ConstantRole role) {
        if (const auto found = roles.find(name); found != roles.end()) {
            found->second = role;
        }
    };
    // An exporter keeps equal initializers once, and names the others through Identity.
    std::map<std::string, std::string> sources;
    for (const NodeSpec& node : model.graph.nodes) {
        if (node.type == "Identity" && node.inputs.size() == 1 && node.outputs.size() == 1) {
            sources.emplace(node.outputs[0], node.inputs[0]);
        }
        for (std::size_t i = 3; node.type == "BatchNormalization" && i < node.inputs.size(); ++i) {
            const auto source = sources.find(node.inputs[i]);
            assign(source != sources.end() ? source->second : node.inputs[i],
                   ConstantRole::Statistic);
        }
    }
    for (const auto& [key, value] : model.metadata) {
        const auto* const stated = std::ranges::find(roleNames, value);
        if (key.starts_with(roleKeyPrefix) && stated != roleNames.end()) {
            assign(key.substr(roleKeyPrefix.size()),
                   static_cast<ConstantRole>(stated - roleNames.begin()));
        }
    }
    return roles;
}

}  // namespace nd::detail
