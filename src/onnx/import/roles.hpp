#pragma once

// How a model's metadata says which initializers are trained.

#include <array>
#include <string_view>

namespace nd::detail {

/// A key is this, and then the initializer's name.
inline constexpr std::string_view roleKeyPrefix = "nd.role:";

/// The values, in the order of `ConstantRole`.
inline constexpr std::array<std::string_view, 3> roleNames{"trained", "frozen", "statistic"};

}  // namespace nd::detail
