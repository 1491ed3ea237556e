#pragma once

#include <cstdint>
#include <source_location>

namespace nd {

/// Where a scope was opened, for the errors of its arrays. C++ callers need not give one.
struct SourceLine {
    constexpr SourceLine() = default;
    constexpr SourceLine(const std::source_location& where) noexcept
        : file(where.file_name()), line(where.line()) {}

    /// For a line of another language. The name must last until the program ends.
    constexpr SourceLine(const char* name, std::uint32_t number) noexcept
        : file(name), line(number) {}

    const char* file = "";
    std::uint32_t line = 0;
};

}  // namespace nd
