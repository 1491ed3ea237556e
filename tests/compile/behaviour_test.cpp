// A compiled function never goes stale.

#include <array>

#include <nd/train.hpp>

#include "compile/compile_test.hpp"
#include "support/heap_probe.hpp"

namespace nd::test {
namespace {

using ::testing::ElementsAre;
using ::testing::Pair;

TEST(Compile, ANumberThatChangesCountsAndCompilesNothingAnew) {
    double factor = 0;
    const Replay scaled = compile([&](ArrayList given) { return Results{given[0] * factor + 1}; });
    const NDArray x = array({1.0F, 2.0F}, device());
    for (const double next : {2, 2, 2, 2, 10, 1, 0}) {
        factor = next;
        EXPECT_VALUES(scaled({x})[0], factor + 1, 2 * factor + 1);
    }
    EXPECT_EQ(scaled.stats().programs, 1U);
    EXPECT_EQ(scaled.stats().hits, 6U);
    EXPECT_EQ(scaled.stats().replays, isOnHost() ? 0U : 5U);
}

TEST(Compile, FollowsBranchesLoopCountsReboundHandlesAndShapes) {
    NDArray shift = full({}, 0.0F, device());
    const NDArray firstShift = shift;
    int rounds = 0;
    const Replay function = compile([&](ArrayList given) {
        NDArray y = given[0];
        for (int i = 0; i < rounds; ++i) {
            y = rounds == 2 ? y * 3 : y * 2;
        }
        return Results{sum(y + shift)};
    });
    for (int call = 0; call < 24; ++call) {
        rounds = call % 3;
        const int length = 1 + call % 2;
        shift = full({}, static_cast<float>(call), device());
        EXPECT_VALUES(function({ones({length}, device())})[0],
                      1.0 * length * (std::array{1, 2, 9}[rounds] + call));
    }
    EXPECT_EQ(function.stats().programs, 6U);
}

// On the host, the recurrence's own kernel reads so few inputs.
TEST(Compile, ARecurrentLayerSeesEachCallsInputs) {
    Generator random{1};
    const auto layer = std::make_shared<LSTM>(1, 8, RecurrentOptions{}, random);
    Graph graph;
    graph.addInput("x").addLayer("y", layer).moveTo(device());
    const NoGrad noGrad;
    const auto function = [&](ArrayList given) { return Results{layer->forward(given[0] * 2)}; };
    const Replay compiled = compile(function);
    for (std::uint64_t call = 0; call < 4; ++call) {
        const Results x{normals({1, 5, 1}, call)};
        EXPECT_TRUE(isNear(compiled(x)[0], function(x)[0])) << "in call " << call;
    }
}

TEST(Compile, AHandleThatItRebindsKeepsItsArrayAfterTheCall) {
    NDArray state = ones({2}, device());
    const Replay step = compile([&](ArrayList given) {
        state = state * 2 + given[0];
        return Results{};
    });
    for (int call = 0; call < 5; ++call) {
        step({ones({2}, device())});
    }
    EXPECT_VALUES(state, 63, 63);
}

TEST(Compile, SlicesOfOneArrayShareAProgram) {
    const NDArray data = astype(arange(40, device()), DType::Float32);
    const Replay total = compile([](ArrayList given) { return Results{sum(given[0] * 2)}; });
    for (int i = 0; i < 20; ++i) {
        EXPECT_VALUES(total({data[Slice{2 * i, 2 * i + 2}]})[0], 8.0 * i + 2);
    }
    EXPECT_EQ(total.stats().programs, 1U);
}

TEST(Compile, WritesToAnArgumentReachTheCallerUnlessItWasCopied) {
    const auto increment = [](ArrayList given) {
        given[0] += 1;
        return Results{given[0]};
    };
    const NDArray x = zeros({2}, device());
    EXPECT_VALUES(compile(increment)({x})[0], 1, 1);
    EXPECT_VALUES(Replay(device(), increment)({x})[0], 2, 2);
    EXPECT_VALUES(x, 1, 1);
}

TEST(Compile, AReadOnTheHostFlushesAndGoesOn) {
    const Replay function = compile([](ArrayList given) {
        const NDArray twice = given[0] * 2;
        return Results{sum(twice).item<float>() > 0 ? twice + 1 : -twice};
    });
    EXPECT_VALUES(function({array({1.0F, 2.0F}, device())})[0], 3, 5);
    EXPECT_VALUES(function({array({1.0F, -2.0F}, device())})[0], -2, 4);
    const ReplayStats stats = function.stats();
    EXPECT_EQ(stats.flushes, 2U);
    EXPECT_THAT(stats.flushCauses, ElementsAre(Pair("the host reads an array", 2U)));
    EXPECT_EQ(stats.obstacle, "the host reads an array");
}

TEST(Compile, ArraysFromTheHostAndIndicesThatAreThereNeedNoFlush) {
    const NDArray table = normals({5, 4});
    kernelsOf(
        [&](ArrayList given) {
            const NDArray rows = take(exp(table), array({4, 0}), 0) +
                                 arange(4, device()) * array({{1}, {2}}, device());
            return Results{crossEntropy(rows, given[0])};
        },
        {array({1, 3}, device())});
}

TEST(Compile, AnErrorComesAtItsOwnLineAndLeavesWhatEagerCodeWould) {
    const NDArray count = zeros({}, device());
    Generator generator{1};
    int line = 0;
    const Replay faulty = compile([&](ArrayList given) {
        count += 1;
        generator.uniform({3}, 0, 1, DType::Float32, device());
        line = 1;
        const NDArray picked = take(ones({5}, device()) + given[0], given[1] + 1, 0);
        line = 2;
        count += 100;
        generator.uniform({7}, 0, 1, DType::Float32, device());
        return Results{picked};
    });
    for (int i = 0; i < 4; ++i) {
        faulty({ones({5}, device()), i});
    }
    EXPECT_ERROR(faulty({ones({4}, device()), 0}), Error, "do not broadcast");
    EXPECT_EQ(line, 1);
    EXPECT_ERROR(faulty({ones({5}, device()), 4}), Error, "take: index 5 is out of range");
    EXPECT_EQ(line, 1);
    EXPECT_VALUES(count, 406);
    EXPECT_EQ(generator.position(), 46U);
}

TEST(Compile, PointersIntoArraysSeeAndMakeEachChangeInTime) {
    for (const int length : {2, 50'000}) {
        const NDArray kept = zeros({length});
        auto* const pointer = kept.data<float>();
        const NDArray watched = zeros({length});
        const auto* const window = watched.data<const float>();
        std::vector<float> outside(length);
        const NDArray wrapped = wrap(outside.data(), {length});
        const Replay function = compile([&](ArrayList) {
            *pointer = outside[0] = 1;
            const NDArray before = kept * 2 + wrapped;
            *pointer = outside[0] = 5;
            watched.assign(before + kept);
            wrapped += 1;
            return Results{before[0], full({}, *window), full({}, outside[0])};
        });
        for (int call = 0; call < 3; ++call) {
            EXPECT_VALUES(stack(function()), 3, 8, 6);
        }
    }
}

TEST(Compile, ScopesWithinItKeepTheirRules) {
    NDArray escaped;
    NDArray detached;
    NDArray survivor;
    WorkspaceConfiguration detaching;
    detaching.policyEscape = EscapePolicy::Detach;
    const Replay function = compile([&](ArrayList given) {
        {
            const WorkspaceScope inner{"inner"};
            escaped = given[0] + 1;
            detached = (escaped * 2).detach();
        }
        EXPECT_THROW(escaped + 1, StaleArrayError);
        {
            const WorkspaceScope inner =
                getWorkspaceManager().getAndActivateWorkspace(detaching, "detaching");
            survivor = detached + 1;
        }
        return Results{survivor * 10};
    });
    for (int i = 0; i < 4; ++i) {
        EXPECT_VALUES(function({full({1}, 1.0F * static_cast<float>(i), device())})[0],
                      20 * i + 30.0);
        EXPECT_VALUES(detached, 2 * i + 2.0);
        EXPECT_VALUES(survivor, 2 * i + 3.0);
    }
}

TEST(Compile, ATrainingStepIsOneProgramWithTheBitsOfEagerSteps) {
    std::array<Results, 2> weights;
    for (const bool isCompiled : {false, true}) {
        Generator random{3};
        Graph graph;
        graph.addInput("x")
            .addLayer("wide", Dense{6, 32, random})
            .addLayer("norm", BatchNorm{32})
            .addLayer("drop", Dropout{0.2, random})
            .addLayer("y", Dense{32, 3, random});
        graph.moveTo(device());
        train::Optimizer adam{graph.parameters()};
        double rate = 1;
        const Replay::Function learn = [&](ArrayList given) {
            NDArray loss = crossEntropy(graph.feedForward(given[0], true), given[1]);
            loss.backward();
            adam.step(rate *= 0.9);
            return Results{loss};
        };
        const Replay step = compile(learn);
        for (std::uint64_t i = 0; i < 8; ++i) {
            const WorkspaceScope scope{"batch"};
            const Results batch{normals({8, 6}, i), Generator{i}.integers({8}, 0, 3).to(device())};
            isCompiled ? step(batch) : learn(batch);
        }
        for (const auto& [name, parameter] : graph.parameters()) {
            weights[isCompiled ? 1 : 0].push_back(parameter);
        }
        EXPECT_EQ(step.stats().programs, isCompiled ? 1U : 0U);
        EXPECT_EQ(step.stats().replays > 4, isCompiled && !isOnHost());
    }
    EXPECT_TRUE(areIdentical(weights[1], weights[0]));
}

TEST(Compile, AnArgumentCanCollectAGradient) {
    const NDArray x = array({1.0F, 3.0F}, device()).setRequiresGrad();
    compile([](ArrayList given) {
        sum(square(given[0])).backward();
        return Results{};
    })({x});
    EXPECT_VALUES(x.grad(), 2, 6);
}

TEST(Compile, FindsTheGpuOfArraysThatItOnlyRefersTo) {
    const NDArray x = normals({8});
    const Replay function = compile([&](ArrayList) { return Results{x * 0 + 1}; });
    for (int call = 0; call < 6; ++call) {
        EXPECT_VALUES(sum(function()[0]), 8);
    }
    EXPECT_GE(function.stats().hits, 4U);
}

TEST(Compile, RunsGraphsAndRealTimeModelsWithinIt) {
    Generator random{1};
    Graph graph;
    graph.addInput("x").addLayer("y", Dense{4, 4, random});
    const NoGrad noGrad;
    const Replay::Function function = [&](ArrayList given) {
        RealtimeGraph realtime{graph, {given[0] * 2}};
        const NDArray y = empty({2, 4});
        const NDArray x =
            graph.feedForward(given[0] + 1, true) * graph.clone().feedForward(given[0]);
        EXPECT_EQ(realtime.run(std::array{RealtimeInput{x}}, std::array{RealtimeOutput{y}}),
                  RunStatus::Ok);
        return Results{y + 1};
    };
    const NDArray x = random.normal({2, 4});
    EXPECT_TRUE(isNear(compile(function)({x})[0], function({x})[0]));
}

TEST(Compile, AFunctionThatNeverRepeatsSoonRunsEagerlyAndRecoversIfItDoes) {
    const Replay function = compile([](ArrayList given) { return Results{sum(given[0] + 1)}; });
    for (int length = 1; length <= 300; ++length) {
        EXPECT_VALUES(function({zeros({length}, device())})[0], 1.0 * length);
    }
    EXPECT_LT(function.stats().programs, 20U);
    EXPECT_EQ(function.stats().programs + function.stats().eagerCalls, 300U);
    const NDArray x = zeros({1000}, device());
    for (int call = 0; call < 1200 && function.stats().hits < 10; ++call) {
        function({x});
    }
    EXPECT_EQ(function.stats().hits, 10U);
}

TEST(Compile, KeepsABoundedNumberOfPrograms) {
    const Replay function = compile([](ArrayList given) { return Results{given[0] + 1}; });
    for (int length = 1; length <= 300; ++length) {
        function({zeros({length})});
        function({zeros({length})});
    }
    function({zeros({300})});
    EXPECT_EQ(function.stats().programs, 300U);
    function({zeros({1})});
    EXPECT_EQ(function.stats().programs, 301U);
}

TEST(Compile, AVeryLongFunctionIsFlushedOnItsWay) {
    const Replay function = compile([](ArrayList given) {
        NDArray x = given[0];
        for (int i = 0; i < 20'000; ++i) {
            x = x + 1;
        }
        return Results{x};
    });
    EXPECT_VALUES(function({zeros({1})})[0], 20'000);
    EXPECT_EQ(function.stats().obstacle, "it is very long");
}

TEST(Compile, ASteadyCallWithoutResultsMakesNoHeapCall) {
    Generator generator{1};
    const NDArray total = zeros({64, 64});
    const NDArray x = generator.normal({64, 64});
    const Replay function = compile([&](ArrayList given) {
        total += softmax(matmul(given[0], generator.normal({64, 64})) * 2, -1);
        return Results{};
    });
    for (int call = 0; call < 3; ++call) {
        function({x});
    }
    const HeapCounter heap;
    function({x});
    EXPECT_EQ(heap.calls(), 0U);
}

TEST(Compile, RunsABlockOfCodeInAGivenWorkspace) {
    Workspace& workspace = getWorkspaceManager().getWorkspaceForCurrentThread("block");
    const NDArray total = zeros({1000}, device());
    for (int i = 1; i < 4; ++i) {
        runCompiled(workspace, device(), [&] { total += exp(total * 0) * i; });
    }
    EXPECT_VALUES(total[999], 6);
    EXPECT_EQ(workspace.stats().peakLiveBytes, 0U);  // no temporary has reached memory
}

TEST(Compile, RefusesAnEmptyFunctionAndAnUndefinedResult) {
    EXPECT_ERROR(compile({}), Error, "compile: the function is empty");
    EXPECT_ERROR(compile([](ArrayList) { return Results{NDArray{}}; })(), Error, "no array");
}

}  // namespace
}  // namespace nd::test
