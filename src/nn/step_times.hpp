#pragma once

#include <vector>

#include <nd/graph.hpp>

#include "program/ir/program.hpp"

namespace nd::detail {

struct StepTimes {
    Origin origin;
    Shape result;  ///< the first
    std::vector<double> seconds;
};

/// Runs a loaded model in its workspace, and times each step of each run. Steps that are skipped
/// while the shapes stay the same are left out. Throws `Error` for any other graph.
ND_API std::vector<StepTimes> timeSteps(const Graph& graph, ArrayList inputs, std::int64_t runs);

}  // namespace nd::detail
