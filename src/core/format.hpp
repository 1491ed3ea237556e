#pragma once

// `fmt::format`. Before fmt 11 it is in a header that compiles in half the time.
#include <fmt/core.h>
#if FMT_VERSION >= 110000
#include <fmt/format.h>
#endif
