#include "io/error_context.hpp"

#include <array>
#include <bit>
#include <cstdint>
#include <new>
#include <system_error>

namespace nd::detail {
namespace {

/// The bytes of the first character, or 0 if they are not well-formed UTF-8.
std::size_t characterLength(std::string_view text) noexcept {
    const auto lead = static_cast<std::uint8_t>(text.front());
    const auto length = static_cast<std::size_t>(std::countl_one(lead));
    if (length == 0) {
        return 1;
    }
    if (length == 1 || length > 4 || length > text.size()) {
        return 0;
    }
    std::uint32_t code = lead & (0x7FU >> length);
    for (const char next : text.substr(1, length - 1)) {
        if ((next & 0xC0) != 0x80) {
            return 0;
        }
        code = code << 6U | (next & 0x3F);
    }
    constexpr std::array<std::uint32_t, 5> leastOfLength{0, 0, 0x80, 0x800, 0x10000};
    const bool isSurrogate = code >= 0xD800 && code <= 0xDFFF;
    return code >= leastOfLength[length] && code <= 0x10FFFF && !isSurrogate ? length : 0;
}

std::string quoteUpTo(std::string_view text, std::size_t limit) {
    std::string out;
    while (!text.empty() && out.size() < limit) {
        const auto lead = static_cast<std::uint8_t>(text.front());
        const std::size_t length = characterLength(text);
        if (length == 0 || lead < 0x20 || lead == 0x7F) {
            out += fmt::format("\\x{:02x}", lead);
            text.remove_prefix(1);
        } else {
            out += text.substr(0, length);
            text.remove_prefix(length);
        }
    }
    return fmt::format("\"{}{}\"", out, text.empty() ? "" : "...");
}

}  // namespace

bool isUtf8(std::string_view text) noexcept {
    while (!text.empty()) {
        const std::size_t length = characterLength(text);
        if (length == 0) {
            return false;
        }
        text.remove_prefix(length);
    }
    return true;
}

std::string inQuotes(std::string_view text) {
    return quoteUpTo(text, 200);
}

std::string arrayContext(std::string_view name) {
    return "array " + inQuotes(name);
}

void failSystem(const char* action, int code) {
    fail<SystemError>("cannot {}: {}", action, std::generic_category().message(code));
}

void rethrowForFile(const char* op, const std::filesystem::path& path) {
    const std::string call = std::string{op} + ": ";
    const std::string context = call + quoteUpTo(path.native(), SIZE_MAX) + ": ";
    try {
        throw;
    } catch (Error& error) {
        std::string_view cause = error.what();
        cause.remove_prefix(cause.starts_with(call) ? call.size() : 0);  // other layers name it
        static_cast<std::runtime_error&>(error) = std::runtime_error{context + std::string{cause}};
        throw;
    } catch (const std::bad_alloc&) {
        throw OutOfMemoryError{context + "out of memory"};
    }
}

}  // namespace nd::detail
