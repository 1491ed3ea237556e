#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <string_view>

// How the programs behind the table of ratios time a call and print the result. nd and its peers
// share this code, so that they are measured alike.

namespace bench {

using Body = std::function<void()>;

/// The number of samples for each time, in nanoseconds a call to three significant digits.
using Histogram = std::map<double, std::int64_t>;

/// How long to sample. Sampling ends when both minimums are met.
struct Sampling {
    std::chrono::milliseconds duration{80};
    std::int64_t samples = 3;
    int callsInASample = 1;  ///< how many calls one run of the body stands for
};

/// Runs `body` until caches, thread pools, arenas and workspaces have settled.
void warmUp(const Body& body);

/// Times each run of `body` by itself.
Histogram sample(const Body& body, const Sampling& sampling = {});

/// Warms up and samples. A sample repeats a short `body`, to make the clock's cost negligible.
Histogram measure(const Body& body, int callsInBody = 1);

double median(const Histogram& histogram);

/// Prints one line of JSON, which results.py reads. Figures of 0 are left out.
void print(std::string_view name, int threads, const Histogram& histogram,
           const std::map<std::string_view, double>& figures = {});

}  // namespace bench
