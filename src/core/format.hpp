#pragma once

// `fmt::format`. Before fmt 11 it is in a header that compiles in half the time.
#include <fmt/core.h>
#if FMT_VERSION >= 110000
#include <fmt/format.h>
#endif

namespace nd::detail {

/// The text of a `fmt::format_string`, which each version of fmt gives in its own way.
template <class Format>
fmt::string_view formatText(const Format& format) {
#if FMT_VERSION >= 100000
    return format.get();
#else
    return format;
#endif
}

}  // namespace nd::detail
