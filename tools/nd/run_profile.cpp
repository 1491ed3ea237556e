#include "run_profile.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "terminal.hpp"

namespace nd::tool {

void printProfile(const std::vector<onnx::StepTime>& steps) {
    struct Kind {
        std::string op;
        int count = 0;
        double seconds = 0;
    };
    std::vector<Kind> kinds;
    double total = 0;
    fmt::print("{:>10}  {:<24} {:<22} {}\n", "us", "step", "result", "node");
    for (const onnx::StepTime& step : steps) {
        fmt::print("{:10.1f}  {:<24} {:<22} {}\n", 1e6 * step.seconds, step.op,
                   toString(step.result), asPlainText(step.node));
        const auto found = std::ranges::find(kinds, step.op, &Kind::op);
        Kind& kind = found != kinds.end() ? *found : kinds.emplace_back(Kind{step.op});
        ++kind.count;
        kind.seconds += step.seconds;
        total += step.seconds;
    }
    std::ranges::stable_sort(kinds, std::greater{}, &Kind::seconds);
    fmt::print("\n{:>10}  {:<24} {:>6} {:>6}\n", "us", "kind", "steps", "share");
    for (const Kind& kind : kinds) {
        fmt::print("{:10.1f}  {:<24} {:6} {:5.1f}%\n", 1e6 * kind.seconds, kind.op, kind.count,
                   100 * kind.seconds / total);
    }
    fmt::print("\n");
}

nlohmann::ordered_json profileAsJson(const std::vector<onnx::StepTime>& steps) {
    auto list = nlohmann::ordered_json::array();
    for (const onnx::StepTime& step : steps) {
        list.push_back({{"node", step.node},
                        {"op", step.op},
                        {"shape", std::vector(step.result.begin(), step.result.end())},
                        {"us", 1e6 * step.seconds}});
    }
    return list;
}

}  // namespace nd::tool
