// States and directions. network_layers_test.cpp holds the plain layers to their equations.

#include <nd/nd.hpp>

#include "support/checks.hpp"
#include "support/gradients.hpp"
#include "support/realtime_runs.hpp"

namespace nd {
namespace {

using test::isNear;

struct RecurrentLayers : ::testing::TestWithParam<int> {
    static int parts() { return GetParam(); }

    /// Two inputs, and a width of 3. All have the same weights for their first direction.
    static std::shared_ptr<RecurrentLayer> make(const RecurrentOptions& options = {}) {
        Generator random{1};
        if (parts() == 2) {
            return std::make_shared<LSTM>(2, 3, options, random, DType::Float64);
        }
        return std::make_shared<GRU>(2, 3, options, random, DType::Float64);
    }

    static NDArray stateOf(int width) {
        return Generator{3}.normal({parts(), 2, width}, 0, 1, DType::Float64);
    }

    const NDArray x = Generator{2}.normal({2, 4, 2}, 0, 1, DType::Float64);
};

TEST_P(RecurrentLayers, GoOnFromAStateInPiecesAndBySteps) {
    const auto layer = make();
    const NDArray whole = layer->forward(x);
    const NDArray middle = layer->run(x(Slice{}, Slice{0, 1})).state;
    const auto [rest, last] = layer->run(x(Slice{}, Slice{1}), middle);
    EXPECT_TRUE(isNear(rest, whole(Slice{}, Slice{1}), 1e-12));
    NDArray state;
    for (int t = 0; t < 4; ++t) {
        state = layer->step(x(Slice{}, t), state);
        EXPECT_TRUE(isNear(state[0], whole(Slice{}, t), 1e-12));
    }
    EXPECT_TRUE(isNear(state, last, 1e-12));
    EXPECT_TRUE(arrayEqual(layer->run(x(Slice{}, Slice{0, 0}), last).state, last));
}

TEST_P(RecurrentLayers, InBothDirectionsAreTwoLayersOfWhichOneReadsBackward) {
    const auto both = make({.direction = Direction::Both});
    const auto second = make();
    for (const auto& [name, parameter] : second->parameters()) {
        parameter.assign(stopGradient(both->parameters().at(name + "_reverse")));
    }
    const NDArray state = stateOf(6);
    const auto ahead = make()->run(x, state(ellipsis, Slice{0, 3}));
    const auto back = second->run(flip(x, {1}), state(ellipsis, Slice{3}));
    const auto [outputs, last] = both->run(x, state);
    EXPECT_TRUE(isNear(outputs, concatenate({ahead.outputs, flip(back.outputs, {1})}, -1), 1e-12));
    EXPECT_TRUE(isNear(last, concatenate({ahead.state, back.state}, -1), 1e-12));
    EXPECT_TRUE(isNear(make({Steps::Last, Direction::Reverse})->forward(x),
                       make({Steps::Last})->forward(flip(x, {1})), 1e-12));
}

TEST_P(RecurrentLayers, HaveTheGradientsOfFiniteDifferencesThroughTheirStates) {
    const auto layer = make({.direction = Direction::Both});
    const NDArray state = stateOf(6).setRequiresGrad();
    const NDArray steps = x(Slice{}, Slice{0, 2}).dup().setRequiresGrad();
    test::expectRightGradients({state, steps, layer->parameters().at("hidden_weight_reverse")},
                               [&] {
                                   const auto [outputs, last] = layer->run(steps, state);
                                   return concatenate({ravel(outputs), ravel(last)});
                               });
}

TEST_P(RecurrentLayers, RunInRealTimeWithEachOption) {
    for (const Direction direction : {Direction::Forward, Direction::Reverse, Direction::Both}) {
        for (const Steps steps : {Steps::All, Steps::Last, Steps::State}) {
            Graph graph;
            graph.addInput("x").addInput("state");
            graph.addLayer("y", make({steps, direction, true}), {"x", "state"});
            const std::vector inputs{x, stateOf(direction == Direction::Both ? 6 : 3)};
            const NDArray y = graph.feedForward({{"x", x}, {"state", inputs[1]}}).at("y");
            RealtimeGraph model{graph, inputs};
            EXPECT_TRUE(isNear(test::runInRealTime(model, inputs, {y})[0], y, 1e-12));
        }
    }
}

TEST_P(RecurrentLayers, FeedTheirStateBackInRealTime) {
    Graph graph;
    graph.addInput("x").addInput("state");
    graph.addLayer("next", make({.steps = Steps::State, .takesState = true}), {"x", "state"});
    graph.addLayer("y", make({.takesState = true}), {"x", "state"}).setOutputs({"y", "next"});
    const NDArray whole = make()->run(x, stateOf(3)).outputs;
    RealtimeGraph model{graph, {x, stateOf(3)}, {.feedback = {{"next", "state"}}}};
    for (const Slice& block : {Slice{0, 1}, Slice{1, 4}}) {
        const NDArray y = whole(Slice{}, block);
        EXPECT_TRUE(
            isNear(test::runInRealTime(model, {x(Slice{}, block).dup()}, {y})[0], y, 1e-12));
    }
}

TEST_P(RecurrentLayers, NameWhatIsWrong) {
    EXPECT_ERROR(make()->run(x, stateOf(6)), Error, "for a batch of 2, the state must be floating");
    EXPECT_ERROR(make()->step(x), Error, "the shape of a step must be (batch, 2)");
    EXPECT_ERROR(make({.direction = Direction::Both})->step(x[0]), Error, "the whole sequence");
}

INSTANTIATE_TEST_SUITE_P(PartsOfTheState, RecurrentLayers, ::testing::Values(1, 2));

}  // namespace
}  // namespace nd
