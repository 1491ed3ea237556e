#pragma once

#include <optional>
#include <span>
#include <vector>

#include "trace/axis_finding.hpp"
#include "trace/recorder.hpp"

namespace nd::detail {

/// The lengths that are tried, beside those of the examples. Shorter ones always are.
struct ProbeRange {
    bool longer = false;
    /// Whether the code is nd's own, which neither divides by a length nor branches on one above 1.
    bool isOurs = false;
    /// Whether `checkLengths` follows, since the code may branch on lengths that no probe takes.
    bool isChecked = false;
};

struct Findings {
    std::vector<Trace> traces;  ///< which `generalize` accepts; the examples' is the first
    InputFindings inputs;
};

/// A trace on parts of the examples, or on wrapped repeats of them. It is empty if the function
/// refuses those shapes. Throws `Untraceable`.
std::optional<Trace> traceAt(const TracedFunction& function, ArrayList examples,
                             std::span<const Shape> shapes, Snapshots& snapshots);

/// Traces the function at other lengths, to learn which axes one program can leave open. The
/// examples are on the host, and `first` is their trace.
Findings probeLengths(const TracedFunction& function, ArrayList examples, Trace first,
                      Snapshots& snapshots, ProbeRange range);

}  // namespace nd::detail
