#include <cmath>
#include <limits>

#include <nd/nd.hpp>

#include "support/errors.hpp"
#include "support/gradients.hpp"
#include "support/thread_limit.hpp"

namespace nd::test {
namespace {

constexpr double notANumber = std::numeric_limits<double>::quiet_NaN();
constexpr double endless = std::numeric_limits<double>::infinity();

/// The definition, for (batch, steps, features) and a whole mask.
NDArray attendPlainly(const NDArray& q, const NDArray& k, const NDArray& v, std::int64_t heads,
                      const NDArray& mask) {
    const auto byHeads = [&](const NDArray& x) {
        return swapAxes(reshape(x, {x.shape()[0], x.shape()[1], heads, -1}), 1, 2);
    };
    const NDArray scores = matmul(byHeads(q), swapAxes(byHeads(k), -1, -2)) /
                           std::sqrt(static_cast<double>(byHeads(q).shape()[3]));
    const NDArray terms = exp(scores) * expandDims(mask, {1});
    const NDArray weights = terms / maximum(sum(terms, -1, KeepDims::Yes), 1e-300);
    return reshape(swapAxes(matmul(weights, byHeads(v)), 1, 2), {q.shape()[0], q.shape()[1], -1});
}

/// The result, and the gradients of the three inputs for a fixed weighting of it.
template <class Attend>
std::vector<NDArray> withGradients(ArrayList given, DType dtype, const Attend& attend) {
    std::vector<NDArray> leaves;
    for (const NDArray& x : given) {
        leaves.push_back(astype(x, dtype).dup().setRequiresGrad());
    }
    const NDArray y = attend(leaves[0], leaves[1], leaves[2]);
    y.backward(Generator{9}.normal(y.shape(), 0, 1, DType::Float64));
    return {y, leaves[0].grad(), leaves[1].grad(), leaves[2].grad()};
}

TEST(Attention, FollowsTheDefinitionOnRandomProblems) {
    Generator random{1};
    const auto upTo = [&](int most) {
        return random.integers({}, 1, most + 1).item<std::int64_t>();
    };
    for (int trial = 0; trial < 48; ++trial) {
        const std::int64_t heads = upTo(3);
        const std::int64_t rows = upTo(trial % 3 == 0 ? 2 : trial % 8 == 1 ? 150 : 24);
        const std::int64_t length = upTo(trial % 4 == 1 ? 140 : 24);
        const std::int64_t depth = heads * upTo(20);
        const std::array inputs{random.normal({2, rows, depth}),
                                random.normal({upTo(2), length, depth}),
                                random.normal({2, length, heads * upTo(20)})};
        AttendOptions options{.heads = heads, .causal = upTo(2) == 1};
        NDArray seen = ones({2, rows, length}, DType::Bool);
        if (const std::int64_t kind = upTo(3); kind < 3) {
            options.mask = random.uniform({2, kind == 1 ? 1 : rows, length}) < 0.6;
            seen = seen & options.mask;
        }
        seen = options.causal ? tril(seen, length - rows) : seen;
        const auto expected =
            withGradients(inputs, DType::Float64, [&](const auto& q, const auto& k, const auto& v) {
                return attendPlainly(q, k, v, heads, seen);
            });
        const bool isStrided = upTo(3) == 1;
        const auto laidOut = [&](const NDArray& x) {
            return isStrided ? transpose(asContiguous(transpose(x))) : x;
        };
        const DType dtype = trial % 2 == 0 ? DType::Float64 : DType::Float32;
        const ThreadLimit limit{1 + trial % 3};
        const auto found =
            withGradients(inputs, dtype, [&](const auto& q, const auto& k, const auto& v) {
                return attention(laidOut(q), laidOut(k), laidOut(v), options);
            });
        const double tolerance = dtype == DType::Float64 ? 1e-12 : 5e-5;
        for (std::size_t i = 0; i < found.size(); ++i) {
            EXPECT_TRUE(allClose(found[i], expected[i], tolerance, tolerance))
                << "trial " << trial << ", array " << i;
        }
    }
}

TEST(Attention, HasTheGradientsOfFiniteDifferences) {
    Generator random{2};
    for (const int rows : {1, 5}) {
        const NDArray q = random.normal({rows, 4}, 0, 1, DType::Float64).setRequiresGrad();
        const NDArray k = random.normal({2, 6, 4}, 0, 1, DType::Float64).setRequiresGrad();
        const NDArray v = random.normal({6, 2}, 0, 1, DType::Float64).setRequiresGrad();
        expectRightGradients({q, k, v}, [&] {
            return attention(q, k, v, {.heads = 2, .causal = true, .scale = -1.5});
        });
    }
}

TEST(Attention, IgnoresHiddenKeysThatAreNotFinite) {
    Generator random{3};
    const NDArray mask = arange(7) != 3;
    const auto attend = [&](const auto& q, const auto& k, const auto& v) {
        return attention(q, k, v, {.mask = mask});
    };
    for (const int rows : {1, 9}) {
        const std::array inputs{random.normal({rows, 4}), random.normal({7, 4}),
                                random.normal({7, 5})};
        const auto expected = withGradients(inputs, DType::Float32, attend);
        for (const double bad : {notANumber, endless}) {
            inputs[1][3].assign(bad);
            inputs[2][3].assign(bad);
            const auto found = withGradients(inputs, DType::Float32, attend);
            for (std::size_t i = 0; i < found.size(); ++i) {
                EXPECT_TRUE(isNear(found[i], expected[i])) << rows << " rows, array " << i;
            }
        }
    }
}

TEST(Attention, PassesOnANanOnlyToTheQueriesThatSeeIt) {
    const NDArray x = Generator{4}.normal({9, 4}).setRequiresGrad();
    const NDArray spoiled = where(arange(9)(ellipsis, newAxis) == 6, notANumber, x);
    const NDArray y = attention(spoiled, spoiled, spoiled, {.causal = true});
    EXPECT_TRUE(arrayEqual(all(isNan(y), 1), arange(9) >= 6));
    sum(y[Slice{0, 6}]).backward();
    const NDArray early = stopGradient(x[Slice{0, 6}]).dup().setRequiresGrad();
    sum(attention(early, early, early, {.causal = true})).backward();
    EXPECT_TRUE(isNear(x.grad()[Slice{0, 6}], early.grad()));
}

TEST(Attention, PicksTheBestKeyAmongScoresThatOverflowAnExponential) {
    const NDArray keys = astype(reshape(arange(130), {130, 1}), DType::Float16);
    const NDArray y = attention(full({5, 1}, 30'000, DType::Float16), keys, keys);
    EXPECT_EQ(y.dtype(), DType::Float16);
    EXPECT_TRUE(arrayEqual(y, full({5, 1}, 129)));
}

TEST(Attention, GivesZerosWithoutKeysAndNothingWithoutQueries) {
    const NDArray some = ones({3, 4}).setRequiresGrad();
    const NDArray y = attention(some, ones({0, 4}), ones({0, 2}));
    EXPECT_TRUE(arrayEqual(y, zeros({3, 2})));
    (sum(y) + sum(attention(ones({0, 4}), some, some))).backward();
    EXPECT_TRUE(arrayEqual(some.grad(), zeros({3, 4})));
}

TEST(Attention, TakesMemoryInProportionToTheLength) {
    const auto peakFor = [](int length) {
        Workspace& workspace =
            getWorkspaceManager().createNewWorkspace(WorkspaceConfiguration::planned());
        const NDArray x = ones({length, 2}).setRequiresGrad();
        {
            const WorkspaceScope scope = workspace.notifyScopeEntered();
            sum(attention(x, x, x, {.causal = true})).backward();
        }
        return workspace.stats().peakLiveBytes;
    };
    const ThreadLimit limit{1};
    EXPECT_LE(peakFor(512), 2 * peakFor(256));
}

TEST(Attention, NamesWhatIsWrong) {
    const NDArray x = ones({3, 4});
    EXPECT_ERROR(attention(x, ones({3, 5}), x), Error, "but are (3, 4), (3, 5) and (3, 4)");
    EXPECT_ERROR(attention(x, x, x, {.heads = 3}), Error, "3 heads cannot share");
    EXPECT_ERROR(attention(x, x, x, {.heads = 0}), Error, "0 heads cannot share");
    EXPECT_ERROR(attention(x, x, x, {.mask = ones({3, 3})}), Error, "must be bool");
    EXPECT_ERROR(attention(x, x, x, {.mask = x > 0}), Error, "(3, 4)");
    EXPECT_ERROR(attention(x, x, x, {.mask = ones({2, 1, 3}) > 0}), Error, "(2, 1, 3)");
    EXPECT_ERROR(attention(x, x, x, {.scale = endless}), Error, "must be finite");
    EXPECT_ERROR(attention(x, {}, x), Error, "attention");
}

}  // namespace
}  // namespace nd::test
