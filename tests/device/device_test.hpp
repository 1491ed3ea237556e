#pragma once

#include <dlfcn.h>

#include <cstdlib>

#include <nd/nd.hpp>

#include "device/simulator/control.hpp"
#include "support/checks.hpp"
#include "support/closeness.hpp"
#include "workspace/workspace_support.hpp"

namespace nd::test {

inline constexpr Device gpu = Device::cuda();

/// Null on a real GPU.
inline const simulator::Control* simulatorControl() {
    const char* const path = std::getenv("ND_CUDA_PLUGIN");  // NOLINT(concurrency-mt-unsafe)
    void* const plugin = path != nullptr ? dlopen(path, RTLD_NOW) : nullptr;
    return plugin != nullptr
               ? static_cast<const simulator::Control*>(dlsym(plugin, simulator::controlSymbol))
               : nullptr;
}

/// For tests that count the device's calls, or need two devices.
class Simulated : public ::testing::Test {
protected:
    void SetUp() override {
        if (control_ == nullptr) {
            GTEST_SKIP() << "it needs the simulated GPU";
        }
    }

    void TearDown() override {
        if (control_ != nullptr) {
            control_->setCapacity(simulator::usualCapacity);
        }
    }

    simulator::Counts counts() const { return control_->counts(); }

    /// How far a count rises during `call`.
    template <class Call>
    std::uint64_t rise(std::uint64_t simulator::Counts::* count, const Call& call) const {
        const std::uint64_t before = counts().*count;
        call();
        return counts().*count - before;
    }

    void leaveRoomFor(std::size_t bytes) const {
        synchronize(gpu);
        control_->setCapacity(counts().deviceBytes + bytes);
    }

private:
    const simulator::Control* control_ = simulatorControl();
};

/// Normal values that depend on the shape and the seed alone.
inline NDArray noise(const Shape& shape, std::uint64_t seed = 1, DType dtype = DType::Float32) {
    return Generator{seed}.normal(shape, 0, 1, dtype);
}

}  // namespace nd::test
