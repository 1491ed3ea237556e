#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/format.hpp"

namespace nd::detail {

/// For the content of an element. No name goes into an attribute.
inline std::string escapeHtml(std::string_view text) {
    std::string out;
    for (const char next : text) {
        switch (next) {
            case '&':
                out += "&amp;";
                break;
            case '<':
                out += "&lt;";
                break;
            case '>':
                out += "&gt;";
                break;
            default:
                out += next;
        }
    }
    return out;
}

/// "12,345"
inline std::string withCommas(std::uint64_t number) {
    return number < 1000 ? std::to_string(number)
                         : fmt::format("{},{:03}", withCommas(number / 1000), number % 1000);
}

/// "1 array", "12,345 arrays"
inline std::string counted(std::uint64_t count, std::string_view noun) {
    return fmt::format("{} {}{}", withCommas(count), noun, count == 1 ? "" : "s");
}

}  // namespace nd::detail
