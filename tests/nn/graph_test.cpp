#include <latch>
#include <new>
#include <optional>
#include <thread>

#include <nd/nd.hpp>

#include "support/errors.hpp"
#include "support/heap_probe.hpp"

namespace nd {
namespace {

using ::testing::ElementsAre;
using ::testing::Key;

/// (a, b) -> sum = a + b, and product = sum * a.
Graph diamond() {
    Graph graph;
    graph.addInput("a").addInput("b");
    graph.addLayer("sum", [](const LayerCall& c) { return c.input(0) + c.input(1); }, {"a", "b"});
    graph.addLayer("product", [](const LayerCall& c) { return c.input(0) * c.input(1); },
                   {"sum", "a"});
    graph.setOutputs({"product", "sum"});
    return graph;
}

Graph network(DType dtype = DType::Float32, std::uint64_t seed = 1) {
    Generator random{seed};
    Graph graph;
    graph.addInput("x").addLayer("first", Dense{4, 5, random, dtype});
    graph.addLayer("bend", RReLU{random}).addLayer("last", Dense{5, 3, random, dtype});
    return graph;
}

template <class Function>
Graph oneLayer(Function function) {
    Graph graph;
    graph.addInput("x").addLayer("mine", std::move(function));
    return graph;
}

TEST(Graph, RunsSeveralInputsToSeveralOutputs) {
    const Graph graph = diamond();
    for (const bool training : {false, true}) {
        const auto byName =
            graph.feedForward({{"a", array({2, 3})}, {"b", array({10, 20})}}, training);
        EXPECT_THAT(byName.at("sum").toVector<int>(), ElementsAre(12, 23));
        EXPECT_THAT(byName.at("product").toVector<int>(), ElementsAre(24, 69));
    }
    EXPECT_THAT(graph.inputNames(), ElementsAre("a", "b"));
    EXPECT_THAT(graph.outputNames(), ElementsAre("product", "sum"));
}

TEST(Graph, PutsOutputsWhereTheCallerIs) {
    const Graph graph = network();
    const NDArray x = ones({2, 4});
    const NDArray onHeap = graph.feedForward(x);
    EXPECT_FALSE(onHeap.isAttached() || onHeap.requiresGrad());

    const WorkspaceScope scope{"mine"};
    const NDArray inside = graph.feedForward(x);
    EXPECT_EQ(scope->stats().peakLiveBytes, 64U);  // the output alone
    EXPECT_TRUE(arrayEqual(inside, onHeap));
    assertOpenActiveAndCurrent("mine", "after feedForward");
}

TEST(Graph, WritesIntoTheCallersArraysOrLeavesThemAllAlone) {
    const Graph graph = diamond();
    const NDArray a = array({2, 3});
    const NDArray product = zeros({2}, DType::Int32);
    EXPECT_ERROR(graph.feedForwardInto({a, a}, {product, zeros({3})}), Error,
                 R"(output "sum" is int32 of shape (2,), but its array is float32 of shape (3,))");
    EXPECT_THAT(product.toVector<int>(), ElementsAre(0, 0));
    graph.feedForwardInto({a, a}, {product, a});
    EXPECT_THAT(product.toVector<int>(), ElementsAre(8, 18));
    EXPECT_THAT(a.toVector<int>(), ElementsAre(4, 6));
}

TEST(Graph, CanSwapTwoArraysInPlace) {
    Graph graph;
    graph.addInput("a").addInput("b").setOutputs({"b", "a"});
    const std::array arrays{array({1}), array({2})};
    graph.feedForwardInto(arrays, arrays);
    EXPECT_EQ(arrays[0].item<int>(), 2);
    EXPECT_EQ(arrays[1].item<int>(), 1);
}

TEST(Graph, GivesCopiesOfARandomLayerNoiseOfTheirOwn) {
    Generator random{1};
    const Dropout drop{0.5, random};
    Graph graph;
    graph.addInput("x");
    for (const char* const name : {"a", "b", "c"}) {
        graph.addLayer(name, drop, {"x"});
    }
    const auto masks = graph.setOutputs({"a", "b", "c"}).feedForward({{"x", ones({64})}}, true);
    EXPECT_FALSE(arrayEqual(masks.at("a"), masks.at("b")));
    EXPECT_FALSE(arrayEqual(masks.at("a"), masks.at("c")));
    EXPECT_FALSE(arrayEqual(masks.at("b"), masks.at("c")));
}

TEST(Graph, DropsEachValueAfterItsLastUse) {
    Graph graph;
    graph.addInput("x");
    for (int i = 0; i < 50; ++i) {
        graph.addLayer(std::to_string(i), [](const LayerCall& call) { return call.input() + 1; });
    }
    EXPECT_EQ(graph.feedForward(zeros({1024}))[0].item<int>(), 50);
    EXPECT_EQ(graph.workspace().stats().capacity, 2U * 4096);
}

TEST(Graph, SteadyInferenceMakesNoHeapCall) {
    const Graph graph = network();
    const NDArray x = ones({8, 4});
    const NDArray y = empty({8, 3});
    graph.feedForwardInto({x}, {y});
    const test::HeapCounter heap;
    graph.feedForwardInto({x}, {y});
    graph.feedForwardInto({x[Slice{0, 3}]}, {y[Slice{0, 3}]});
    EXPECT_EQ(heap.calls(), 0U);
}

TEST(Graph, ALayerWithNoPlacementCodeIsRightWithWorkspacesOnAndOff) {
    const std::vector<std::optional<WorkspaceConfiguration>> settings{
        WorkspaceConfiguration::planned(), WorkspaceConfiguration{}, std::nullopt};
    for (const auto& configuration : settings) {
        Graph graph{configuration};
        graph.addInput("x").addLayer("fresh", [](const LayerCall& c) { return c.input() * 2; });
        graph.addLayer("view", [](const LayerCall& c) { return flip(c.input()); });
        const NDArray first = graph.feedForward(array({1, 2}));
        const NDArray second = graph.feedForward(array({3, 4}));
        graph.feedForward(array({0, 0}));
        EXPECT_THAT(first.toVector<int>(), ElementsAre(4, 2));
        EXPECT_THAT(second.toVector<int>(), ElementsAre(8, 6));
    }
}

TEST(Graph, MayRunInsideALayerOfAnother) {
    const Graph inner = oneLayer([](const LayerCall& call) { return call.input() + 1; });
    const Graph middle =
        oneLayer([&](const LayerCall& c) { return inner.feedForward(c.input()) * 2; });
    const Graph outer =
        oneLayer([&](const LayerCall& c) { return middle.feedForward(c.input()) - 3; });
    EXPECT_EQ(outer.feedForward(array({4})).item<int>(), 7);
}

TEST(Graph, NamesALayerThatLeaksAScopeAndClosesIt) {
    std::optional<WorkspaceScope> leaked;
    const Graph graph = oneLayer([&](const LayerCall& call) {
        leaked.emplace("leak");
        return call.input();
    });
    EXPECT_ERROR(graph.feedForward(ones({1})), WorkspaceError,
                 R"(layer "mine": it left a scope open - Open/active workspaces: [leak])");
    assertNoWorkspacesOpen("after the leak");
}

TEST(Graph, NamesALayerThatReturnsAStaleArray) {
    const Graph graph = oneLayer([](const LayerCall& call) {
        const WorkspaceScope scope{"own"};
        return call.input() + 1;
    });
    EXPECT_ERROR(graph.feedForward(ones({1})), StaleArrayError, R"(layer "mine": its output)");
}

TEST(Graph, AWrongShapeIsNamedAndTheNextCallIsRight) {
    const Graph graph = network();
    const NDArray expected = graph.feedForward(ones({2, 4}));
    EXPECT_ERROR(graph.feedForward(ones({2, 7})), Error,
                 R"(layer "first": linear: inner dimensions differ: (2, 7) and (4, 5))");
    assertNoWorkspacesOpen("after the error");
    EXPECT_TRUE(arrayEqual(graph.feedForward(ones({2, 4})), expected));
}

/// Runs a new network with one failing allocation. Returns whether that allocation was reached.
bool survivesFailure(std::uint64_t successes, bool training) {
    const NDArray x = ones({2, 4});
    const NDArray expected = network().feedForward(x);
    const Graph graph = network();
    try {
        const test::FailingHeap failing{successes};
        const WorkspaceScope scope{"step"};
        graph.feedForward(x, training);
    } catch (const OutOfMemoryError&) {
        EXPECT_TRUE(test::FailingHeap::hasFailed());
    } catch (const std::bad_alloc&) {
        EXPECT_TRUE(test::FailingHeap::hasFailed());
    }
    assertNoWorkspacesOpen("after the failure");
    EXPECT_TRUE(arrayEqual(graph.feedForward(x), expected)) << successes;
    getWorkspaceManager().destroyAllWorkspacesForCurrentThread();
    return test::FailingHeap::hasFailed();
}

TEST(Graph, SurvivesTheFailureOfAnyOneAllocation) {
    for (const bool training : {false, true}) {
        std::uint64_t successes = 0;
        while (survivesFailure(successes, training)) {
            ++successes;
        }
        EXPECT_GT(successes, 10U);
    }
}

TEST(Graph, RefusesAWrongWiringAndStaysAsItWas) {
    Graph graph;
    EXPECT_ERROR(&graph.addLayer("early", RReLU{}), Error, "Call addInput first");
    graph.addInput("x");
    EXPECT_ERROR(&graph.addInput("x"), Error, R"("x" is empty or taken)");
    EXPECT_ERROR(&graph.addLayer("loop", RReLU{}, {"loop"}), Error, R"(no input or layer "loop")");
    EXPECT_ERROR(&graph.addLayer("two", RReLU{}, {"x", "x"}), Error, "takes 1 inputs, but has 2");
    EXPECT_ERROR(&graph.setOutputs({"y"}), Error, R"("y")");
    graph.addLayer("bend", RReLU{});
    EXPECT_EQ(graph.feedForward(ones({1})).item<int>(), 1);
    EXPECT_ERROR(graph.feedForward({{"z", ones({1})}}), Error, R"(inputs ["x"], but got ["z"])");
    EXPECT_ERROR(diamond().feedForward(ones({1})), Error, R"(the inputs ["a", "b"])");
}

TEST(Graph, LoadsParametersWhollyOrNotAtAll) {
    Graph graph = network();
    const Graph other = network(DType::Float32, 2);
    const NDArray x = ones({1, 4});
    const NDArray before = graph.feedForward(x);
    auto values = other.parameters();
    EXPECT_THAT(values, ElementsAre(Key("first.bias"), Key("first.weight"), Key("last.bias"),
                                    Key("last.weight")));

    values["last.weight"] = ones({3, 5});
    EXPECT_ERROR(graph.loadParameters(values), Error,
                 R"("last.weight" must be floating and of shape (5, 3))");
    values.erase("last.weight");
    EXPECT_ERROR(graph.loadParameters(values), Error,
                 R"(no value for the parameter "last.weight")");
    values = other.parameters();
    values["zzz"] = x;
    EXPECT_ERROR(graph.loadParameters(values), Error, R"(no parameter "zzz")");
    EXPECT_TRUE(arrayEqual(graph.feedForward(x), before));

    graph.loadParameters(other.parameters());
    EXPECT_TRUE(arrayEqual(graph.feedForward(x), other.feedForward(x)));
}

TEST(Graph, TrainingGradientsMatchFiniteDifferences) {
    const NDArray x = Generator{5}.normal({6, 4}, 0, 1, DType::Float64);
    const NDArray labels = array({0, 2, 1, 1, 0, 2});
    // Each new network draws the same slopes, so the loss is a plain function of the parameters.
    const auto lossWith = [&](const std::string& name, std::int64_t element, double change) {
        const Graph graph = network(DType::Float64);
        graph.parameters().at(name).data<double>()[element] += change;
        return crossEntropy(graph.feedForward(x, true), labels).item<double>();
    };
    const Graph graph = network(DType::Float64);
    const WorkspaceScope scope{"step"};
    crossEntropy(graph.feedForward(x, true), labels).backward();
    EXPECT_EQ(graph.workspace().stats().cycles, 0U);
    for (const auto& [name, parameter] : graph.parameters()) {
        const std::vector<double> gradient = parameter.grad().toVector<double>();
        for (std::int64_t i = 0; i < parameter.size(); ++i) {
            EXPECT_NEAR(gradient[i], (lossWith(name, i, 1e-6) - lossWith(name, i, -1e-6)) / 2e-6,
                        1e-8)
                << name << ' ' << i;
        }
    }
}

TEST(Graph, ServesThreadsAtOnceAndReleasesTheirWorkspacesWithIt) {
    const std::size_t before = getWorkspaceManager().reservedBytes();
    std::optional<Graph> graph = network();
    const NDArray x = Generator{3}.normal({16, 4});
    const NDArray expected = graph->feedForward(x);

    constexpr int threads = 3;
    std::latch served{threads};
    std::latch released{1};
    const auto serve = [&, &shared = *graph] {
        for (int i = 0; i < 100; ++i) {
            EXPECT_TRUE(arrayEqual(shared.feedForward(x), expected));
        }
        served.count_down();
        released.wait();
        EXPECT_TRUE(getWorkspaceManager().getAllWorkspacesForCurrentThread().empty());
    };
    const std::array<std::jthread, threads> workers{std::jthread{serve}, std::jthread{serve},
                                                    std::jthread{serve}};
    served.wait();
    EXPECT_GT(getWorkspaceManager().reservedBytes(), before);
    graph.reset();
    EXPECT_EQ(getWorkspaceManager().reservedBytes(), before);
    released.count_down();
}

TEST(Graph, RunsInTheDestructorOfAGlobal) {
    struct Global {
        ~Global() { std::_Exit(answer() == 6 ? 0 : 1); }  // NOLINT(bugprone-exception-escape)

        int answer() const {
            return graph.feedForward({{"a", full({1}, 2)}, {"b", full({1}, 1)}})
                .at("product")
                .item<int>();
        }

        Graph graph = diamond();
    };
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    const auto useAndExit = [] {
        static const Global global;
        global.answer();
        std::exit(2);  // NOLINT(concurrency-mt-unsafe)
    };
    EXPECT_EXIT(useAndExit(), ::testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace nd
