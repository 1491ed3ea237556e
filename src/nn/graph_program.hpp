#pragma once

// The doors between graphs and programs.

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include <nd/graph.hpp>

#include "program/ir/draft.hpp"
#include "trace/axis_finding.hpp"

namespace nd::detail {

/// A graph that runs the program, with all passes.
ND_API Graph graphOf(Draft&& draft, Device device, Precision precision,
                     std::optional<WorkspaceConfiguration> configuration);

enum class ConstantRole : std::uint8_t { Parameter, FrozenParameter, Statistic };

/// A graph that runs the program on the tape. The constants of these names are its `parameters()`.
ND_API Graph trainableGraphOf(Draft&& draft, const std::map<std::string, ConstantRole>& roles,
                              Device device, std::optional<WorkspaceConfiguration> configuration);

/// The lengths for which a program is wanted, beside those of the examples.
enum class Reach : std::uint8_t {
    Shorter,   ///< any that are shorter
    AnyLength  ///< longer ones too
};

struct GraphProgram {
    std::shared_ptr<const Program> program;
    bool isOptimized = false;  ///< as that of a loaded model is, and then it may be for a GPU
    InputFindings lengths{};   ///< empty unless the graph was traced
};

/// The graph's inference. Its input specs tell which lengths are open and tied. Parameters are
/// named constants, and are copies on the host. Throws `Error`, which names the layer, if there is
/// no such program. `op` is the user's call. Unless its lengths are trusted, the program of a
/// user's layers refuses those at which they were not checked.
ND_API GraphProgram programOf(const char* op, const Graph& graph, ArrayList examples, Reach reach,
                              bool trustsLengths);

/// Those of the graph's parameters.
ND_API std::map<std::string, ConstantRole> rolesOf(const Graph& graph);

}  // namespace nd::detail
