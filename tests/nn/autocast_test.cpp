// The reference for a product under `Autocast` is the same in float64, on operands that were
// rounded.

#include <thread>

#include <nd/nd.hpp>

#include "support/checks.hpp"
#include "support/closeness.hpp"
#include "support/realtime_runs.hpp"

namespace nd {
namespace {

using test::isNear;
using Binary = std::function<NDArray(const NDArray&, const NDArray&)>;

NDArray roundedIn(DType narrow, const NDArray& x) {
    return astype(astype(x, narrow), DType::Float64);
}

/// The result, and the gradients of both operands.
std::array<NDArray, 3> withGradients(const Binary& call, NDArray a, NDArray b, const NDArray& g,
                                     DType narrow) {
    a = a.dup().setRequiresGrad(true);
    b = b.dup().setRequiresGrad(true);
    NDArray y;
    {
        const Autocast cast{narrow};
        y = call(a, b);
    }
    y.backward(g);
    return {y, a.grad(), b.grad()};
}

void expectRounded(const Binary& call, const Shape& ofA, const Shape& ofB) {
    Generator random{1};
    const NDArray a = random.normal(ofA);
    const NDArray b = random.normal(ofB);
    const NDArray g = random.normal(call(a, b).shape());
    for (const DType narrow : {DType::BFloat16, DType::Float16}) {
        const std::array found = withGradients(call, a, b, g, narrow);
        const std::array expected = withGradients(call, roundedIn(narrow, a), roundedIn(narrow, b),
                                                  roundedIn(narrow, g), DType::Float32);
        for (std::size_t i = 0; i < found.size(); ++i) {
            EXPECT_EQ(found[i].dtype(), DType::Float32);
            EXPECT_TRUE(isNear(found[i], expected[i], 2e-6)) << ofA << ofB << narrow << i;
        }
    }
}

TEST(Autocasting, RoundsTheOperandsOfProductsAndOfTheirGradients) {
    const Binary product = [](const NDArray& a, const NDArray& b) { return matmul(a, b); };
    expectRounded(product, {33, 20}, {20, 41});
    expectRounded(product, {2, 3, 30, 9}, {3, 9, 5});
    expectRounded(product, {7}, {2, 7, 5});
    expectRounded(product, {30, 7}, {7});
    expectRounded([](const NDArray& x,
                     const NDArray& w) { return conv(x, w, {}, {.padding = {1}, .groups = 2}); },
                  {2, 6, 9, 8}, {8, 3, 3, 3});
    expectRounded(
        [](const NDArray& a, const NDArray& b) {
            return recompute([&](const NDArray& x) { return matmul(x, b); }, a);
        },
        {5, 20}, {20, 6});
}

// A score has the errors of two roundings to 8 bits, and so has each later product.
TEST(Autocasting, KeepsAttentionAndItsGradientsWithinAFewRoundings) {
    Generator random{1};
    const NDArray a = random.normal({2, 150, 128});
    const NDArray b = random.normal({2, 150, 128});
    const NDArray g = random.normal({2, 150, 128});
    const Binary call = [](const NDArray& queries, const NDArray& memory) {
        return attention(queries, memory, memory, {.heads = 2, .causal = true});
    };
    const std::array found = withGradients(call, a, b, g, DType::BFloat16);
    const std::array expected =
        withGradients(call, astype(a, DType::Float64), astype(b, DType::Float64),
                      astype(g, DType::Float64), DType::Float32);
    for (std::size_t i = 0; i < found.size(); ++i) {
        EXPECT_TRUE(isNear(found[i], expected[i], 0x1p-6)) << i;
        EXPECT_EQ(isNear(found[i], expected[i], 1e-5) ? "exact" : "rounded",
                  std::string{systemInfo().precisions.front().isFaster ? "rounded" : "exact"});
    }
}

TEST(Autocasting, LeavesAllElseAsItIs) {
    const NDArray x = Generator{1}.normal({20, 20});
    const auto others = [&] {
        const NDArray wide = astype(x, DType::Float64);
        return stack({softmax(x)[0], sum(x, 0), matmul(x[0], x[1]) + x[2], matmul(wide, wide)[0]});
    };
    const NDArray plain = others();
    const NDArray product = matmul(x, x);
    const NDArray leaf = x.dup().setRequiresGrad(true);
    matmul(leaf, x).backward(x);
    const NDArray gradient = leaf.grad().dup();
    leaf.zeroGrad();
    const NDArray recorded = matmul(leaf, x);

    const Autocast cast{DType::BFloat16};
    EXPECT_TRUE(arrayEqual(others(), plain));
    recorded.backward(x);
    EXPECT_TRUE(arrayEqual(leaf.grad(), gradient));
    std::jthread{[&] { EXPECT_TRUE(arrayEqual(matmul(x, x), product)); }}.join();
    {
        const Autocast suspended{DType::Float32};
        EXPECT_TRUE(arrayEqual(matmul(x, x), product));
    }
    EXPECT_ERROR(Autocast{DType::Int8}, Error, "set the precision of a graph");
    EXPECT_FALSE(arrayEqual(matmul(x, x), product));
}

TEST(Autocasting, CountsInEachCallOfACompiledFunction) {
    const auto body = [](ArrayList given) { return std::vector{relu(matmul(given[0], given[0]))}; };
    const Replay compiled = compile(body);
    const std::vector inputs{Generator{1}.normal({40, 40})};
    for (const DType dtype : {DType::Float32, DType::BFloat16, DType::Float16, DType::Float32}) {
        const Autocast cast{dtype};
        EXPECT_TRUE(arrayEqual(compiled(inputs)[0], body(inputs)[0])) << dtype;
    }
}

TEST(NarrowArrays, AreMultipliedWithoutAWideCopy) {
    const NDArray x = Generator{1}.normal({3, 1024});
    const NDArray weights = astype(Generator{2}.normal({1024, 1024}), DType::BFloat16);
    const NDArray expected = matmul(astype(x, DType::Float64), astype(weights, DType::Float64));
    Workspace& workspace = getWorkspaceManager().getWorkspaceForCurrentThread("narrow");
    {
        const WorkspaceScope scope = workspace.notifyScopeEntered();
        matmul(x, weights);
    }
    EXPECT_LT(workspace.stats().peakLiveBytes, 1U << 20);
    EXPECT_TRUE(isNear(matmul(x, weights), expected));
}

Graph convolutionalNetwork() {
    Generator random{1};
    Graph graph;
    graph.addInput("x")
        .addLayer("conv", Conv{16, 32, {3, 3}, {.padding = {1}}, random})
        .addLayer("bend", Activation{Activation::Relu})
        .addLayer("flat", Reshape{{32 * 64}})
        .addLayer("dense", Dense{32 * 64, 50, random});
    return graph;
}

// The bounds are a few roundings of each form. That they are passed shows that it was used.
TEST(GraphPrecision, HoldsForInferenceInEveryRunner) {
    const NDArray x = Generator{2}.normal({5, 16, 8, 8});
    Graph graph = convolutionalNetwork();
    const NDArray plain = graph.feedForward(x);
    const NDArray training = stopGradient(graph.feedForward(x, true));
    for (const auto& [precision, bound] : {std::pair{Precision::BFloat16, 0.02},
                                           {Precision::Float16, 0.002},
                                           {Precision::Int8, 0.05}}) {
        SCOPED_TRACE(toString(precision));
        const NDArray y = graph.setPrecision(precision).feedForward(x);
        EXPECT_TRUE(isNear(y, plain, bound));
        EXPECT_FALSE(isNear(y, plain, bound / 30));
        EXPECT_TRUE(arrayEqual(graph.clone().feedForward(x), y));
        EXPECT_TRUE(arrayEqual(graph.feedForward(x, true), training));
        RealtimeGraph planned{graph, {x}};
        EXPECT_TRUE(isNear(test::runInRealTime(planned, {x}, {y})[0], y));
    }
    EXPECT_TRUE(arrayEqual(graph.setPrecision(Precision::Float32).feedForward(x), plain));
    const Autocast cast{DType::BFloat16};
    EXPECT_FALSE(isNear(graph.feedForward(x), plain, 1e-4));
}

// With scores near 60, rounding their operands to bfloat16 would move the weights by a tenth.
TEST(GraphPrecision, LeavesScoresInFloat32WhereALayerAsksForThat) {
    const auto attend = [](const NDArray& x, const NDArray& memory) {
        const NDArray scores = [&] {
            const Autocast suspended{DType::Float32};
            return matmul(x, transpose(memory));
        }();
        return matmul(softmax(scores, -1), memory);
    };
    Graph graph;
    graph.addInput("x").addInput("memory").addLayer(
        "attend", [&](const LayerCall& call) { return attend(call.input(0), call.input(1)); },
        {"x", "memory"});
    const std::vector inputs{Generator{1}.normal({64, 64}) * 8, Generator{2}.normal({64, 64})};
    RealtimeGraph planned{graph.setPrecision(Precision::BFloat16), inputs};
    const NDArray expected =
        attend(astype(inputs[0], DType::Float64), astype(inputs[1], DType::Float64));
    EXPECT_TRUE(isNear(test::runInRealTime(planned, inputs, {inputs[1]})[0], expected, 0x1p-7));
}

TEST(GraphPrecision, KeepsWeightsThatDoNotFit) {
    Generator random{1};
    Graph graph;
    graph.addInput("x").addLayer("dense", Dense{64, 64, random});
    graph.loadParameters(
        {{"dense.weight", random.normal({64, 64}) * 1e6}, {"dense.bias", zeros({64})}});
    const NDArray x = random.normal({3, 64});
    const NDArray plain = graph.feedForward(x);
    EXPECT_TRUE(isNear(graph.setPrecision(Precision::Float16).feedForward(x), plain));
}

TEST(Precisions, HaveNames) {
    EXPECT_EQ(precisionNamed("bf16"), Precision::BFloat16);
    EXPECT_EQ(toString(Precision::Int8), "int8");
    EXPECT_ERROR(precisionNamed("half"), Error, "f16");
}

}  // namespace
}  // namespace nd
