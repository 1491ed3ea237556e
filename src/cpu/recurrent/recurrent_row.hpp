#pragma once

#include <cstdint>

#include "backend/network_calls.hpp"

// An LSTM or a GRU with sigmoid and tanh, for one row of a batch in float32. Each step waits for
// the last, so the sums go from the weights through the activations without leaving the registers.

namespace nd::detail::cpu {

/// A row is computed in whole vectors, and no target has shorter ones.
inline constexpr std::int64_t narrowestRow = 4;

/// The floats that `packForRows` writes are at most this many.
std::int64_t roomForRowWeights(const RecurrentCall& call);

/// Puts the state's weights in the order in which a row reads them. `packed` is aligned to 64.
void packForRows(const RecurrentCall& call, float* packed);

/// Runs a row through all its steps. If `packed` is null, the weights' rows must be compact.
void recurRow(const RecurrentCall& call, const float* packed, std::int64_t row);

}  // namespace nd::detail::cpu
