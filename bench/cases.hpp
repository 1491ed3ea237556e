#pragma once

#include <cstdint>
#include <vector>

#include <benchmark/benchmark.h>

// The ops benchmark is built twice, on nd and on libtorch. Both run the one list in cases.cpp.

namespace bench {

enum class Op : std::uint8_t {
    Add,
    ReluOfMultiplyAdd,  ///< relu(x * y + x)
    RReLU,              ///< in training
    Tanh,
    Exp,
    Softmax,
    SumAxis0,
    SumAxis1,
    TransposedCopy,
    Matmul,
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
};

/// Runs the case once for each iteration, the allocation of its result included.
void run(benchmark::State& state, const Case& which, int threads);

/// Times `body`, after a few calls that let caches and workspaces settle.
template <class Body>
void repeat(benchmark::State& state, const Body& body) {
    for (int i = 0; i < 3; ++i) {
        body();
    }
    for ([[maybe_unused]] auto iteration : state) {
        benchmark::DoNotOptimize(body());
    }
}

}  // namespace bench
