#include "workspace/settings.hpp"

#include <atomic>
#include <cstdlib>
#include <mutex>
#include <string_view>

#include "core/fail.hpp"
#include "workspace/configuration_checks.hpp"

namespace nd::detail {
namespace {

struct DefaultConfiguration {
    std::mutex mutex;
    WorkspaceConfiguration value = WorkspaceConfiguration::planned();
};

// It is never destroyed, since static destructors and detached threads may still make workspaces.
DefaultConfiguration& theDefault() {
    static auto* const instance = new DefaultConfiguration;
    return *instance;
}

std::atomic<DebugMode> currentDebugMode{DebugMode::Disabled};
std::atomic<bool> debugModeIsSet{false};

}  // namespace

WorkspaceConfiguration defaultConfiguration() {
    const std::scoped_lock lock{theDefault().mutex};
    return theDefault().value;
}

void setDefaultConfiguration(const WorkspaceConfiguration& configuration) {
    checkConfiguration(configuration);
    WorkspaceConfiguration copy = configuration;  // a copy that fails must change no field
    const std::scoped_lock lock{theDefault().mutex};
    theDefault().value = std::move(copy);
}

void loadDebugMode() {
    if (debugModeIsSet.load()) {
        return;
    }
    const char* const variable = secure_getenv("ND_DEBUG_MODE");
    const std::string_view name = variable == nullptr ? "" : variable;
    if (name == "SpillEverything") {
        setDebugMode(DebugMode::SpillEverything);
    } else if (name == "BypassEverything") {
        setDebugMode(DebugMode::BypassEverything);
    } else if (!name.empty() && name != "Disabled") {
        fail<WorkspaceError>(
            "ND_DEBUG_MODE is \"{}\", but must be Disabled, SpillEverything or BypassEverything",
            name);
    }
}

DebugMode debugMode() noexcept {
    return currentDebugMode.load(std::memory_order_relaxed);
}

void setDebugMode(DebugMode mode) noexcept {
    currentDebugMode.store(mode);
    debugModeIsSet.store(true);
}

}  // namespace nd::detail
