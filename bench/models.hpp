#pragma once

#include <filesystem>
#include <map>
#include <string>

#include <benchmark/benchmark.h>

#include <nd/ndarray.hpp>

// The models benchmark is built twice, on nd and on ONNX Runtime.

namespace bench {

using Inputs = std::map<std::string, nd::NDArray>;

/// Runs the model once for each iteration, into outputs that were made beforehand.
void runModel(benchmark::State& state, const std::filesystem::path& model, const Inputs& inputs,
              int threads);

}  // namespace bench
