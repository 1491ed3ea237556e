#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include <nd/graph.hpp>

#include "infer/workspace_runner.hpp"

namespace nd::detail {

/// Checks and optimizes the model. Throws `Error` if it is damaged or has anything unsupported.
ND_API Graph compileModel(ModelSpec model, Device device,
                          std::optional<WorkspaceConfiguration> configuration);

/// The compiled part of a graph, which runs before any layers that were added to it.
class LoadedModel {
public:
    /// The graph's numbers for the program's outputs. Its inputs are the graph's first values.
    LoadedModel(std::shared_ptr<const infer::Program> program, std::vector<std::size_t> outputs)
        : program_(std::move(program)), outputs_(std::move(outputs)) {}

    const std::shared_ptr<const infer::Program>& program() const noexcept { return program_; }
    const std::vector<std::size_t>& outputs() const noexcept { return outputs_; }

    /// Any number of threads may call this at once.
    void run(std::span<NDArray> values);

private:
    using Runner = std::unique_ptr<infer::WorkspaceRunner>;

    Runner takeRunner();

    std::shared_ptr<const infer::Program> program_;
    std::vector<std::size_t> outputs_;
    std::mutex mutex_;
    std::vector<Runner> idle_;  // as many as there have been runs at one time
};

}  // namespace nd::detail
