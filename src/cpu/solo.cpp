#include <cstdint>
#include <utility>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include "backend/operands.hpp"
#include "cpu/team.hpp"

namespace nd::detail {
namespace {

#if defined(__x86_64__)
constexpr std::uint64_t flushBits = 0x8040;  // of MXCSR: flush to zero, and denormals are zero

std::uint64_t floatMode() noexcept {
    return _mm_getcsr();
}

void setFloatMode(std::uint64_t mode) noexcept {
    _mm_setcsr(static_cast<unsigned>(mode));
}
#elif defined(__aarch64__)
constexpr std::uint64_t flushBits = 1 << 24;  // of FPCR

std::uint64_t floatMode() noexcept {
    std::uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

void setFloatMode(std::uint64_t mode) noexcept {
    asm volatile("msr fpcr, %0" : : "r"(mode));
}
#else
constexpr std::uint64_t flushBits = 0;

std::uint64_t floatMode() noexcept {
    return 0;
}

void setFloatMode(std::uint64_t /*mode*/) noexcept {}
#endif

}  // namespace

SoloKernels::SoloKernels() noexcept
    : wasSolo_(std::exchange(cpu::isSolo, true)), floatMode_(floatMode()) {
    setFloatMode(floatMode_ | flushBits);
}

SoloKernels::~SoloKernels() {
    setFloatMode(floatMode_);
    cpu::isSolo = wasSolo_;
}

}  // namespace nd::detail
