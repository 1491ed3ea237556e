#pragma once

#include "backend/host_calls.hpp"

namespace nd::detail::cpu {

using Outcome = std::optional<DecompositionFailure>;

/// Cholesky, Lu, Solve and Triangular.
Outcome eliminate(const DecompositionCall& call, bool usesLibrary, Scratch& scratch);

/// The others, by LAPACK.
Outcome decomposeUnitarily(const DecompositionCall& call, Scratch& scratch);

/// Qr, Eigh and Svd, by nd's own loops.
Outcome decomposeByRotations(const DecompositionCall& call, Scratch& scratch);

}  // namespace nd::detail::cpu
