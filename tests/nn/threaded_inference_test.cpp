// Threads share the programs of a graph's inference. All numbers are whole, so results are exact.

#include <barrier>
#include <thread>
#include <vector>

#include <gtest/gtest.h>

#include <nd/nd.hpp>

namespace nd {
namespace {

TEST(ThreadedInference, SharesProgramsAcrossBranchesAndChangedWeights) {
    constexpr int width = 512;  // large enough for packing to pay
    constexpr int threadCount = 3;
    for (const bool hasOwnLayer : {false, true}) {
        Graph graph;
        graph.addInput("x").addLayer("dense", Dense{width, width, Bias::No});
        if (hasOwnLayer) {
            graph.addLayer("mine", [](const LayerCall& call) {
                return call.input().shape()[0] == 2 ? -call.input() : call.input();
            });
        }
        const NDArray weight = stopGradient(graph.parameters().at("dense.weight"));
        int round = 0;
        std::barrier start{threadCount, [&]() noexcept { weight.assign(++round); }};
        std::vector<std::jthread> threads;
        threads.reserve(threadCount);
        for (int number = 0; number < threadCount; ++number) {
            threads.emplace_back([&, number] {
                for (int call = 0; call < 6; ++call) {
                    if (call % 3 == 0) {
                        start.arrive_and_wait();
                    }
                    const int batch = 1 + (number + call) % 3;
                    const NDArray y = graph.feedForward(ones({batch, width}));
                    const int sign = hasOwnLayer && batch == 2 ? -1 : 1;
                    EXPECT_TRUE(all(y == sign * round * width).item<bool>());
                }
            });
        }
    }
}

}  // namespace
}  // namespace nd
