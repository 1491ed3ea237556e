#pragma once

// How a model's metadata says which initializers are trained.

#include <array>
#include <string_view>

#include "nn/graph_program.hpp"

namespace nd::detail {

/// A key is this, and then the initializer's name.
inline constexpr std::string_view roleKeyPrefix = "nd.role:";

/// The values, in the order of `ConstantRole`.
inline constexpr std::array<std::string_view, 3> roleNames{"trained", "frozen", "statistic"};

struct ModelSpec;

/// Those of the floating initializers. Exporters also keep numbers such as an epsilon, and masks,
/// as initializers. Those start frozen, unless the file states their roles.
std::map<std::string, ConstantRole> rolesIn(const ModelSpec& model);

}  // namespace nd::detail
