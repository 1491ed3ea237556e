#pragma once

#include <string_view>

#include <nlohmann/json.hpp>

namespace nd::detail {

/// Walking or printing a value recurses, so its depth must not be the file's to choose. The
/// safetensors package has the same limit.
inline constexpr int deepestJson = 128;

/// Throws `Error` with the line of a syntax error, for a key that an object has twice, and past
/// `deepestJson`.
nlohmann::json parseJson(std::string_view text);

}  // namespace nd::detail
