// The reference is the same code with a plain call in place of `recompute`.

#include <functional>
#include <thread>

#include <nd/nd.hpp>

#include "support/checks.hpp"
#include "support/gradients.hpp"
#include "support/heap_probe.hpp"
#include "support/nested_layers.hpp"

namespace nd {
namespace {

using test::isNear;

/// Runs one block twice, with running statistics and dropout, recomputed to some depth.
class Twice final : public Layer {
public:
    Twice(int depth, Generator random)
        : depth_(depth), block_(addLayer("a block with a long name", test::Residual{4, random})) {}

private:
    NDArray compute(const LayerCall& call) override {
        const auto once = [block = block_, call](const NDArray& h) { return block(call, h); };
        const auto alone = [block = block_, training = call.training()](const NDArray& h) {
            return block->forward(h, training);
        };
        if (depth_ == 0) {
            return alone(once(call.input()));
        }
        if (depth_ == 1) {
            return recompute(alone, recompute(once, call.input()));
        }
        // The inner functions refer to what the outer one has captured.
        return recompute(
            [once, alone](const NDArray& h) {
                return recompute(std::cref(alone), recompute(std::cref(once), h));
            },
            call.input());
    }

    int depth_;
    Sublayer<test::Residual> block_;
};

TEST(Recompute, GivesTheSameGradientsDrawsAndStatisticsAlsoWhenNested) {
    const NDArray x = Generator{2}.normal({6, 4});
    for (const int depth : {1, 2}) {
        Twice plain{0, Generator{1}};
        Twice recomputed{depth, Generator{1}};
        for (int step = 0; step < 3; ++step) {
            const NDArray expected = plain.forward(x, true);
            const NDArray y = recomputed.forward(x, true);
            EXPECT_TRUE(arrayEqual(y, expected));
            sum(square(expected)).backward();
            sum(square(y)).backward();
        }
        for (const auto& [name, wanted] : plain.parameters()) {
            const NDArray& found = recomputed.parameters().at(name);
            EXPECT_TRUE(arrayEqual(found, wanted)) << name;
            EXPECT_TRUE(!wanted.requiresGrad() || isNear(found.grad(), wanted.grad())) << name;
        }
    }
}

TEST(Recompute, ReachesSeveralInputsAndCapturedResults) {
    const NDArray a = array({0.5, -1.0}).setRequiresGrad();
    const NDArray b = array({2.0, 0.25}).setRequiresGrad();
    test::expectRightGradients({a, b}, [&] {
        const NDArray captured = sin(a * b);
        const NDArray y =
            recompute([captured](ArrayList in) { return take(in[0] * in[1] * captured, in[2]); },
                      {captured, exp(b), array({1, 1})});
        return recompute([](const NDArray& h) { return h; }, y * captured) +
               recompute([](const NDArray& h) { return flip(h); }, a);
    });
}

TEST(Recompute, RepeatsTheDrawsOfAnyGenerator) {
    Generator outside{1};
    std::uint64_t seed = 5;
    const NDArray x = ones({8}).setRequiresGrad();
    const NDArray y = recompute(
        [&, owned = Generator{2}](const NDArray& h) mutable {
            return h * (outside.normal({8}) + owned.normal({8}) + outside.split().normal({8}) +
                        Generator{seed++}.normal({8}));
        },
        x);
    outside.uniform({3});
    const std::uint64_t position = outside.position();
    sum(y).backward();
    EXPECT_TRUE(arrayEqual(x.grad(), y));
    EXPECT_EQ(outside.position(), position);
}

TEST(Recompute, LetsTheSecondRunSeeStateAsTheFirstDidAndThenPutsItBack) {
    const NDArray calls = ones({});
    const auto scaled = [&](const NDArray& h) {
        calls += 1;
        return h * calls.dup();
    };
    const NDArray x = ones({}).setRequiresGrad();
    recompute(scaled, recompute(scaled, x)).backward();
    EXPECT_VALUES(x.grad(), 2 * 3);
    EXPECT_VALUES(calls, 3);
}

TEST(Recompute, RefusesWhatChangedSinceTheFirstRun) {
    const NDArray x = ones({2}).setRequiresGrad();
    const NDArray bias = ones({2}).setRequiresGrad();
    const NDArray frozen = ones({2});
    NDArray other = ones({2});
    Generator random{1};
    int draws = 1;
    const auto loss = [&] {
        return sum(recompute(
            [&](const NDArray& h) {
                return tanh(h + bias + exp(frozen) + other + sum(random.normal({draws})));
            },
            x));
    };
    const auto expectRefused = [&](const std::function<void()>& change, const char* text) {
        const NDArray result = loss();
        change();
        EXPECT_ERROR(result.backward(), Error, text);
        EXPECT_VALUES(x.grad(), 0, 0);
    };
    expectRefused([&] { bias.assign(2); }, "a parameter that a recomputed function read");
    expectRefused([&] { frozen.assign(2); }, "an array that a recomputed function read");
    expectRefused([&] { x.assign(2); }, "that recompute saved has been written to");
    expectRefused([&] { other = zeros({2}); }, "used other arrays");
    expectRefused([&] { draws = 2; }, "drew other random numbers");
}

TEST(Recompute, AFailedSecondRunTakesBackGradientsAndLeavesTheStatistics) {
    BatchNorm norm{1};
    const NDArray outer = ones({}).setRequiresGrad();
    const NDArray inner = ones({}).setRequiresGrad();
    bool fails = false;
    const auto function = [&](const NDArray& h) {
        const NDArray y = norm.forward(h * inner, true);
        return fails ? throw Error{"broken"} : y;
    };
    const NDArray loss = sum(square(recompute(function, array({{1.0f}, {3.0f}}))) * outer);
    norm.parameters().at("mean").assign(7);
    fails = true;
    EXPECT_ERROR(loss.backward(), Error, "broken");
    EXPECT_VALUES(outer.grad(), 0);
    EXPECT_VALUES(norm.parameters().at("mean"), 7);
    EXPECT_ERROR(recompute(function, ones({2, 1})), Error, "broken");
    EXPECT_TRUE((outer * 2).requiresGrad());
}

TEST(Recompute, FollowsAFreezeAtOnceAndAThawOnlyLater) {
    const NDArray early = ones({}).setRequiresGrad();
    const NDArray late = ones({}).setRequiresGrad().setRequiresGrad(false);
    const NDArray x = full({}, 3.0f).setRequiresGrad();
    const NDArray y = recompute([&](const NDArray& h) { return h * early * late; }, x);
    early.setRequiresGrad(false);
    late.setRequiresGrad();
    y.backward();
    EXPECT_VALUES(stack({x.grad(), early.grad(), late.grad()}), 1, 0, 0);
}

TEST(Recompute, RunsOnceWithoutGradientsAndBackwardOnAnyThread) {
    int runs = 0;
    const auto counted = [&](const NDArray& h) {
        ++runs;
        return h * 2;
    };
    const NDArray x = ones({}).setRequiresGrad();
    EXPECT_FALSE(recompute(counted, ones({})).requiresGrad());
    std::thread{[y = recompute(counted, x)] { y.backward(); }}.join();
    const NoGrad noGrad;
    EXPECT_FALSE(recompute(counted, x).requiresGrad());
    EXPECT_EQ(runs, 1 + 2 + 1);
    EXPECT_VALUES(x.grad(), 2);
}

TEST(Recompute, RefusesALayerCallThatWillBeGoneAndAParameterOfNoNetwork) {
    const auto train = [](const auto& function) {
        Graph graph;
        graph.addInput("x").addLayer("y", function);
        sum(graph.feedForward(ones({1, 1}).setRequiresGrad(), true)).backward();
    };
    const auto byReference = [](const LayerCall& call) {
        return recompute([&](const NDArray& h) { return h * call.training(); }, call.input());
    };
    EXPECT_ERROR(train(byReference), Error, "Capture a copy, as in [this, call]");
    const auto readsInput = [](const LayerCall& call) {
        return recompute([call](const NDArray& h) { return h * call.input(); }, call.input());
    };
    EXPECT_ERROR(train(readsInput), Error, "Pass the input to recompute");
    Dense stray{1, 1};
    const auto usesStray = [&](const LayerCall& call) {
        return recompute([&](const NDArray& h) { return stray.forward(h, true); }, call.input());
    };
    EXPECT_ERROR(train(usesStray), Error, "not among the network's parameters");
}

TEST(Recompute, KeepsOnlyItsInputs) {
    const NDArray x = ones({1024}).setRequiresGrad();
    const auto chain = [](NDArray h) {
        for (int i = 0; i < 8; ++i) {
            h = tanh(h);
        }
        return h;
    };
    const auto peakOf = [&](const char* id, const auto& block) {
        const WorkspaceScope scope{id};
        sum(block(block(block(block(x))))).backward();
        return getWorkspaceManager().getWorkspaceForCurrentThread(id).stats().peakLiveBytes;
    };
    const auto plain = peakOf("plain", chain);
    EXPECT_LT(peakOf("recomputed", [&](const NDArray& h) { return recompute(chain, h); }),
              plain / 2);
}

TEST(Recompute, LetsGoOfItsFunctionAtTheEndOfItsCycle) {
    const auto captured = std::make_shared<int>();
    NDArray y;
    {
        const WorkspaceScope scope{"step"};
        y = recompute([captured](const NDArray& h) { return h * 2; }, ones({}).setRequiresGrad())
                .detach();
        EXPECT_EQ(captured.use_count(), 2);
    }
    EXPECT_EQ(captured.use_count(), 1);
    EXPECT_ERROR(y.backward(), StaleArrayError, "passes through recompute");
}

TEST(Recompute, SurvivesAFailureOfTheHeapAtAnyPoint) {
    const NDArray x = Generator{2}.normal({3, 4});
    bool failed = true;
    for (std::uint64_t successes = 0; failed; successes += 7) {
        Twice layer{2, Generator{1}};
        const NDArray loss = sum(square(layer.forward(x, true)));
        const NDArray statistic = layer.parameters().at("a block with a long name.norm.mean");
        const NDArray before = statistic.dup();
        try {
            const test::FailingHeap heap{successes};
            loss.backward();
            failed = false;
        } catch (const OutOfMemoryError&) {
            EXPECT_VALUES(max(abs(layer.parameters().begin()->second.grad())), 0);
        }
        EXPECT_TRUE(arrayEqual(statistic, before));
    }
}

TEST(Recompute, MakesNoHeapCallInASteadyLoop) {
    Twice layer{2, Generator{1}};
    const NDArray x = Generator{2}.normal({6, 4});
    const auto steps = [&] {
        for (int step = 0; step < 5; ++step) {
            const WorkspaceScope scope{"step"};
            sum(layer.forward(x, true)).backward();
        }
    };
    steps();
    const test::HeapCounter heap;
    steps();
    EXPECT_EQ(heap.calls(), 0);
}

}  // namespace
}  // namespace nd
