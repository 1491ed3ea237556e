// `gradientOf`. The derivatives of each op are checked beside its first gradient.

#include <atomic>
#include <cmath>
#include <latch>
#include <thread>

#include <nd/nd.hpp>

#include "support/checks.hpp"
#include "support/closeness.hpp"
#include "support/gradients.hpp"
#include "support/heap_probe.hpp"

namespace nd {
namespace {

NDArray variable(std::initializer_list<double> values) {
    return array(values).setRequiresGrad();
}

/// The derivative of an elementwise function, so many times over.
NDArray derivativeOf(NDArray y, const NDArray& x, int times) {
    for (int i = 0; i < times; ++i) {
        y = gradientOf(sum(y), x);
    }
    return y;
}

TEST(GradientOf, DifferentiatesAPolynomialDownToZeros) {
    const NDArray x = variable({2, 0, -1});
    const NDArray y = power(x, 3) + x;
    EXPECT_VALUES(derivativeOf(y, x, 1), 13, 1, 4);
    EXPECT_VALUES(derivativeOf(y, x, 2), 12, 0, -6);
    EXPECT_VALUES(derivativeOf(y, x, 3), 6, 6, 6);
    EXPECT_VALUES(derivativeOf(y, x, 5), 0, 0, 0);
    EXPECT_VALUES(derivativeOf(x, x, 2), 0, 0, 0);
}

TEST(GradientOf, HoldsWhereASmoothFunctionHasTiesOrZeros) {
    const NDArray x = variable({0, 0});
    EXPECT_VALUES(derivativeOf(logaddexp(x, 0), x, 2), 0.25, 0.25);
    EXPECT_VALUES(gradientOf(gradientOf(logsumexp(x), x)[0], x), 0.25, -0.25);
    const NDArray z = variable({0, 3, 0});
    EXPECT_VALUES(gradientOf(gradientOf(prod(z), z)[0], z), 0, 0, 3);
    const NDArray v = variable({0, 2});
    EXPECT_VALUES(gradientOf(gradientOf(linalg::vectorNorm(v), v)[0], v), 0.5, 0);
    EXPECT_VALUES(gradientOf(gradientOf(norm(makeComplex(v, 0)), v)[0], v), 0.5, 0);
    const NDArray t = variable({1, 2, 3});
    const auto secondOf = [](const NDArray& y, const NDArray& at) {
        return gradientOf(gradientOf(y, at)[1], at);
    };
    EXPECT_TRUE(test::isNear(secondOf(nanvar(t), t), array({-2.0, 4.0, -2.0}) / 9));
    EXPECT_TRUE(test::isNear(secondOf(stddev(makeComplex(array({-1.0, 1.0}), x)), x),
                             array({-0.25, 0.25})));
}

TEST(GradientOf, LeavesTheTapeAndTheCollectedGradientsAlone) {
    const NDArray x = variable({1, 2});
    const NDArray y = x * x;
    for (std::int64_t row = 0; row < 2; ++row) {
        const NoGrad noGrad;
        const NDArray slopes = gradientOf(y, x, eye(2)[row]);
        EXPECT_FALSE(slopes.requiresGrad());
        EXPECT_TRUE(arrayEqual(slopes, eye(2)[row] * x * 2));
    }
    EXPECT_VALUES(x.grad(), 0, 0);
    sum(y).backward();
    EXPECT_VALUES(x.grad(), 2, 4);
    EXPECT_ERROR(gradientOf(sum(y), x), Error, "an earlier call has passed through multiply");
}

TEST(GradientOf, GivesEachArrayOneOfItsOwn) {
    const NDArray a = variable({1, 2});
    const NDArray b = astype(array({3, 4}), DType::Float16).setRequiresGrad();
    const NDArray unused = variable({5});
    const NDArray between = a + b;
    const NDArray y = sum(between * 2) + sum(a);
    const NoGrad noGrad;
    const std::vector<NDArray> all = gradientsOf(y, {a, b, between, unused, a});
    all[0] += 1;
    EXPECT_VALUES(all[0], 4, 4);
    EXPECT_VALUES(all[1], 2, 2);
    EXPECT_EQ(all[1].dtype(), DType::Float16);
    EXPECT_VALUES(all[2], 2, 2);
    EXPECT_VALUES(all[3], 0);
    EXPECT_VALUES(all[4], 3, 3);
}

TEST(GradientOf, PassesThroughItsWeights) {
    const NDArray x = variable({1, 2});
    const NDArray weights = variable({0, 0});
    const NDArray back = gradientOf(square(x), x, weights);
    EXPECT_VALUES(gradientOf(back, weights, array({1.0, 10.0})), 2, 40);
}

TEST(GradientOf, RunsOnlyTheOpsOnTheWay) {
    const NDArray x = variable({1});
    const NDArray w = variable({3});
    int calls = 0;
    const NDArray aside =
        withGradient("aside", stopGradient(w).dup(), {w}, {}, [&](const Backward& b) {
            ++calls;
            b.give(0, b.gradient());
        });
    EXPECT_VALUES(gradientOf(x * aside, x), 3);
    EXPECT_VALUES(gradientOf(x * aside, aside), 1);
    EXPECT_EQ(calls, 0);
}

TEST(GradientOf, RefusesWhatItCannotAnswer) {
    const NDArray x = variable({1, 2});
    const NDArray y = exp(x);
    EXPECT_ERROR(gradientOf(y, x), Error, "gradientOf: the array must be one number");
    EXPECT_ERROR(gradientOf(y, x, ones({3})), Error, "but the gradient has (3,)");
    EXPECT_ERROR(gradientOf(ones({}), x), Error, "depends on nothing");
    EXPECT_ERROR(gradientsOf(sum(y), {x, ones({2})}), Error, "array 1 has no gradient");
    EXPECT_ERROR(gradientOf(sum(y), x[0]), Error, "not a new view");
    NDArray kept;
    {
        const WorkspaceScope scope{"ended"};
        kept = sum(exp(x)).detach();
    }
    EXPECT_ERROR(gradientOf(kept, x), StaleArrayError, "recorded in");
    const NDArray product = sum(x * x);
    {
        const NoGrad noGrad;
        x += 1;
    }
    EXPECT_ERROR(gradientOf(product, x), Error, "has been written to");
}

// Each thread that loses hears that the op is in use, or has been used up.
TEST(GradientOf, AndBackwardMayRaceThroughOneOp) {
    const NDArray x = variable({1});
    for (int round = 0; round < 300; ++round) {
        x.zeroGrad();
        const NDArray shared = x * 2 * 3;
        std::atomic<int> passes = 0;
        std::latch ready{3};
        const auto work = [&](bool collects) {
            const NDArray y = shared + 1;
            ready.arrive_and_wait();
            try {
                if (collects) {
                    y.backward();
                    ++passes;
                } else {
                    EXPECT_VALUES(gradientOf(y, x), 6);
                }
            } catch (const Error& error) {
                EXPECT_THAT(error.what(),
                            ::testing::ContainsRegex("pass(ed|ing) through multiply"));
            }
        };
        {
            const std::jthread first{work, true};
            const std::jthread second{work, true};
            work(false);
        }
        EXPECT_LE(passes, 1);
        EXPECT_VALUES(x.grad(), 6.0 * passes);
    }
}

template <Derivatives Given>
NDArray ownExp(const NDArray& x) {
    const NDArray y = exp(stopGradient(x));
    return withGradient<Given>("ownExp", y, {x}, {y},
                               [](const Backward& b) { b.give(0, b.gradient() * b.saved(0)); });
}

TEST(GradientOf, DifferentiatesAUsersBackwardOnlyIfThatSaysItMay) {
    const NDArray x = variable({0, 1});
    EXPECT_TRUE(test::isNear(derivativeOf(ownExp<Derivatives::All>(x), x, 3), exp(x)));
    const NDArray once = derivativeOf(ownExp<Derivatives::First>(x), x, 1);
    EXPECT_TRUE(test::isNear(once, exp(x)));
    EXPECT_ERROR(derivativeOf(once, x, 1), Error, "the gradient of ownExp has no gradient itself");
    EXPECT_ERROR(sum(once + x).backward(), Error, "Derivatives::All");
    EXPECT_VALUES(x.grad(), 0, 0);
}

TEST(GradientOf, RunsWithinABackwardFunctionAndOnSeveralThreads) {
    const NDArray x = variable({2});
    const NDArray shared = square(x);
    const NDArray inner = shared * 3;
    const NDArray outer = withGradient(
        "outer", stopGradient(inner).dup(), {shared}, {},
        [&](const Backward& b) { b.give(0, gradientsOf(inner, {shared, x}, b.gradient())[0]); });
    const NDArray y = outer + shared;
    {
        const auto work = [&] { EXPECT_VALUES(gradientOf(inner, x), 12); };
        const std::jthread first{work};
        const std::jthread second{work};
    }
    y.backward();
    EXPECT_VALUES(x.grad(), 16);
}

TEST(GradientOf, GoesThroughALongChainOfSlicesInLinearMemory) {
    constexpr std::int64_t length = 2000;
    const NDArray x = ones({length}).setRequiresGrad();
    NDArray y = zeros({});
    for (std::int64_t i = 0; i < length; ++i) {
        y = y + square(x[i]);
    }
    // The workspace never reuses its memory, and the whole array for each slice would take 16 MB.
    const auto scope =
        getWorkspaceManager().getAndActivateWorkspace({.initialSize = 4 << 20,
                                                       .policyLearning = LearningPolicy::None,
                                                       .policySpill = SpillPolicy::Fail},
                                                      "slices");
    EXPECT_TRUE(arrayEqual(derivativeOf(y, x, 2), full({length}, 2.0f)));
}

TEST(GradientOf, TrainsOnAPenaltyWithNoHeapCallAndAlikeWhenCompiled) {
    Generator random{1};
    const NDArray w = random.normal({3, 8}).setRequiresGrad();
    const NDArray x = random.normal({5, 3}).setRequiresGrad();
    const auto penalize = [&] {
        w.zeroGrad();
        const NDArray score = sum(softmax(layerNorm(tanh(matmul(x, w)), {}, {}), -1)(Slice{}, 0));
        mean(square(norm(gradientOf(score, x), 1) - 1)).backward();
    };
    const auto step = [&] {
        const WorkspaceScope scope{"penalty"};
        penalize();
    };
    for (int i = 0; i < 5; ++i) {
        step();
    }
    {
        const test::HeapCounter heap;
        step();
        EXPECT_EQ(heap.calls(), 0U);
    }
    const NDArray eager = w.grad().dup();
    const Replay compiled = compile([&](ArrayList) {
        penalize();
        return std::vector<NDArray>{};
    });
    for (int i = 0; i < 3; ++i) {
        compiled({x});
        EXPECT_TRUE(arrayEqual(w.grad(), eager));
    }
}

}  // namespace
}  // namespace nd
