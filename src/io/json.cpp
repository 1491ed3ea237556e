#include "io/json.hpp"

#include <set>
#include <vector>

#include "io/error_context.hpp"

namespace nd::detail {

using nlohmann::json;

json parseJson(std::string_view text) try {
    std::vector<std::set<std::string>> keysOfOpenObjects;
    const auto check = [&](int depth, json::parse_event_t event, const json& value) {
        if (depth > deepestJson) {
            fail("its JSON is nested more than {} deep", deepestJson);
        }
        if (event == json::parse_event_t::object_start) {
            keysOfOpenObjects.emplace_back();
        } else if (event == json::parse_event_t::object_end) {
            keysOfOpenObjects.pop_back();
        } else if (event == json::parse_event_t::key &&
                   !keysOfOpenObjects.back().insert(value.get<std::string>()).second) {
            fail("its JSON has the key {} twice", inQuotes(value.get<std::string>()));
        }
        return true;
    };
    return json::parse(text, check);
} catch (const json::exception& error) {
    // The library's text starts with a code in brackets, and may end with bytes of the file.
    const std::string_view reason = error.what();
    fail("it is not valid JSON: {}", inQuotes(reason.substr(reason.find(']') + 2)));
}

}  // namespace nd::detail
