// Chooses between LAPACK and nd's own loops, and the threads.

#include "cpu/linalg/decompose.hpp"

#include <algorithm>

#include "cpu/matmul/openblas.hpp"
#include "cpu/threads/team.hpp"

std::optional<nd::detail::DecompositionFailure> nd::detail::decomposeOnHost(
    const DecompositionCall& call, Scratch& scratch) {
    using namespace cpu;
    constexpr std::int64_t largestSmall = 16;  // from where on LAPACK is faster
    constexpr double leastShared = 1 << 20;    // multiply-adds, roughly
    const std::int64_t side = std::min(call.rows, call.columns);
    const bool eliminates = call.kind <= Decomposition::Triangular;
    if ((eliminates && side <= largestSmall) || isSolo || openBlas() == nullptr) {
        return eliminates ? eliminate(call, false, scratch)
                          : DecompositionFailure{DecompositionFailure::Cause::NoLibrary, 0};
    }
    std::optional<SoloKernels> alone;
    if (static_cast<double>(call.rows * (call.columns + call.sides)) * static_cast<double>(side) <
        leastShared) {
        alone.emplace();
    }
    return eliminates ? eliminate(call, true, scratch) : decomposeUnitarily(call, scratch);
}
