#pragma once

#include <cstddef>

#include "backend/operands.hpp"

namespace nd::detail {

/// For elements of the host's that are the state of a later run. A state that decays would stay
/// among the subnormal numbers, where arithmetic can take a hundred times as long.
void zeroSubnormals(Compact state, std::size_t bytes) noexcept;

}  // namespace nd::detail
