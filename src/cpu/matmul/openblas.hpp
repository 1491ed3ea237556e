#pragma once

#include <cblas.h>

#include <string_view>

namespace nd::detail::cpu {

/// The functions of OpenBLAS that nd calls.
///
/// nd opens that library at its first use and does not link it. As it loads, and in later calls, it
/// maps about 128 MiB for each thread, and tries again for ever if the system refuses.
struct OpenBlas {
    decltype(&cblas_sgemm) sgemm;
    decltype(&cblas_dgemm) dgemm;
    bool usesOpenMp;
    std::string_view core;
    void* library;

    /// A routine of the LAPACK that it comes with.
    void* find(const char* name) const noexcept;
};

/// Null if it is absent, and while the address space has a limit.
const OpenBlas* openBlas() noexcept;

}  // namespace nd::detail::cpu
