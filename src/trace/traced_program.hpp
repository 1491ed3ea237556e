#pragma once

#include <map>
#include <string>
#include <vector>

#include "trace/probing.hpp"

namespace nd::detail {

struct Signature {
    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
    std::map<std::string, NDArray> parameters;
};

struct TracedProgram {
    Program program;
    InputFindings lengths;
};

/// A program that computes what the function does, at the lengths that it takes, and fails at all
/// others. Throws `Untraceable` if there is none, and what the function throws on the examples.
TracedProgram traceProgram(const TracedFunction& function, const Signature& signature,
                           ArrayList examples, ProbeRange range);

}  // namespace nd::detail
