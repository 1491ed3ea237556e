#pragma once

#include <vector>

#include <gtest/gtest.h>

#include <nd/nd.hpp>

#include "support/heap_probe.hpp"

namespace nd::test {

/// Runs into new arrays of the given shapes. The test fails if the run does, or calls the heap.
inline std::vector<NDArray> runInRealTime(RealtimeGraph& model, const std::vector<NDArray>& inputs,
                                          const std::vector<NDArray>& likeOutputs) {
    std::vector<NDArray> outputs;
    outputs.reserve(likeOutputs.size());
    for (const NDArray& like : likeOutputs) {
        outputs.push_back(zeros(like.shape(), model.outputDType(outputs.size())));
    }
    const std::vector<RealtimeInput> in(inputs.begin(), inputs.end());
    const std::vector<RealtimeOutput> out(outputs.begin(), outputs.end());
    const HeapCounter heap;
    const RunStatus status = model.run(in, out);
    EXPECT_EQ(heap.calls(), 0);
    EXPECT_EQ(status, RunStatus::Ok) << model.message();
    for (std::size_t i = 0; i < outputs.size(); ++i) {
        EXPECT_EQ(model.outputShape(i), outputs[i].shape());
    }
    return outputs;
}

}  // namespace nd::test
