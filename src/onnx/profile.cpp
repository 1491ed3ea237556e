#include <algorithm>

#include <nd/onnx.hpp>

#include "core/fail.hpp"
#include "nn/step_times.hpp"

std::vector<nd::onnx::StepTime> nd::onnx::profile(const Graph& model, ArrayList inputs,
                                                  std::int64_t runs) try {
    std::vector<StepTime> steps;
    for (auto& [origin, result, seconds] : detail::timeSteps(model, inputs, runs)) {
        const auto middle = seconds.begin() + std::ssize(seconds) / 2;
        std::ranges::nth_element(seconds, middle);
        steps.push_back({origin.name, origin.op, result, *middle});
    }
    return steps;
} catch (Error& error) {
    detail::addContext(error, "onnx::profile");
    throw;
}
