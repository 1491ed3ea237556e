// Users' own layers in real time. `feedForward` is the reference.

#include <functional>
#include <random>
#include <thread>

#include <nd/nd.hpp>

#include "support/checks.hpp"
#include "support/closeness.hpp"
#include "support/realtime_runs.hpp"

namespace nd {
namespace {

using ::testing::HasSubstr;
using Function = std::function<NDArray(const NDArray&)>;
using Shapes = std::vector<Shape>;

Graph graphOf(const Function& function) {
    Graph graph;
    graph.addInput("x").addLayer("first", Activation{Activation::Tanh});
    graph.addLayer("mine", [function](const LayerCall& call) { return function(call.input()); });
    return graph;
}

std::vector<NDArray> randomArrays(const Shapes& shapes) {
    Generator random{5};
    std::vector<NDArray> arrays;
    for (const Shape& shape : shapes) {
        arrays.push_back(random.normal(shape));
    }
    return arrays;
}

RealtimeGraph prepare(const Graph& graph, const Shapes& largest,
                      const RealtimeOptions& options = {}) {
    std::vector<NDArray> examples;
    for (const Shape& shape : largest) {
        examples.push_back(zeros(shape));
    }
    return {graph, examples, options};
}

void expectAgrees(const Graph& graph, RealtimeGraph& model, const Shapes& shapes) {
    SCOPED_TRACE(::testing::PrintToString(shapes));
    const std::vector<NDArray> inputs = randomArrays(shapes);
    NDArray y;
    graph.feedForward(inputs, {&y, 1});
    EXPECT_TRUE(test::isNear(test::runInRealTime(model, inputs, {y})[0], y, 1e-4));
}

void expectRefused(RealtimeGraph& model, const Shapes& shapes, RunStatus status, const char* text) {
    const std::vector<NDArray> inputs = randomArrays(shapes);
    const NDArray room = empty({4096});
    const RealtimeOutput output{room};
    EXPECT_EQ(model.run(std::vector<RealtimeInput>(inputs.begin(), inputs.end()), {&output, 1}),
              status);
    EXPECT_THAT(model.message(), HasSubstr(text));
}

/// The lengths 13 and 21 are not among those that are probed.
void expectAgreesAtAnyLength(const Graph& graph) {
    RealtimeGraph model = prepare(graph, {{3, 60, 4}});
    for (const auto& [batch, steps] : {std::pair{3, 60}, {1, 1}, {2, 21}, {3, 2}, {1, 13}}) {
        expectAgrees(graph, model, {{batch, steps, 4}});
    }
}

/// Causal attention as a user would write it.
class Head final : public Layer {
    NDArray compute(const LayerCall& call) override {
        const NDArray& x = call.input();
        const std::int64_t steps = x.shape()[1];
        const NDArray in = x + positions_[Slice{0, steps}];
        const std::vector<NDArray> parts = split(project_(call, in), 2, -1);
        const NDArray heads = swapAxes(reshape(parts[0], {x.shape()[0], steps, 2, 2}), 1, 2);
        const NDArray scores = matmul(heads, swapAxes(heads, 2, 3));
        const NDArray seen = expandDims(arange(steps), {1}) >= arange(steps);
        const NDArray mixed = matmul(softmax(where(seen, scores, -1e9)), heads);
        NDArray y = reshape(swapAxes(mixed, 1, 2), x.shape());
        y += parts[1];
        return y;
    }

    NDArray positions_ = addParameter("positions", Generator{2}.normal({300, 4}));
    Sublayer<Dense> project_ = addLayer("project", Dense{4, 8});
};

class Block final : public Layer {
    NDArray compute(const LayerCall& call) override {
        const WorkspaceScope scope = call.workspaces().notifyScopeEntered(ArrayType::FfWorkingMem);
        const NDArray y = norm_(call, call.input() + head_(call, call.input()));
        return call.workspaces().leverageTo(ArrayType::Activations, inner_.feedForward(y));
    }

    Sublayer<Head> head_ = addLayer("head", Head{});
    Sublayer<LayerNorm> norm_ = addLayer("norm", LayerNorm{4});
    Graph inner_ = graphOf([](const NDArray& x) { return -x; });
};

TEST(Tracing, RunsNestedLayersAtAnyLength) {
    Graph graph;
    graph.addInput("x").addLayer("block", std::make_shared<Block>());
    expectAgreesAtAnyLength(graph);
}

TEST(Tracing, CopiesTheParametersAndLeavesTheGraphsWorkspaceAlone) {
    Graph graph;
    graph.addInput("x").addLayer("y", Dense{1, 1, Bias::No});
    graph.loadParameters({{"y.weight", array({{2.0f}})}});
    const NDArray x = array({3.0f});
    RealtimeGraph model{graph, {x}};
    graph.loadParameters({{"y.weight", array({{5.0f}})}});
    EXPECT_VALUES(test::runInRealTime(model, {x}, {x})[0], 6);
    EXPECT_EQ(graph.workspace().stats().cycles, 0);
}

NDArray hostMask(std::int64_t steps) {
    NDArray mask = zeros({steps, steps});
    auto* const data = mask.data<float>();
    for (std::int64_t i = 0; i < steps * steps; ++i) {
        data[i] = i % steps <= i / steps ? 0.125f : 0;
    }
    return mask;
}

TEST(Tracing, FollowsWhatALayerDoesWithLengths) {
    using X = const NDArray&;
    const std::vector<Function> functions{
        [](X x) { return reshape(x, {x.shape()[0] * x.shape()[1], 4}); },
        [](X x) { return sum(x, 1) / x.shape()[1]; },
        [](X x) { return x / sqrt(full({}, static_cast<float>(x.shape()[1]))); },
        [](X x) { return x(Slice{}, x.shape()[1] - 1); },
        [](X x) { return x(Slice{}, Slice{x.shape()[1] / 2}); },
        [](X x) { return matmul(tril(ones({x.shape()[1], x.shape()[1]})), x); },
        [](X x) { return matmul(eye(x.shape()[1]) + hostMask(x.shape()[1]), x); },
        [](X x) { return attention(x, x, x, {.heads = 2, .causal = true}); },
        [](X x) {
            const NDArray y = maxPool(swapAxes(x, 1, 2), {.size = 3, .stride = 5, .padding = 1});
            return reshape(y, {y.size()}) + arange(y.size());
        },
    };
    for (std::size_t i = 0; i < functions.size(); ++i) {
        SCOPED_TRACE(i);
        expectAgreesAtAnyLength(graphOf(functions[i]));
    }
}

TEST(Tracing, FollowsWritesThroughAllViews) {
    expectAgreesAtAnyLength(graphOf([](const NDArray& x) {
        const NDArray y = emptyLike(x);
        const NDArray earlier = flip(y, {1});
        y(ellipsis, Slice{0, 3}).assign(x(ellipsis, Slice{1, 4}));
        y(ellipsis, 3).assign(2);
        const NDArray before = y.dup();
        y(Slice{}, -1) *= x(0, 0);
        y += 1;
        swapAxes(earlier, 0, 2)[1](0, ellipsis) -= 3;
        const NDArray table = array({1.0f, 2.0f, 3.0f, 4.0f});
        table += max(x, {0, 1});
        const NDArray spread = zerosLike(x);
        spread.assign(table);
        return earlier * before + spread;
    }));
}

TEST(Tracing, SeesEachUseOfElementsThatAPointerChanges) {
    expectAgreesAtAnyLength(graphOf([](const NDArray& x) {
        const NDArray factor = ones({1});
        auto* const data = factor.data<float>();
        const NDArray y = x * factor;
        *data = 3;
        return y + factor;
    }));
}

TEST(Tracing, AllowsACacheThatTheFirstCallFills) {
    NDArray cache;
    expectAgreesAtAnyLength(graphOf([&](const NDArray& x) {
        cache = cache.defined() ? cache : sin(arange(4.0f)).detach();
        return x * cache;
    }));
}

TEST(Tracing, FixesALengthOnWhichTheStepsDepend) {
    const std::vector<Function> functions{
        [](const NDArray& x) { return x.shape()[1] % 3 == 0 ? -x : x; },
        [](const NDArray& x) { return x / std::sqrt(x.shape()[1]); },
        [](const NDArray& x) { return x.shape() == Shape{1, 2} ? -x : x; },
        [](const NDArray& x) { return x.shape()[1] == 6 ? x * sum(x).item<float>() : x; },
        [](const NDArray& x) {
            const NDArray y = emptyLike(x);
            for (std::int64_t t = 0; t < x.shape()[1]; ++t) {
                y(Slice{}, t).assign(t == 0 ? x(Slice{}, t) : x(Slice{}, t) + y(Slice{}, t - 1));
            }
            return y;
        },
    };
    for (const Function& function : functions) {
        const Graph graph = graphOf(function);
        RealtimeGraph model = prepare(graph, {{3, 8}});
        expectAgrees(graph, model, {{2, 8}});
        expectRefused(model, {{2, 7}}, RunStatus::WrongArguments, "must have the shape (x_0, 8)");
    }
}

TEST(Tracing, RefusesExactlyTheLengthsAtWhichTheCodeDoesSomethingElse) {
    using X = const NDArray&;
    const auto isOdd = [](X x) { return x.shape() == Shape{6, 21}; };
    const std::vector<Function> functions{
        [&](X x) { return isOdd(x) ? -x : x; },
        [&](X x) { return x * (isOdd(x) ? 3 : 2); },
        [&](X x) { return x + (isOdd(x) ? 0 : x.size()); },
        [&](X x) { return matmul(x, hostMask(x.shape()[1])) * full({}, isOdd(x) ? 0.5F : 1); },
        [&](X x) {
            const NDArray mask = hostMask(x.shape()[1]);
            *mask.data<float>() = isOdd(x) ? 5 : 1;
            return matmul(x, mask);
        },
        [&](X x) { return isOdd(x) ? x * sum(x).item<float>() : x; },
        [&](X x) { return isOdd(x) ? throw std::runtime_error{"odd"} : x; },
    };
    for (const Function& function : functions) {
        const Graph graph = graphOf(function);
        RealtimeGraph model = prepare(graph, {{13, 40}});
        expectRefused(model, {{6, 21}}, RunStatus::Failed, "at these lengths the layers");
        for (const Shape& shape : {Shape{6, 20}, {6, 22}, {5, 21}, {7, 21}, {1, 1}, {13, 40}}) {
            expectAgrees(graph, model, {shape});
        }
    }
}

TEST(Tracing, FixesAnAxisThatIsTooLongToCheckUnlessLengthsAreTrusted) {
    const Graph graph = graphOf([](const NDArray& x) { return x.shape()[1] == 1234 ? -x : x; });
    RealtimeGraph model = prepare(graph, {{3, 200'000}});
    expectAgrees(graph, model, {{2, 200'000}});
    expectRefused(model, {{1, 1234}}, RunStatus::Failed, "set trustLengths");

    RealtimeGraph trusting = prepare(graph, {{3, 200'000}}, {.trustLengths = true});
    expectAgrees(graph, trusting, {{1, 4321}});
}

TEST(Tracing, RefusesOnlyTheLengthsZeroAndOneIfThoseAreSpecial) {
    const Graph graph = graphOf([](const NDArray& x) { return x.size() == 1 ? x : -x; });
    RealtimeGraph model = prepare(graph, {{9}});
    expectAgrees(graph, model, {{2}});
    expectRefused(model, {{1}}, RunStatus::Failed, "x.shape[0] >= 2");

    const Graph dividing = graphOf([](const NDArray& x) { return x * (x.size() / x.shape()[0]); });
    RealtimeGraph other = prepare(dividing, {{9, 2}});
    expectRefused(other, {{0, 2}}, RunStatus::Failed, "not prepared for an empty axis");
}

TEST(Tracing, TiesAxesThatChangeOnlyTogether) {
    Graph graph;
    graph.addInput("x").addInput("mask");
    graph.addLayer("y", MultiHeadAttention{4, 2, {.masked = true}}, {"x", "mask"});
    RealtimeGraph model = prepare(graph, {{4, 4, 4}, {4, 4}});
    for (const auto& [batch, steps] : {std::pair{1, 3}, {3, 2}, {4, 1}, {0, 2}, {2, 0}}) {
        expectAgrees(graph, model, {{batch, steps, 4}, {batch, steps}});
    }
    expectRefused(model, {{2, 3, 4}, {1, 3}}, RunStatus::WrongArguments,
                  R"(is 2 in input "x", but 1 in input "mask")");
}

TEST(Tracing, OpensAxesThatChangeInProportion) {
    Graph graph;
    graph.addInput("x").addInput("skip");
    graph.addLayer("conv", Conv{1, 1, {3}, {.stride = 4, .padding = 1}}, {"x"});
    graph.addLayer("y", Add{}, {"conv", "skip"});
    RealtimeGraph model = prepare(graph, {{2, 1, 40}, {2, 1, 10}});
    expectAgrees(graph, model, {{1, 1, 11}, {1, 1, 3}});
}

TEST(Tracing, NamesALayerThatNoProgramCanHoldAndTheCause) {
    const auto expectError = [](const Function& function, const std::string& cause) {
        EXPECT_ERROR((RealtimeGraph{graphOf(function), {ones({3})}}), Error, "\"mine\": " + cause);
    };
    using X = const NDArray&;
    expectError([](X x) { return x * sum(x).item<float>(); }, "item: it reads elements");
    expectError([](X x) { return x * x.data<const float>()[0]; }, "data: it reads elements");
    expectError([](X x) { return x * x.toVector<float>()[0]; }, "toVector: it reads elements");
    expectError([](X x) { return nonzero(x)[0]; }, "nonzero: it reads elements");
    expectError([](X x) { return extract(x > 0, x); }, "extract: it reads elements");
    expectError([](X x) { return x * allClose(x, x); }, "allClose: it reads elements");
    expectError([](X x) { return x * arrayEqual(x, x); }, "arrayEqual: it reads elements");
    expectError([](X x) { return x + Generator{1}.normal({3}); }, "Generator: it draws random");
    expectError(
        [](X x) {
            try {
                return x * x[0].item<float>();
            } catch (const Error&) {
                return x;
            }
        },
        "item: it reads elements");
    expectError(
        [](X x) {
            const NDArray y = zerosLike(x);
            const auto* const data = y.data<const float>();
            y.assign(x);
            return x * *data;
        },
        "assign: it writes to an array whose data() it took");

    expectError([](X x) { return exp(x, Out{broadcastTo(-x, {2, 3})[0]}); },
                "exp: it writes through");

    const NDArray total = zeros({3});
    std::array<float, 3> own{};
    expectError([&](X x) { return add(total, x, Out{total}); }, "add: it writes to an array that");
    expectError([&](X x) { return x + ++*total.data<float>(); }, "data: it writes to an array");
    expectError([&](X x) { return exp(x, Out{wrap(own.data(), {3})}); }, "exp: it writes to an");
    EXPECT_VALUES(total + wrap(own.data(), {3}), 0, 0, 0);

    NDArray last;
    expectError([&](X x) { return last = -x; }, "it keeps an array that depends on the inputs");
    int calls = 0;
    expectError([&](X x) { return x + ++calls; }, "it computes something else from call to call");
    expectError([&](X x) { return ++calls % 2 == 0 ? -x : exp(x); }, "it computes something else");
    expectError(
        [](X x) {
            NDArray y;
            std::thread{[&] { y = exp(x); }}.join();
            return x + y;
        },
        "it computes something else");
}

TEST(Tracing, AgreesOnRandomChainsOfOps) {
    using X = const NDArray&;
    const std::vector<Function> links{
        [](X x) { return tanh(x) * 2 - 1; },
        [](X x) { return moveAxis(x, 0, -1); },
        [](X x) { return flip(x, {1}); },
        [](X x) { return x(Slice{}, Slice{.step = 2}); },
        [](X x) { return reshape(x, {x.shape()[0] * x.shape()[1], 1, -1}); },
        [](X x) { return concatenate({x, -x}, 1); },
        [](X x) { return pad(x, {0, 1, 0}, {1, 0, 0}, PadMode::Edge); },
        [](X x) { return tile(x, {1, 1, 2}); },
        [](X x) { return repeat(x, 2, 0); },
        [](X x) { return x + takeAt(x, {argmax(x(Slice{}, 0, 0)), array({-1})}); },
        [](X x) { return triu(x); },
        [](X x) { return x - mean(x, 1, KeepDims::Yes); },
        [](X x) { return x + var(x, 0) + logsumexp(x); },
        [](X x) { return cumsum(x, 1) / 4; },
        [](X x) { return softmax(x, 0); },
        [](X x) { return layerNorm(x, {}, {}, 0.1); },
        [](X x) { return instanceNorm(x, {}, {}, 1, 0.1); },
        [](X x) { return sort(x, 1); },
        [](X x) { return tanh(matmul(x, swapAxes(x, 1, 2))); },
        [](X x) { return take(x, arange(x.shape()[1]) * -1, 1); },
        [](X x) { return astype(astype(x, DType::Float64) + arange(x.shape()[2]), x.dtype()); },
        [](X x) { return broadcastTo(x(Slice{}, Slice{0, 1}), x.shape()); },
        [](X x) { return asContiguous(x); },
        [](X x) {
            const NDArray y = x.dup();
            y(Slice{}, 0) += x(Slice{}, -1);
            return y;
        },
    };
    std::mt19937 random{1};
    for (int round = 0; round < 40; ++round) {
        std::array<std::size_t, 4> chain{};
        std::ranges::generate(chain, [&] { return random() % links.size(); });
        SCOPED_TRACE(::testing::PrintToString(chain));
        const Graph graph = graphOf([&](NDArray x) {
            for (const std::size_t link : chain) {
                x = links[link](x);
            }
            return x;
        });
        RealtimeGraph model = prepare(graph, {{3, 6, 2}});
        for (int run = 0; run < 4; ++run) {
            expectAgrees(graph, model, {{1 + random() % 3, 1 + random() % 6, 1 + random() % 2}});
        }
    }
}

}  // namespace
}  // namespace nd
