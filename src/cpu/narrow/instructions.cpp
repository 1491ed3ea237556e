#include "cpu/narrow/instructions.hpp"

#include <hwy/targets.h>

#if HWY_ARCH_X86
#include <cpuid.h>
#endif

#include "cpu/matmul/gemm.hpp"

namespace nd::detail::cpu {
namespace {

struct DotFeatures {
    bool bytesIn256 = false;
    bool bytesIn512 = false;
    bool pairs = false;
};

/// Highway has made sure that the system supports the registers.
DotFeatures askForDots() noexcept {
#if HWY_ARCH_X86
    unsigned a = 0;
    unsigned b = 0;
    unsigned c = 0;
    unsigned d = 0;
    if (__get_cpuid_count(7, 0, &a, &b, &c, &d) != 0) {
        const bool hasVnni = (c & bit_AVX512VNNI) != 0;
        // The CPUs that have AMX run the instruction for pairs more slowly than float32.
        const bool hasAmx = (d & (1U << 22)) != 0;
        __get_cpuid_count(7, 1, &a, &b, &c, &d);
        return {(a & bit_AVXVNNI) != 0, hasVnni, (a & bit_AVX512BF16) != 0 && !hasAmx};
    }
#endif
    return {};
}

const DotFeatures dotFeatures = askForDots();
bool arePairsForced = false;

}  // namespace

bool hasByteDots() {
    return gemmVectorBytes() == 64 ? dotFeatures.bytesIn512
                                   : gemmVectorBytes() == 32 && dotFeatures.bytesIn256;
}

bool hasPairDots() {
    return dotFeatures.pairs && gemmVectorBytes() == 64;
}

bool multipliesPairs() {
    return arePairsForced || hasPairDots();
}

void forcePairsForTest(bool forced) {
    arePairsForced = forced;
}

void describePrecisions(SystemInfo& info) {
    const bool hasVectors = HWY_ARCH_X86 != 0 && gemmVectorBytes() >= 16;
    constexpr const char* widened = "widened to float32";
    info.precisions = {
        {Precision::BFloat16, hasPairDots(), hasPairDots() ? "AVX-512 BF16" : widened},
        {Precision::Float16, false, widened},
        {Precision::Int8, hasVectors, hasByteDots() ? "VNNI" : "widened to 16 bits"}};
}

}  // namespace nd::detail::cpu
