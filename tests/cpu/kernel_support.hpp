#pragma once

#include <cstddef>
#include <memory>
#include <new>

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include "backend/backend.hpp"

namespace nd::test {

/// Runs `body` once on each SIMD target that is compiled in and that this machine has.
template <class Body>
void onEachTarget(const Body& body) {
    for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
        SCOPED_TRACE(hwy::TargetName(target));
        hwy::SetSupportedTargetsForTest(target);
        body();
    }
    hwy::SetSupportedTargetsForTest(0);
}

/// Scratch of exactly the size asked for, so that AddressSanitizer sees an overrun.
class HeapScratch final : public detail::Scratch {
public:
    std::byte* take(std::size_t bytes) override {
        EXPECT_EQ(bytes_, nullptr) << "a kernel may take scratch once";
        bytes_.reset(static_cast<std::byte*>(::operator new(bytes, alignment)));
        return bytes_.get();
    }

private:
    static constexpr std::align_val_t alignment{64};
    struct Free {
        void operator()(std::byte* bytes) const noexcept { ::operator delete(bytes, alignment); }
    };
    std::unique_ptr<std::byte, Free> bytes_;
};

}  // namespace nd::test
