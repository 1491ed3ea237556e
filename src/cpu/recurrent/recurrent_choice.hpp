#pragma once

#include <cstdint>

#include "cpu/arithmetic.hpp"
#include "cpu/recurrent/recurrent_row.hpp"

// Which kernel a recurrent call gets. It never depends on the threads, so neither do the results.

namespace nd::detail::cpu {

/// Whether the cell is an LSTM or a GRU as PyTorch has them, in float32.
inline bool isUsual(const RecurrentCall& call) {
    const auto& [gates, candidate, output] = call.activations;
    return gates.op == MapOp::Sigmoid && candidate.op == MapOp::Tanh && output.op == MapOp::Tanh &&
           !call.clip && call.peepholes == nullptr && !call.coupled &&
           call.cell != Cell::GruResetFirst && call.weights.dtype == DType::Float32;
}

/// Whether the state's weights stay in the level-1 cache from one step to the next.
inline bool hasFewWeights(const RecurrentCall& call) {
    return gateCount(call.cell) * call.width * call.width <= elementsIn<float>(32 << 10);
}

/// Whether `recurRow` is fast on the weights where they are.
inline bool suitsRowsInPlace(const RecurrentCall& call) {
    return call.weights.strides[1] == 1 && hasFewWeights(call);
}

/// The floats for which `recurRow` wants the weights packed, or 0. In place, a ragged width loads
/// across cache lines, which makes a step a fifth longer.
inline std::int64_t packedForRows(const RecurrentCall& call) {
    constexpr std::int64_t fewestSteps = 32;  // packing takes as long as several steps
    const bool repays = call.steps >= fewestSteps &&
                        (!suitsRowsInPlace(call) || call.width % elementsIn<float>(64) != 0);
    return repays && call.width >= narrowestRow && isUsual(call) ? roomForRowWeights(call) : 0;
}

/// Whether `recurRow` is faster than products whose rows share their loads of the weights.
inline bool goesRowByRow(const RecurrentCall& call) {
    if (suitsRowsInPlace(call)) {
        return call.batch <= 2 && call.width >= narrowestRow && isUsual(call);
    }
    return call.batch <= (hasFewWeights(call) ? 2 : 1) && packedForRows(call) > 0;
}

}  // namespace nd::detail::cpu
