#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

#include "core/fail.hpp"

namespace nd::detail {

/// The names that an enum's values have in flags and in a run's files, in the enum's order.
template <class Enum, std::size_t Count>
struct EnumNames {
    const char* op;
    const char* kind;
    std::array<std::string_view, Count> names;

    std::string nameOf(Enum value) const {
        const auto number = static_cast<std::size_t>(value);
        if (number >= Count) {
            failUnknown(std::to_string(number));
        }
        return std::string{names[number]};
    }

    Enum named(std::string_view name) const {
        const auto* const found = std::ranges::find(names, name);
        if (found == names.end()) {
            failUnknown(fmt::format("\"{}\"", name));
        }
        return static_cast<Enum>(found - names.begin());
    }

    [[noreturn]] void failUnknown(const std::string& given) const {
        std::string list{names.front()};
        for (std::size_t i = 1; i < Count; ++i) {
            list += fmt::format("{}{}", i + 1 < Count ? ", " : " and ", names[i]);
        }
        fail("{}: there is no {} {}. There are {}", op, kind, given, list);
    }
};

}  // namespace nd::detail
