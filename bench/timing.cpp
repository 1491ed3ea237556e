#include "timing.hpp"

#include <algorithm>
#include <cmath>
#include <iostream>
#include <vector>

namespace bench {
namespace {

using Clock = std::chrono::steady_clock;
using Nanoseconds = std::chrono::duration<double, std::nano>;
using namespace std::chrono_literals;

double toThreeDigits(double value) {
    const double unit = std::pow(10, std::floor(std::log10(std::max(value, 1.0))) - 2);
    return std::round(value / unit) * unit;
}

}  // namespace

void warmUp(const Body& body) {
    // The first run learns a plan, in nd and in ONNX Runtime, and the second touches its memory.
    sample(body, {.duration = 0ms, .samples = 2});
    const Clock::time_point end = Clock::now() + 20ms;
    while (Clock::now() < end) {
        body();
    }
}

Histogram sample(const Body& body, const Sampling& sampling) {
    std::vector<Nanoseconds> times;
    const Clock::time_point end = Clock::now() + sampling.duration;
    for (Clock::time_point stop; stop < end || std::ssize(times) < sampling.samples;) {
        const Clock::time_point start = Clock::now();
        body();
        stop = Clock::now();
        times.emplace_back(stop - start);
    }
    Histogram histogram;
    for (const Nanoseconds time : times) {
        ++histogram[toThreeDigits(time.count() / sampling.callsInASample)];
    }
    return histogram;
}

Histogram measure(const Body& body, int callsInBody) {
    constexpr Nanoseconds shortestSample = 50us;  // some thousand times a reading of the clock
    warmUp(body);
    const Nanoseconds once{median(sample(body, {.duration = 1ms, .samples = 1}))};
    const int repeats = static_cast<int>(std::ceil(shortestSample / once));
    const auto repeated = [&] {
        for (int i = 0; i < repeats; ++i) {
            body();
        }
    };
    return sample(repeated, {.callsInASample = repeats * callsInBody});
}

double median(const Histogram& histogram) {
    std::int64_t total = 0;
    for (const auto& [time, count] : histogram) {
        total += count;
    }
    std::int64_t seen = 0;
    for (const auto& [time, count] : histogram) {
        seen += count;
        if (2 * seen >= total) {
            return time;
        }
    }
    return 0;
}

void print(std::string_view name, int threads, const Histogram& histogram,
           const std::map<std::string_view, double>& figures) {
    std::cout.precision(12);
    std::cout << R"({"name": ")" << name << R"(", "threads": )" << threads;
    for (const auto& [key, value] : figures) {
        if (value != 0) {
            std::cout << ", \"" << key << "\": " << value;
        }
    }
    std::cout << R"(, "samples": [)";
    const char* separator = "";
    for (const auto& [time, count] : histogram) {
        std::cout << separator << '[' << time << ", " << count << ']';
        separator = ", ";
    }
    std::cout << "]}\n";
}

}  // namespace bench
