// Compiled functions under a `memoryLimit`.

#include <array>
#include <string>

#include <nd/train.hpp>

#include "compile/compile_test.hpp"

namespace nd::test {
namespace {

WorkspaceConfiguration limitedTo(std::size_t bytes) {
    WorkspaceConfiguration configuration = WorkspaceConfiguration::planned();
    configuration.memoryLimit = bytes;
    return configuration;
}

/// Twelve residual blocks with dropout, whose gradients are its results.
class DeepStep {
public:
    Results operator()(ArrayList given) {
        Generator generator{5};
        NDArray h = given[0];
        for (const NDArray& weight : weights_) {
            const NDArray mask = generator.uniform(h.shape(), 0, 1, DType::Float32, device()) > 0.1;
            h = h + tanh(gelu(matmul(h, weight))) * mask;
        }
        mean(square(h)).backward();
        Results gradients;
        for (const NDArray& weight : weights_) {
            gradients.push_back(weight.grad().dup());
            weight.zeroGrad();
        }
        return gradients;
    }

private:
    static Results newWeights() {
        Results weights;
        for (std::uint64_t seed = 0; seed < 12; ++seed) {
            weights.push_back((normals({8, 8}, seed) / 4).setRequiresGrad());
        }
        return weights;
    }

    Results weights_ = newWeights();
};

TEST(CompileUnderALimit, RecomputesToFitAndGivesTheSameGradients) {
    DeepStep step;
    const NDArray x = normals({512, 8});
    const Results expected = step({x});
    const Replay free = compile(std::ref(step));
    free({x});
    const std::size_t natural = free.workspace().stats().peakLiveBytes;
    EXPECT_EQ(free.stats().kernelsRepeated, 0U);
    for (const std::size_t limit : {natural * 3 / 4, natural / 2}) {
        const Replay frugal = compile(std::ref(step), limitedTo(limit));
        for (int call = 0; call < 4; ++call) {
            EXPECT_TRUE(areIdentical(frugal({x}), expected));
        }
        EXPECT_LE(frugal.workspace().stats().peakLiveBytes, limit);
        EXPECT_GT(frugal.stats().kernelsRepeated, 0U);
        EXPECT_LT(frugal.stats().kernelsRun, free.stats().kernelsRun * 2 * 4);
    }
}

TEST(CompileUnderALimit, GoesByThatOfTheCallerToo) {
    DeepStep step;
    const NDArray x = normals({512, 8});
    const Results expected = step({x});
    const Replay compiled = compile(std::ref(step));
    {
        const WorkspaceScope scope = getWorkspaceManager().getAndActivateWorkspace(
            limitedTo(sizeof(float) * 20 * 512 * 8), "tight");
        EXPECT_THROW(step({x}), WorkspaceFullError);
        EXPECT_TRUE(areIdentical(compiled({x}), expected));
    }
    const std::uint64_t repeated = compiled.stats().kernelsRepeated;
    EXPECT_GT(repeated, 0U);
    compiled({x});
    EXPECT_EQ(compiled.stats().kernelsRepeated, repeated);
}

TEST(CompileUnderALimit, ATrainerKeepsToThatOfItsWorkspaceAndLearnsTheSame) {
    const train::Dataset data{normals({512, 16}), Generator{1}.integers({512}, 0, 16).to(device())};
    std::size_t limit = 0;
    std::array<Results, 2> weights;
    for (Results& learned : weights) {
        getWorkspaceManager().destroyAllWorkspacesForCurrentThread();
        getWorkspaceManager().getWorkspaceForCurrentThread(limitedTo(limit), "nd.train");
        Generator random{1};
        Graph graph;
        graph.addInput("x");
        for (int i = 0; i < 12; ++i) {
            graph.addLayer("dense " + std::to_string(i), Dense{16, 16, random})
                .addLayer("bend " + std::to_string(i),
                          [](const LayerCall& call) { return gelu(call.input()); });
        }
        train::Trainer{graph.moveTo(device()), data, {.batchSize = 256}}.run(3);
        for (const auto& [name, parameter] : graph.parameters()) {
            learned.push_back(parameter);
        }
        limit = train::Trainer::workspace().stats().peakLiveBytes * 3 / 5;
    }
    EXPECT_TRUE(areIdentical(weights[1], weights[0]));
}

TEST(CompileUnderALimit, AResultWithManyPathsBehindItIsPlannedQuickly) {
    const NDArray w = normals({8, 8}) / 4;
    const Replay::Function function = [&](ArrayList given) {
        NDArray h = given[0];
        for (int layer = 0; layer < 22; ++layer) {
            h = tanh(matmul(h, w)) * sin(matmul(h, transpose(w))) + matmul(h, flip(w));
        }
        return Results{sum(cumsum(concatenate({given[0], given[0], given[0]}, 0), 0)) + sum(h)};
    };
    const NDArray x = normals({512, 8});
    const Results expected = function({x});
    const Replay compiled = compile(function, limitedTo(x.size() * sizeof(float) * 29 / 4));
    EXPECT_TRUE(areIdentical(compiled({x}), expected));
}

TEST(CompileUnderALimit, IsNotFusedWhereAChainWouldNeedMoreRoom) {
    const auto normalize = [](ArrayList in) {
        const NDArray centred = in[0] - mean(in[0], -1, KeepDims::Yes);
        return Results{sum(centred / sqrt(mean(centred * centred, -1, KeepDims::Yes)) * in[0])};
    };
    const NDArray x = normals({8192});
    EXPECT_TRUE(areIdentical(compile(normalize, limitedTo(70'000))({x}), normalize({x})));
}

TEST(CompileUnderALimit, ArraysFromTheHostDoNotPileUp) {
    const std::vector<float> values(4096, 1);
    const NDArray total = zeros({4096}, device());
    compile(
        [&](ArrayList) {
            for (int i = 0; i < 100; ++i) {
                total += array(values, device());
            }
            return Results{};
        },
        limitedTo(256 << 10))();
    EXPECT_VALUES(total[0], 100);
}

TEST(CompileUnderALimit, InnerScopesBoundTheMemoryOfAWorkspaceWithoutAPlan) {
    const NDArray total = zeros({64, 64}, device());
    const Replay function = compile(
        [&](ArrayList given) {
            for (int i = 0; i < 50; ++i) {
                const WorkspaceScope inner{"inner"};
                total += matmul(given[0] + i, given[0]);
            }
            return Results{};
        },
        WorkspaceConfiguration{});
    function({ones({64, 64}, device())});
    EXPECT_VALUES(total(0, 0), 64 * 50 * 51 / 2.0);
    EXPECT_LT(function.workspace().stats().capacity, 100'000U);
}

TEST(CompileUnderALimit, NoLaterWriteGetsAheadOfAnOpThatFails) {
    const NDArray count = zeros({}, device());
    const NDArray state = zeros({16, 16}, device());
    Generator generator{1};
    const auto failingAt = [&](const std::function<void(const NDArray&)>& work) {
        const Replay function = compile(
            [&](ArrayList given) {
                work(given[0]);
                return Results{};
            },
            limitedTo(16 << 10));
        EXPECT_THROW(function({ones({8192}, device())}), WorkspaceFullError);
    };
    NDArray kept;
    failingAt([&](const NDArray& large) {
        kept = large * 2;
        count += 1;
        generator.split();
    });
    failingAt([&](const NDArray& large) {
        const NDArray product = matmul(state + 1, state + 2);
        kept = cumsum(large, 0);
        state.assign(product);
    });
    EXPECT_VALUES(count + sum(state), 0);
    EXPECT_EQ(generator.position(), 0U);
}

TEST(CompileUnderALimit, WhatCannotFitFailsAsFarAsEagerCodeWouldHaveGot) {
    const NDArray before = zeros({}, device());
    const NDArray after = zeros({}, device());
    const NDArray weight = ones({}, device()).setRequiresGrad();
    NDArray lost;
    Generator generator{1};
    const Replay function = compile(
        [&](ArrayList given) {
            before += sum(generator.uniform({3}, 1, 1, DType::Float32, device()));
            const NDArray large = sum(matmul(given[0], transpose(given[0])));
            after += large + sum(generator.uniform({5}, 0, 0, DType::Float32, device()));
            lost = (large * 2).detach();
            (large * weight).backward();
            return Results{};
        },
        limitedTo(16 << 10));
    EXPECT_THROW(function({ones({100, 2}, device())}), WorkspaceFullError);
    EXPECT_VALUES(stack({before, after}), 3, 0);
    EXPECT_EQ(generator.position(), 3U);
    EXPECT_ERROR(lost + 1, StaleArrayError, "the compiled function that made it has failed");
    EXPECT_ERROR(weight.grad(), Error, "Call zeroGrad");
    weight.zeroGrad();
    function({ones({3, 2}, device())});
    EXPECT_VALUES(stack({before, after, lost, weight.grad()}), 6, 18, 36, 18);
}

}  // namespace
}  // namespace nd::test
