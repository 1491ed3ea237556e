#pragma once

#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "onnx/export/builder.hpp"
#include "program/ir/program.hpp"

namespace nd::detail::exporter {

/// One of `roleNames` for each initializer that is a parameter.
using Roles = std::map<std::string, std::string_view>;

/// The file appears whole or not at all. If the weights do not fit in it, they go to one beside it,
/// whose name has ".data" added.
void writeModel(const std::filesystem::path& file, const Builder& graph,
                std::span<const InputSpec> inputs, std::span<const InputSpec> outputs,
                const Roles& roles);

}  // namespace nd::detail::exporter
