#pragma once

#include <cstdint>
#include <vector>

#include "timing.hpp"

// The ops benchmark is built twice, on nd and on libtorch. Both run the one list in cases.cpp.

namespace bench {

enum class Op : std::uint8_t {
    Allocate,  ///< makes an empty array for each of `mixedSizes()`, and frees them; a call is one
    Add,
    NegateInPlace,      ///< the cheapest op that computes anything
    ReluOfMultiplyAdd,  ///< relu(x * y + x)
    RReLU,              ///< in training
    Tanh,
    Exp,
    Softmax,
    SumAxis0,
    SumAxis1,
    TransposedCopy,
    Matmul,
    KalmanStep,  ///< of examples/kalman.hpp, with 12 states, in float64
    StftFrame,   ///< abs(rfft(x * y))
    /// Draws a batch of 64 from `examples` images of uint8, runs the MLP 784-256-128-10 with RReLU
    /// forward and backward, and makes a fused Adam update.
    TrainingStep,
    CnnTrainingStep,  ///< the same for the network of `nd train --model cnn`
};

inline constexpr std::int64_t examples = 60'000;

/// The inputs are float32, and normally distributed.
struct Case {
    const char* name;
    Op op;
    std::vector<std::int64_t> x;
    std::vector<std::int64_t> y;
    bool large = false;  ///< whether the machine's FMA or memory peak bounds it
};

/// Times the case, the allocation of its result included. Only nd has `workspaces`.
Histogram run(const Case& which, int threads, bool workspaces);

}  // namespace bench
