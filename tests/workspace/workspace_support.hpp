#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <nd/creation.hpp>
#include <nd/error.hpp>
#include <nd/workspace_manager.hpp>

namespace nd::test {

using Config = WorkspaceConfiguration;

inline constexpr std::size_t kib = 1024;
inline constexpr std::size_t mib = 1024 * kib;

inline WorkspaceManager& manager() {
    return getWorkspaceManager();
}

inline Workspace& create(const Config& config, const std::string& id = "ws") {
    return manager().createNewWorkspace(config, id);
}

/// A block of exactly this size, which learns nothing.
inline Config fixed(std::size_t bytes = 10 * mib, SpillPolicy spill = SpillPolicy::External) {
    return {.initialSize = bytes,
            .alignment = 8,
            .policyAllocation = AllocationPolicy::Strict,
            .policyLearning = LearningPolicy::None,
            .policySpill = spill};
}

inline Config fixedRing(std::size_t bytes, SpillPolicy spill = SpillPolicy::External) {
    Config config = fixed(bytes, spill);
    config.policyReset = ResetPolicy::EndOfBufferReached;
    return config;
}

/// `config` with one field changed.
template <class T>
Config with(Config config, T Config::* field, std::type_identity_t<T> value) {
    config.*field = std::move(value);
    return config;
}

/// One request of exactly this many bytes.
inline NDArray request(std::size_t bytes) {
    return empty({bytes}, DType::UInt8);
}

inline std::span<std::uint8_t> bytesOf(const NDArray& x) {
    return {x.data<std::uint8_t>(), static_cast<std::size_t>(x.size())};
}

inline NDArray filled(std::size_t bytes, std::uint8_t mark) {
    NDArray x = request(bytes);
    std::ranges::fill(bytesOf(x), mark);
    return x;
}

inline bool allAre(std::span<const std::uint8_t> bytes, std::uint8_t mark) {
    return std::ranges::all_of(bytes, [mark](std::uint8_t byte) { return byte == mark; });
}

inline std::uintptr_t addressOf(const NDArray& x) {
    return reinterpret_cast<std::uintptr_t>(bytesOf(x).data());
}

/// One cycle, whose requests all live to its end.
inline void runCycle(Workspace& workspace, std::initializer_list<std::size_t> sizes) {
    const WorkspaceScope scope = workspace.notifyScopeEntered();
    std::vector<NDArray> arrays;
    for (const std::size_t bytes : sizes) {
        arrays.push_back(request(bytes));
    }
}

/// Runs `call` on a new thread, which has ended when this returns.
template <class Call>
void onAnotherThread(Call call) {
    std::thread{std::move(call)}.join();
}

}  // namespace nd::test
