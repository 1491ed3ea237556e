// Chooses between LAPACK and nd's own loops, and the threads.

#include "cpu/linalg/decompose.hpp"

#include <algorithm>

#include "cpu/matmul/openblas.hpp"
#include "cpu/threads/team.hpp"

namespace nd::detail {
namespace {

/// Whether nd's own loops are faster than LAPACK, which takes microseconds to start.
bool isSmall(const DecompositionCall& call) {
    const std::int64_t side = std::min(call.rows, call.columns);
    if (call.kind <= Decomposition::Triangular) {
        return side <= 16;
    }
    return call.rows * call.columns <= 1024 && side <= (call.kind == Decomposition::Qr ? 24 : 10);
}

}  // namespace

std::optional<DecompositionFailure> decomposeOnHost(const DecompositionCall& call,
                                                    Scratch& scratch) {
    using namespace cpu;
    constexpr double leastShared = 1 << 20;  // multiply-adds, roughly
    const std::int64_t side = std::min(call.rows, call.columns);
    const bool eliminates = call.kind <= Decomposition::Triangular;
    if (call.kind == Decomposition::Eig) {
        if (isSolo || openBlas() == nullptr) {
            return DecompositionFailure{DecompositionFailure::Cause::NoLibrary, 0};
        }
    } else if (isSmall(call) || isSolo || openBlas() == nullptr) {
        return eliminates ? eliminate(call, false, scratch) : decomposeByRotations(call, scratch);
    }
    std::optional<SoloKernels> alone;
    if (static_cast<double>(call.rows * (call.columns + call.sides)) * static_cast<double>(side) <
        leastShared) {
        alone.emplace();
    }
    return eliminates ? eliminate(call, true, scratch) : decomposeUnitarily(call, scratch);
}

}  // namespace nd::detail
