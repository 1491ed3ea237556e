#pragma once

#include <cstdint>
#include <optional>
#include <thread>

namespace nd::detail {

/// A `backward` that is under way. Nodes keep its number after it has ended or failed, so this is
/// how another pass learns whether they are still in use.
class RunningPass {
public:
    RunningPass();
    ~RunningPass();
    RunningPass(const RunningPass&) = delete;
    RunningPass& operator=(const RunningPass&) = delete;

    /// Never 0.
    std::uint64_t number() const noexcept { return number_; }

    /// Nothing if no pass with this number is running.
    static std::optional<std::thread::id> threadOf(std::uint64_t number);

private:
    std::uint64_t number_ = 0;
    std::thread::id thread_ = std::this_thread::get_id();
    RunningPass* next_ = nullptr;
};

}  // namespace nd::detail
