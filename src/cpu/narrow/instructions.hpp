#pragma once

#include <nd/system_info.hpp>

/// Which of the CPU's instructions for narrow numbers the current SIMD target uses.
namespace nd::detail::cpu {

/// VNNI: four products of bytes, added to a lane of 32 bits.
bool hasByteDots();

/// AVX-512 BF16: two products of bfloat16, added to a lane of float32.
bool hasPairDots();

/// Whether products of bfloat16 take their operands in pairs.
bool multipliesPairs();

/// Makes them do so without the instruction too, so that any machine can test that layout.
void forcePairsForTest(bool forced);

/// Fills in `precisions`.
void describePrecisions(SystemInfo& info);

}  // namespace nd::detail::cpu
