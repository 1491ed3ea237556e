// `Replay`. The expected values are those of the same code without it.

#include <optional>

#include <nd/train.hpp>

#include "device/device_test.hpp"

namespace nd::test {
namespace {

using Results = std::vector<NDArray>;

TEST(Replay, TakesNewArraysAndNumbers) {
    int calls = 0;
    const Replay scaled{gpu, [&](ArrayList given) {
                            ++calls;
                            return Results{sum(given[0] * given[1]), given[0][1]};
                        }};
    std::vector<Results> all;
    all.reserve(10);
    for (int i = 0; i < 10; ++i) {
        all.push_back(scaled({array({1, i}, i % 2 == 0 ? gpu : Device::cpu()), i}));
    }
    for (int i = 0; i < 10; ++i) {
        EXPECT_EQ(all[i][0].item<int>(), (1 + i) * i);
        EXPECT_EQ(all[i][1].item<int>(), i);
    }
    EXPECT_EQ(calls, 10);
    EXPECT_EQ(scaled.stats().replays, 8U);
}

TEST(Replay, CapturesEachShapeAndAgainAfterATrim) {
    const Replay total{gpu, [](ArrayList given) { return Results{sum(given[0] + 1)}; }};
    for (int round = 0; round < 2; ++round) {
        for (int i = 0; i < 40; ++i) {
            const int length = std::array{8, 640, 3, 64}[i % 4];
            EXPECT_EQ(total({full({length}, i)})[0].item<int>(), length * (i + 1));
        }
        EXPECT_GE(total.stats().replays, 24U);
        total.workspace().trim();
        EXPECT_EQ(total.stats().captures, 0U);
    }
    for (int length = 1; length < 40; ++length) {  // more than it keeps
        for (int call = 0; call < 4; ++call) {
            EXPECT_EQ(total({full({length}, call)})[0].item<int>(), length * (call + 1));
        }
    }
}

TEST(Replay, SeesWhatHappensToOutsideArraysBetweenCalls) {
    NDArray weight = full({2}, 1.0F, gpu);
    NDArray total = zeros({2}, gpu);
    const Replay accumulate{gpu, [&](ArrayList) {
                                total += weight;
                                return Results{};
                            }};
    float expected = 0;
    for (int i = 0; i < 30; ++i) {
        const auto value = static_cast<float>(i);
        if (i % 10 == 9) {
            weight = full({2}, value, gpu);
        } else if (i % 2 == 0) {
            std::fill_n(weight.data<float>(), 2, value);
        } else {
            onAnotherThread([&] { weight.assign(value); });
        }
        accumulate();
        expected += value;
        if (i % 3 == 0) {
            EXPECT_VALUES(total, expected, expected);
        }
    }
    EXPECT_GT(accumulate.stats().replays, 20U);
}

TEST(Replay, AnOutsideArrayThatWentStaleIsAnError) {
    NDArray outside;
    const Replay read{gpu, [&](ArrayList) { return Results{outside * 2}; }};
    {
        const WorkspaceScope scope{"ws"};
        outside = ones({1}, gpu);
        for (int i = 0; i < 4; ++i) {
            EXPECT_VALUES(read()[0], 2);
        }
    }
    EXPECT_EQ(read.stats().replays, 2U);
    EXPECT_THROW(read(), StaleArrayError);
}

TEST(Replay, UsesTheHostAndKeepsArraysAsEagerCodeDoes) {
    NDArray state = zeros({}, gpu);
    std::vector<NDArray> kept;
    const NDArray onHost = full({}, 2.0F);
    const std::vector<std::function<NDArray(const NDArray&)>> bodies{
        [](const NDArray& x) { return x * 0 + (x * 2).item<float>(); },
        [](const NDArray& x) { return extract(reshape(x, {1}) >= 0, reshape(x, {1})) * 2; },
        [](const NDArray& x) { return (x.to(Device::cpu()) * 2).to(gpu); },
        [&](const NDArray& x) { return x * onHost.item<float>(); },
        [&](const NDArray& x) { return x * onHost.to(gpu); },
        [&](const NDArray& x) { return kept.emplace_back((x * 2).detach()); },
        [&](const NDArray& x) { return state = (state * 0 + x * 2).detach(); }};
    for (const auto& body : bodies) {
        const Replay twice{gpu, [&](ArrayList given) { return Results{body(given[0])}; }};
        for (int i = 0; i < 8; ++i) {
            EXPECT_EQ(twice({1.0F * static_cast<float>(i)})[0].item<int>(), 2 * i);
        }
    }
    EXPECT_TRUE(isNear(stack(kept), arange(8) * 2, 0));
}

TEST(Replay, AFunctionThatThrowsDoesWhatItDidUpToThenOnce) {
    NDArray count = zeros({}, gpu);
    int calls = 0;
    const Replay faulty{gpu, [&](ArrayList) {
                            count += 1;
                            return Results{++calls == 2 ? count + ones({2}) : count * 1};
                        }};
    faulty();
    EXPECT_THROW(faulty(), Error);
    for (int i = 3; i < 10; ++i) {
        EXPECT_EQ(faulty()[0].item<int>(), i);
    }
    EXPECT_GT(faulty.stats().replays, 0U);
}

TEST(Replay, ChecksIndicesInEachReplay) {
    const NDArray table = arange(5, gpu) * 10;
    const Replay lookUp{gpu, [&](ArrayList given) { return Results{take(table, given[0], 0)}; }};
    for (int i = 0; i < 4; ++i) {
        EXPECT_EQ(lookUp({i})[0].item<int>(), 10 * i);
    }
    EXPECT_ERROR(lookUp({1'000'000}), Error, "take: index 1000000 is out of range");
    EXPECT_VALUES(lookUp({-1})[0], 40);
    EXPECT_EQ(lookUp.stats().replays, 3U);
}

TEST(Replay, DropoutHasTheMasksOfEagerCalls) {
    Generator seed{5};
    Generator sameSeed = seed;
    Dropout replayed{0.5, seed};
    Dropout eager{0.5, sameSeed};
    const Replay drop{gpu,
                      [&](ArrayList given) { return Results{replayed.forward(given[0], true)}; }};
    NDArray last = ones({200});
    for (int call = 0; call < 5; ++call) {
        const NDArray mask = drop({ones({200})})[0].to(Device::cpu());
        EXPECT_TRUE(arrayEqual(mask, eager.forward(ones({200}), true)));
        EXPECT_FALSE(arrayEqual(mask, last));
        last = mask;
    }
    EXPECT_EQ(drop.stats().replays, 3U);
}

TEST(Replay, FollowsAGeneratorThatIsUsedOrSeededBetweenCalls) {
    Generator replayed{1};
    Generator eager{1};
    const auto draw = [](Generator& random, Device device) {
        const NDArray first = random.uniform({9}, 0, 1, DType::Float32, device);
        return first + random.uniform({9}, 0, 1, DType::Float32, device);
    };
    const Replay drawn{gpu, [&](ArrayList) { return Results{draw(replayed, gpu)}; }};
    for (std::uint64_t call = 0; call < 12; ++call) {
        EXPECT_TRUE(isNear(drawn()[0], draw(eager, Device::cpu()), 0)) << call;
        if (call % 4 == 2) {
            EXPECT_TRUE(arrayEqual(replayed.normal({3}), eager.normal({3})));
        } else if (call % 4 == 3) {
            replayed = eager = Generator{call};
        }
    }
    EXPECT_EQ(drawn.stats().replays, 10U);
}

TEST(Replay, OneGraphOutlivesAnotherAndLeavesANewArrayAlone) {
    const auto body = [](ArrayList given) { return Results{sum(exp(given[0] * 0) + given[0])}; };
    std::optional<Replay> first{std::in_place, gpu, body};
    const Replay second{gpu, body};
    const NDArray x = ones({1000}, gpu);
    for (int i = 0; i < 3; ++i) {
        (*first)({x});
        second({x});
    }
    first->workspace().trim();
    first.reset();
    const NDArray fresh = full({4000}, 7.0F, gpu);
    EXPECT_VALUES(second({x * 2})[0], 3000);
    EXPECT_EQ(second.stats().replays, 2U);
    EXPECT_TRUE(all(fresh == 7).item<bool>());
}

TEST(Replay, FollowsOtherThreadsWorkOnItsBlock) {
    NDArray seen;
    const Replay shared{gpu, [&](ArrayList given) {
                            const NDArray twice = given[0] * 2;
                            if (twice.size() == 2) {
                                onAnotherThread([&] { seen = twice + 0; });
                            }
                            return Results{twice};
                        }};
    for (int i = 0; i < 3; ++i) {
        shared({ones({3})});
    }
    shared({full({2}, 5.0F)});
    EXPECT_VALUES(shared({ones({3})})[0], 2, 2, 2);
    EXPECT_EQ(shared.stats().replays, 2U);
    EXPECT_VALUES(seen, 10, 10);
}

TEST(Replay, OneWithinAnotherBecomesPartOfIt) {
    const Replay inner{gpu, [](ArrayList given) { return Results{given[0] * given[1]}; }};
    const Replay outer{gpu, [&](ArrayList given) { return inner({inner({given[0], 2})[0], 3}); }};
    for (int i = 0; i < 12; ++i) {
        EXPECT_EQ(outer({i})[0].item<int>(), 6 * i);
        EXPECT_EQ(inner({i, 5})[0].item<int>(), 5 * i);
    }
    EXPECT_GT(outer.stats().replays, 5U);
}

TEST(Replay, ATrainingStepFollowsTheRateTheStepCountAndTheBatch) {
    for (const train::Method method :
         {train::Method::Adam, train::Method::AdamW, train::Method::Sgd}) {
        std::array<NDArray, 2> weights;
        for (const Device device : {Device::cpu(), gpu}) {
            NDArray& weight = weights[device == gpu ? 1 : 0] = noise({6, 3}).to(device);
            weight.setRequiresGrad(true);
            train::Optimizer optimizer{
                {{"w", weight}}, {.method = method, .learningRate = 0.05, .weightDecay = 0.1}};
            const Replay step{device, [&](ArrayList given) {
                                  crossEntropy(matmul(given[0], weight), given[1]).backward();
                                  optimizer.step(given[2]);
                                  return Results{};
                              }};
            for (std::uint64_t i = 0; i < 10; ++i) {
                step({noise({4, 6}, i), Generator{i}.integers({4}, 0, 3),
                      1.0 / static_cast<double>(1 + i)});
            }
            EXPECT_EQ(step.stats().replays, device == gpu ? 8U : 0U) << step.stats().obstacle;
        }
        EXPECT_TRUE(isNear(weights[1], weights[0]));
    }
}

TEST(Replay, GradientsAddUpOverCallsUntilTheyAreZeroed) {
    NDArray weight = ones({2}, gpu);
    weight.setRequiresGrad(true);
    const Replay collect{gpu, [&](ArrayList given) {
                             sum(weight * given[0]).backward();
                             return Results{};
                         }};
    double expected = 0;
    for (int i = 0; i < 40; ++i) {
        collect({static_cast<float>(i)});
        expected += i;
        EXPECT_VALUES(weight.grad(), expected, expected);
        if (i % 13 == 12 || (i > 26 && i < 33)) {
            weight.zeroGrad();
            expected = 0;
        }
    }
    EXPECT_GT(collect.stats().replays, 10U);
}

TEST(Replay, RefusesAnArgumentThatNeedsAGradient) {
    NDArray x = ones({1}, gpu);
    x.setRequiresGrad(true);
    const Replay copy{gpu, [](ArrayList given) { return Results{given[0]}; }};
    EXPECT_ERROR(copy({x}), Error, "argument 0 requires a gradient");
    EXPECT_ERROR((Replay{gpu, {}}), Error, "the function is empty");
}

}  // namespace
}  // namespace nd::test
