#include "core/plugin.hpp"

#include <dlfcn.h>

#include "core/fail.hpp"

namespace nd::detail {

const void* loadPlugin(const std::filesystem::path& file, const char* symbol,
                       PluginSymbols symbols) {
    Dl_info self{};
    dladdr(reinterpret_cast<void*>(&loadPlugin), &self);
    const std::filesystem::path path = std::filesystem::path{self.dli_fname}.parent_path() / file;
    void* const library = dlopen(
        path.c_str(), RTLD_NOW | (symbols == PluginSymbols::Shared ? RTLD_GLOBAL : RTLD_LOCAL));
    const void* const address = library != nullptr ? dlsym(library, symbol) : nullptr;
    if (address == nullptr) {
        // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps this text for each thread
        fail("nd's plug-in cannot be loaded: {}", dlerror());
    }
    return address;
}

}  // namespace nd::detail
