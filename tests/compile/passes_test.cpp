// What the passes make of a function, by the number of kernels that run.

#include <cmath>
#include <limits>
#include <string>

#include <nd/train.hpp>

#include "compile/compile_test.hpp"
#include "support/temp_folder.hpp"
#include "support/thread_limit.hpp"

namespace nd::test {
namespace {

using ::testing::HasSubstr;

/// Enough for two threads on the host, with tiles that do not come out even.
Shape largeMatrix() {
    return isOnHost() ? Shape{203, 1100} : Shape{33, 70};
}

TEST(Passes, AChainWithBroadcastingAndCastsIsOneKernel) {
    const Shape shape = largeMatrix();
    const auto function = [](ArrayList in) {
        const NDArray y = tanh(in[0] * in[1] + in[2]);
        return Results{where(y > 0, y, astype(y < -0.5, DType::Float32)) * 3, y <= in[0]};
    };
    const Results arguments{normals(shape), normals({shape[1]}, 2), normals({shape[0], 1}, 3)};
    for (const int threads : {1, 2}) {
        const ThreadLimit limit{threads};
        EXPECT_EQ(kernelsOf(function, arguments), 1U);
    }
}

TEST(Passes, NarrowDtypesAreRoundedAtEachLink) {
    const auto function = [](ArrayList in) {
        const NDArray half = astype(in[0], DType::Float16) * 3.3 + 0.1;
        return Results{astype(half * 100, DType::Int8) + 100, astype(half, DType::Float64) / 3};
    };
    EXPECT_EQ(kernelsOf(function, {Generator{1}.normal({5000})}), 1U);
}

TEST(Passes, OnAGpuAProductTakesAResidualAndAFunction) {
    const Results arguments{normals({9, 20}), normals({20, 20}, 2), normals({20}, 3)};
    const auto kernels = [&](const auto& finish) {
        return kernelsOf([&](ArrayList in) { return finish(linear(in[0], in[1], in[2]), in[0]); },
                         arguments);
    };
    const std::uint64_t fused = isOnHost() ? 2 : 1;
    using Array = const NDArray&;
    EXPECT_EQ(kernels([](Array y, Array x) { return Results{gelu(x + y)}; }), fused);
    EXPECT_EQ(kernels([](NDArray y, Array x) { return Results{relu(std::move(y) + x)}; }), fused);
    EXPECT_EQ(kernels([](Array y, Array x) { return Results{tanh(y) + x}; }), 2U);
    EXPECT_EQ(kernels([](Array y, Array /*x*/) { return Results{y + y}; }), 2U);
    EXPECT_EQ(kernels([](Array y, Array x) { return Results{y + x[0]}; }), 2U);
    EXPECT_EQ(kernels([](Array y, Array /*x*/) { return Results{relu(y[Slice{0, 4}])}; }), 2U);
    EXPECT_GE(kernels([](Array y, Array /*x*/) { return Results{relu(y), y}; }), 2U);
}

TEST(Passes, AllParametersShareOneUpdate) {
    for (const train::Method method : {train::Method::Adam, train::Method::Sgd}) {
        const Results parameters{normals({3}).setRequiresGrad(), normals({70}).setRequiresGrad()};
        train::Optimizer optimizer{{{"a", parameters[0]}, {"b", parameters[1]}},
                                   {.method = method, .weightDecay = 0.1}};
        const Replay step = compile([&](ArrayList /*in*/) {
            optimizer.step();
            return Results{};
        });
        for (int call = 0; call < 3; ++call) {
            (sum(parameters[0]) + sum(parameters[1])).backward();
            step(parameters);
        }
        EXPECT_EQ(step.stats().kernelsRun, 3U);
    }
}

TEST(Passes, UpdatesInPlaceAreOneKernel) {
    const Results state{normals(largeMatrix()), zeros(largeMatrix(), device())};
    const Results eager{state[0].dup(), state[1].dup()};
    const auto update = [](ArrayList in) {
        in[1] *= 0.9;
        in[1] += square(in[0]) * 0.1;
        in[0] -= in[0] / (sqrt(in[1]) + 1e-8) * 0.01;
        return Results{};
    };
    const Replay compiled = compile(update);
    for (int step = 0; step < 3; ++step) {
        update(eager);
        compiled(state);
    }
    EXPECT_TRUE(areIdentical(state, eager));
    EXPECT_EQ(compiled.stats().kernelsRun, 3U);
}

TEST(Passes, ReductionsOfRowsAndSoftmaxJoinAChainOnTheHost) {
    const auto function = [](ArrayList in) {
        const NDArray centred = in[0] - mean(in[0], -1, KeepDims::Yes);
        const NDArray variance = mean(square(centred), -1, KeepDims::Yes);
        const NDArray normal = centred / sqrt(variance + 1e-5) * in[1];
        return Results{max(softmax(normal, -1) * 2, -1), variance};
    };
    for (const Shape& shape : {Shape{203, 1100}, Shape{3, 50, 17}, Shape{8000}, Shape{4, 5},
                               Shape{129, 16}, Shape{1025, 32}}) {
        EXPECT_EQ(
            kernelsOf(function, {Generator{1}.normal(shape), Generator{2}.normal({shape[-1]})}), 1U)
            << shape;
    }
}

TEST(Passes, AChainEndsInAReductionOfLongRowsOnTheHost) {
    const auto function = [](ArrayList in) {
        const NDArray distance = in[0] - in[1];
        return Results{sum(distance * abs(distance), {-1, -2}), distance};
    };
    for (const Shape& shape : {Shape{1, 300'001}, Shape{3, 700, 33}, Shape{40, 9, 1000}}) {
        const Results arguments{Generator{1}.normal(shape), Generator{2}.normal({shape[-1]})};
        EXPECT_EQ(kernelsOf(function, arguments), 1U) << shape;
    }
    // The plain sum overflows, so the terms are computed again for a careful one.
    const NDArray huge = concatenate({full({9000}, 0x1p126F), full({8999}, -0x1p126F)}, 0);
    EXPECT_VALUES(compile([](ArrayList in) { return Results{sum(in[0] * 2)}; })({huge})[0],
                  0x1p127);
}

TEST(Passes, SimpleArithmeticKeepsItsSpecialValuesWithEitherOperandFirst) {
    constexpr float infinity = std::numeric_limits<float>::infinity();
    const NDArray special = array({0.0F, -0.0F, 1.5F, -2.0F, infinity, -infinity, std::nanf("")});
    const NDArray a = tile(special, {50}).to(device());
    const NDArray b = repeat(special, 50, 0).to(device());
    const auto function = [](ArrayList in) {
        const NDArray x = -in[0];
        const NDArray& y = in[1];
        // A quotient shows the sign of a zero.
        return Results{1 / maximum(x * 1, y),  1 / maximum(y, x + x),
                       1 / minimum(abs(x), y), 1 / minimum(y, x * 2),
                       1 / relu(x * 3),        (x * 4 - y) / y,
                       y / (y - square(x)),    sqrt(x * 5)};
    };
    EXPECT_EQ(kernelsOf(function, {a, b}), 1U);
}

TEST(Passes, AttentionByHandMakesTheScoresOfAFewHeadsAtATime) {
    const auto attend = [](ArrayList in) {
        const auto heads = [](const NDArray& x) { return swapAxes(x, 1, 2); };
        const NDArray scores = matmul(heads(in[0]), swapAxes(heads(in[1]), -1, -2));
        return Results{
            matmul(softmax(in.size() > 3 ? scores * 0.5 + in[3] : scores, -1), heads(in[2]))};
    };
    Generator random{1};
    Results arguments{random.normal({2, 512, 3, 2}), random.normal({2, 600, 3, 2}),
                      random.normal({2, 600, 3, 2})};
    for (const Shape& mask : {Shape{}, Shape{512, 600}, Shape{2, 1, 1, 600}}) {
        if (!mask.empty()) {
            arguments.resize(3);
            arguments.push_back(random.normal(mask));
        }
        const Replay compiled = compile(attend);
        EXPECT_TRUE(areIdentical(compiled(arguments), attend(arguments))) << mask;
        constexpr std::size_t scoresOfAHead = std::size_t{512} * 600 * sizeof(float);
        EXPECT_LT(compiled.workspace().stats().peakLiveBytes, 3 * scoresOfAHead) << mask;
    }
}

TEST(Passes, DeadWorkDoesNotRun) {
    const auto function = [](ArrayList in) {
        const NDArray unused = softmax(matmul(in[0], in[0]), 0);
        const NDArray overwritten = matmul(in[0], transpose(in[0]));
        overwritten.assign(in[0] * 2);
        return Results{overwritten};
    };
    EXPECT_EQ(kernelsOf(function, {normals({8, 8})}), 1U);
}

TEST(Passes, RepeatedWorkRunsOnceWhileItsNumbersAndInputsAreEqual) {
    double second = 2;
    bool changes = false;
    const Replay::Function function = [&](ArrayList in) {
        const NDArray a = matmul(in[0] * 2, in[0]);
        if (changes) {
            in[0] *= -1;
        }
        return Results{a + matmul(in[0] * second, in[0] * 1)};
    };
    const NDArray x = normals({8, 8});
    const Replay compiled = compile(function);
    for (int call = 0; call < 8; ++call) {
        second = 2 + call % 2;
        changes = call >= 4;
        EXPECT_TRUE(areIdentical(compiled({x.dup()}), function({x.dup()}))) << call;
    }
    const auto twice = [](ArrayList in) {
        return Results{matmul(in[0] * 2, in[0]) + matmul(in[0] * 2, in[0])};
    };
    EXPECT_EQ(kernelsOf(twice, {x}), 3U);
}

TEST(Passes, CopiesInAndOutCostNothingOnTheHost) {
    const NDArray x = Generator{1}.normal({8, 8});
    const Replay product{Device::cpu(), [](ArrayList in) { return Results{matmul(in[0], in[0])}; }};
    EXPECT_TRUE(areIdentical(product({x}), {matmul(x, x)}));
    EXPECT_EQ(product.stats().kernelsRun, 1U);
}

TEST(Passes, TheMemoryReportShowsWhatWasFusedAndItsTime) {
    const Replay function =
        compile([](ArrayList in) { return Results{matmul(relu(in[0] * in[0] + 1), in[0])}; });
    const MemoryReport report{function.workspace()};
    function({normals({8, 8})});
    const TempFolder folder;
    report.save(folder / "report.html");
    const std::string page = readFile(folder / "report.html");
    EXPECT_THAT(page, HasSubstr("4 kernels ran as 2 steps"));
    EXPECT_THAT(page, ::testing::ContainsRegex(
                          "multiply \\+ add \\+ relu<td>3 kernels fused<td>[0-9.]+ &micro;s"));
}

}  // namespace
}  // namespace nd::test
