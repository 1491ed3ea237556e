// Work that shares a launch gives the bits of separate launches.

#include <nd/train.hpp>

#include "device/same_as_host.hpp"

namespace nd::test {
namespace {

using Results = std::vector<NDArray>;
using Function = std::function<Results(ArrayList)>;
using simulator::Counts;

/// Functions of [a, b, c], where c has the shape of the product. Each takes one launch.
std::vector<Function> productsWithNeighbours() {
    return {[](ArrayList in) { return Results{tanh(matmul(in[0], in[1]) + in[2])}; },
            [](ArrayList in) { return Results{in[2] - matmul(in[0], in[1])}; },
            [](ArrayList in) { return Results{relu(matmul(in[0], in[1]) / 3)}; },
            [](ArrayList in) { return Results{clip(matmul(in[0], in[1]), -1, 2)}; },
            [](ArrayList in) { return Results{sum(in[2], 0), matmul(in[0], in[1])}; },
            [](ArrayList in) { return Results{matmul(in[0], in[1]) * in[2], sum(in[1], 0)}; }};
}

Results operandsOf(const Shape& sizes) {
    return {noise({sizes[0], sizes[2]}).to(gpu), noise({sizes[2], sizes[1]}, 2).to(gpu),
            noise({sizes[0], sizes[1]}, 3).to(gpu)};
}

void expectBitsOfEagerCalls(const Function& function, const Results& in) {
    const Results expected = function(in);
    const Replay compiled{gpu, function};
    for (int call = 0; call < 3; ++call) {  // the last is a graph's
        const Results found = compiled(in);
        for (std::size_t i = 0; i < expected.size(); ++i) {
            EXPECT_TRUE(isNear(found.at(i), expected[i], 0)) << in[0].shape() << in[1].shape();
        }
    }
}

// The third has a depth in several parts, and sums that are too long for one team.
TEST(SharedLaunches, GiveTheBitsOfSeparateOnes) {
    for (const Shape& sizes : {Shape{20, 36, 8}, Shape{5, 7, 3}, Shape{3, 33, 700}}) {
        for (const Function& function : productsWithNeighbours()) {
            expectBitsOfEagerCalls(function, operandsOf(sizes));
        }
    }
}

TEST(SharedLaunches, LeaveOutSumsThatDependOnTheProduct) {
    const Results in = operandsOf({6, 6, 6});
    expectBitsOfEagerCalls([](ArrayList x) { return Results{sum(matmul(x[0], x[1]), 0)}; }, in);
    expectBitsOfEagerCalls([](ArrayList x) { return Results{linear(x[0], x[1], sum(x[2], 0))}; },
                           in);
}

TEST_F(Simulated, ASmallProductDoesItsNeighboursWorkInOneLaunch) {
    const Results in = operandsOf({20, 36, 400});
    for (const Function& function : productsWithNeighbours()) {
        const Replay compiled{gpu, function};
        compiled(in);
        compiled(in);
        EXPECT_EQ(rise(&Counts::launchesInGraphs, [&] { compiled(in); }), 1U);
    }
}

// A bias of 10 floats takes less room on the heap than in a workspace, and one of 64 the same.
TEST_F(Simulated, AGradientIsComputedWhereItIsKept) {
    const auto launchesFor = [this](std::int64_t classes) {
        const NDArray x = noise({20, 8}).to(gpu);
        const NDArray weight = noise({8, classes}, 2).to(gpu).setRequiresGrad();
        const NDArray bias = noise({classes}, 3).to(gpu).setRequiresGrad();
        const NDArray labels = Generator{1}.integers({20}, 0, classes).to(gpu);
        const Replay step{gpu, [&](ArrayList /*none*/) {
                              weight.zeroGrad();
                              bias.zeroGrad();
                              crossEntropy(linear(x, weight, bias), labels).backward();
                              return Results{};
                          }};
        for (int call = 0; call < 3; ++call) {
            step({});
        }
        return rise(&Counts::launchesInGraphs, [&] { step({}); });
    };
    EXPECT_EQ(launchesFor(10), launchesFor(64));
}

NDArray throughRecurrentLayers(Arrays in, std::int64_t width) {
    Generator random{1};
    LSTM lstm{2, width, Steps::All, random, in[0].dtype()};
    GRU gru{width, width, {.direction = Direction::Both}, random, in[0].dtype()};
    lstm.moveTo(in[0].device());
    gru.moveTo(in[0].device());
    return gru.run(lstm.run(in[0]).outputs).outputs;
}

// Beyond a width of 64, not all weights stay in registers. Beyond 128 an LSTM is wide, and beyond
// 170 a GRU.
TEST(RecurrentGradients, AreThoseOfTheHostAtEachWidth) {
    for (const std::int64_t width : {5, 70, 129, 171}) {
        expectSame({noise({2, 3, 2})},
                   [&](Arrays in) { return throughRecurrentLayers(in, width); });
    }
    expectSame(
        {noise({2, 3, 2}, 1, DType::Float64)},
        [](Arrays in) { return throughRecurrentLayers(in, 5); }, 1e-12);
}

TEST_F(Simulated, NarrowRecurrentLayersLaunchNoMoreForMoreSteps) {
    const auto launchesFor = [&](std::int64_t steps) {
        const NDArray x = noise({2, steps, 2}).to(gpu).setRequiresGrad();
        return rise(&Counts::launches, [&] { sum(throughRecurrentLayers({x}, 5)).backward(); });
    };
    launchesFor(3);  // which may upload
    EXPECT_EQ(launchesFor(9), launchesFor(3));
}

}  // namespace
}  // namespace nd::test
