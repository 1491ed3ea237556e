#include "cpu/matmul/openblas.hpp"

#include <dlfcn.h>

#include <optional>

#include "cpu/threads/headroom.hpp"

namespace nd::detail::cpu {
namespace {

template <class Function>
Function* find(void* library, const char* name) noexcept {
    return reinterpret_cast<Function*>(dlsym(library, name));
}

std::optional<OpenBlas> load() noexcept {
    // The run path has the folder in which the build found it.
    void* const library = dlopen("libopenblas.so.0", RTLD_LAZY | RTLD_LOCAL);
    if (library == nullptr) {
        return std::nullopt;
    }
    auto* const sgemm = find<decltype(cblas_sgemm)>(library, "cblas_sgemm");
    auto* const dgemm = find<decltype(cblas_dgemm)>(library, "cblas_dgemm");
    auto* const parallel = find<decltype(openblas_get_parallel)>(library, "openblas_get_parallel");
    auto* const core = find<decltype(openblas_get_corename)>(library, "openblas_get_corename");
    if (sgemm == nullptr || dgemm == nullptr || parallel == nullptr || core == nullptr ||
        dlsym(library, "zgesdd_") == nullptr) {
        return std::nullopt;
    }
    return OpenBlas{sgemm, dgemm, parallel() == OPENBLAS_OPENMP, core(), library};
}

}  // namespace

void* OpenBlas::find(const char* name) const noexcept {
    return dlsym(library, name);
}

const OpenBlas* openBlas() noexcept {
    if (isAddressSpaceLimited()) {
        return nullptr;
    }
    static const std::optional<OpenBlas> loaded = load();
    return loaded ? &*loaded : nullptr;
}

}  // namespace nd::detail::cpu
