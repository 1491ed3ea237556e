#pragma once

#include <cstdlib>

#include <gtest/gtest.h>

#include <nd/device.hpp>
#include <nd/system_info.hpp>

namespace nd::test {

/// Where the tables of cases run: on the first GPU if ND_TEST_ON_GPU is set, and else on the host.
inline Device device() {
    static const bool onGpu = std::getenv("ND_TEST_ON_GPU") != nullptr;  // NOLINT(*-mt-unsafe)
    return onGpu ? Device::cuda() : Device::cpu();
}

/// Skips all tests of the program if there is no GPU, and says why. With ND_NO_SKIPS set, that and
/// any other skip fail the program.
class NeedsGpu : public ::testing::Environment {
    void SetUp() override {
        if (const DeviceStatus first = systemInfo().devices.at(1); !first.available) {
            ASSERT_TRUE(maySkip_) << "ND_NO_SKIPS is set, and there is no GPU: " << first.reason;
            GTEST_SKIP() << "These tests need a GPU: " << first.reason;
        }
    }

    void TearDown() override {
        const int skipped = ::testing::UnitTest::GetInstance()->skipped_test_count();
        EXPECT_TRUE(maySkip_ || skipped == 0) << "ND_NO_SKIPS is set, but tests were skipped";
    }

    bool maySkip_ = std::getenv("ND_NO_SKIPS") == nullptr;  // NOLINT(concurrency-mt-unsafe)
};

}  // namespace nd::test
