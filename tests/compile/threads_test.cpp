// Other threads cannot tell that a compiled function's kernels run late.

#include <mutex>
#include <thread>

#include <nd/train.hpp>

#include "compile/compile_test.hpp"

namespace nd::test {
namespace {

TEST(CompileAndThreads, AnotherThreadReadsAndWritesItsArraysInOrder) {
    const NDArray shared = zeros({2}, device());
    const Replay function = compile([&](ArrayList given) {
        shared.assign(given[0]);
        const NDArray twice = shared * 2;
        NDArray seen;
        std::jthread{[&] { seen = twice + shared; }}.join();
        const NDArray early = shared + 0.5;
        std::jthread{[&] { shared.assign(100); }}.join();
        return Results{seen, early, shared + twice};
    });
    for (int i = 0; i < 5; ++i) {
        const Results results = function({full({2}, static_cast<float>(i), device())});
        EXPECT_VALUES(transpose(stack(results))[0], 3.0 * i, i + 0.5, 100.0 + 2 * i);
    }
    EXPECT_EQ(function.stats().flushCauses.at("another thread uses one of its arrays"), 10U);
}

TEST(CompileAndThreads, ThreadsShareOneFunctionAGradientAndALockedTotal) {
    constexpr int calls = 100;
    const NDArray weight = ones({4}, device()).setRequiresGrad();
    const NDArray total = zeros({}, device());
    std::mutex mutex;
    const Replay function = compile([&](ArrayList given) {
        const NDArray loss = sum(weight * given[0]);
        loss.backward();
        const std::scoped_lock lock{mutex};
        total += stopGradient(loss);
        return Results{};
    });
    {
        std::vector<std::jthread> threads;
        for (const float value : {1.0F, 2.0F, 3.0F}) {
            threads.emplace_back([&, value] {
                for (int call = 0; call < calls; ++call) {
                    function({full({4}, value, device())});
                }
            });
        }
    }
    EXPECT_VALUES(total, 24 * calls);
    EXPECT_VALUES(weight.grad(), 6 * calls, 6 * calls, 6 * calls, 6 * calls);
}

TEST(CompileAndThreads, TakesBatchesFromAPrefetcherThatEndsWithinIt) {
    const Replay function = compile([](ArrayList) {
        train::Prefetcher batches{[](std::int64_t number, Device to, train::Batch& made) {
                                      made.push_back(full({64}, static_cast<float>(number), to));
                                  },
                                  {.workers = 1, .devices = {device()}}};
        NDArray total = zeros({64}, device());
        for (int i = 0; i < 8; ++i) {
            train::Batch batch;
            batches.next(batch);
            total = total + batch[0];
        }
        return Results{total[0]};
    });
    for (int call = 0; call < 4; ++call) {
        EXPECT_VALUES(function()[0], 28);
    }
}

}  // namespace
}  // namespace nd::test
