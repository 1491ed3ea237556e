// What tests/peers/model_cases.py cannot compare with another runtime: gradients, faults and
// limits.

#include <nd/nd.hpp>

#include "support/checks.hpp"
#include "support/errors.hpp"
#include "support/gradients.hpp"
#include "support/onnx_model.hpp"

namespace nd {
namespace {

using test::OnnxModel;

/// h = tanh(h w), so many times.
OnnxModel recurrence(const NDArray& weights) {
    OnnxModel m;
    const std::string w = m.constant(weights);
    OnnxModel body = m.body();
    body.input("turn", {}, DType::Int64);
    body.output(body.input("goes_on", {}, DType::Bool));
    body.output(body.node("Tanh", {body.node("MatMul", {body.input("h", {}), w})}));
    m.output(m.node("Loop", {m.input("turns", {}, DType::Int64), "",
                             m.input("x", {"n", "m"}, weights.dtype())}));
    m.attach("body", body);
    return m;
}

NDArray afterTurns(const Graph& graph, std::int64_t turns, const NDArray& x,
                   bool training = false) {
    NDArray y;
    graph.feedForward({full({}, turns, graph.device()), x.to(graph.device())}, {&y, 1}, training);
    return y;
}

TEST(ControlFlow, ALoopGivesGradientsToItsInputsAndToTheWeightsThatItCaptures) {
    Generator random{1};
    const std::string bytes =
        recurrence(random.normal({3, 3}, 0, 1, DType::Float64)).proto.SerializeAsString();
    const Graph graph = onnx::parse(std::as_bytes(std::span{bytes}), {.trainable = true});
    const NDArray x = random.normal({2, 3}, 0, 1, DType::Float64);
    x.setRequiresGrad(true);
    test::expectRightGradients({x, graph.parameters().begin()->second},
                               [&] { return afterTurns(graph, 3, x, true); });
}

TEST(ControlFlow, ALoopRunsInTheMemoryOfOneTurn) {
    const NDArray weights = Generator{1}.normal({128, 128}, 0, 0.1);
    const Graph graph = recurrence(weights).load();
    NDArray expected = Generator{2}.normal({8, 128});
    const NDArray y = afterTurns(graph, 50, expected);
    for (int turn = 0; turn < 50; ++turn) {
        expected = tanh(matmul(expected, weights));
    }
    EXPECT_TRUE(test::isNear(y, expected, 1e-3));
    EXPECT_LT(graph.workspace().stats().peakLiveBytes, sizeof(float) * 8 * 8 * 128);
}

TEST(ControlFlow, ALoopThatCollectsASliceDoesNotKeepWhatItIsCutFrom) {
    OnnxModel m;
    OnnxModel body = m.body();
    body.input("turn", {}, DType::Int64);
    body.output(body.input("goes_on", {}, DType::Bool));
    const std::string next = body.node("Neg", {body.input("h", {})});
    body.output(next).output(
        body.node("Slice", {next, body.constant(array({0})), body.constant(array({1}))}));
    m.node("Loop", {m.input("turns", {}, DType::Int64), "", m.input("x", {"n"})});
    m.output(m.nextOutput("firsts")).attach("body", body);
    const Graph graph = m.load();
    const NDArray firsts = afterTurns(graph, 101, ones({10000}));
    EXPECT_VALUES(slice(firsts, {99, 101}, 0), 1, -1);
    EXPECT_LT(graph.workspace().stats().peakLiveBytes, sizeof(float) * 10000 * 4);
}

TEST(ControlFlow, AFailureInABodyNamesBothNodesAndLeavesTheModelUsable) {
    const Graph graph = recurrence(eye(3)).load();
    EXPECT_THAT(test::messageOf([&] { return afterTurns(graph, 2, ones({1, 4})); }),
                ::testing::ContainsRegex(R"(\(Loop\): node .*MatMul.*inner dimensions differ)"));
    EXPECT_VALUES(afterTurns(graph, 0, ones({1, 2})), 1, 1);
}

TEST(ControlFlow, ABranchThatIsNotTakenMayBeWrong) {
    OnnxModel m;
    const std::string table = m.constant(array({1.0f, 2.0f}));
    m.output(m.node("If", {m.input("c", {}, DType::Bool)}));
    for (const auto& [branch, index] : {std::pair{"then_branch", 1}, {"else_branch", 5}}) {
        OnnxModel body = m.body();
        m.attach(branch, body.output(body.node("Gather", {table, body.constant(full({}, index))})));
    }
    const Graph graph = m.load();
    EXPECT_VALUES(graph.feedForward(full({}, true)), 2);
    EXPECT_ERROR(graph.feedForward(full({}, false)), Error, "index 5 is out of range");
}

TEST(ControlFlow, WhatABodyLacksIsListedAtLoad) {
    OnnxModel m;
    m.output(m.node("If", {m.input("c", {}, DType::Bool)}));
    for (const auto& [branch, type] :
         {std::pair{"then_branch", "StringSplit"}, {"else_branch", "ImageDecoder"}}) {
        OnnxModel body = m.body();
        m.attach(branch, body.output(body.node(type, {"c"})));
    }
    EXPECT_ERROR(m.load(), Error, "operator ImageDecoder; operator StringSplit");
}

TEST(ControlFlow, IsRefusedByNameInRealTimeAndInASavedModel) {
    const std::string bytes = recurrence(eye(3)).proto.SerializeAsString();
    const Graph graph = onnx::parse(std::as_bytes(std::span{bytes}));
    const std::vector examples{full({}, 2, DType::Int64), ones({1, 3})};
    EXPECT_ERROR((RealtimeGraph{graph, examples}), Error, "(Loop)");
    EXPECT_ERROR(onnx::save("never_written.onnx", graph, examples), Error, "(Loop)");
}

/// Each function calls the next twice, and the last calls the first, or doubles.
OnnxModel withFunctions(int count, bool isCircular) {
    OnnxModel m;
    const auto call = [](OnnxModel& caller, int number, const std::string& x) {
        const std::string y = caller.node("f" + std::to_string(number), {x});
        caller.proto.mutable_graph()->mutable_node()->rbegin()->set_domain("own");
        return y;
    };
    m.output(call(m, 0, m.input("x", {1})));
    for (int i = 0; i < count; ++i) {
        OnnxModel body;
        ::onnx::FunctionProto& function = *m.proto.add_functions();
        function.set_domain("own");
        function.set_name("f" + std::to_string(i));
        function.add_input("x");
        function.add_output(i + 1 < count ? call(body, i + 1, call(body, i + 1, "x"))
                            : isCircular  ? call(body, 0, "x")
                                          : body.node("Add", {"x", "x"}));
        *function.mutable_node() = body.proto.graph().node();
    }
    return m;
}

TEST(Functions, AreInlinedUnlessTheyCallThemselvesOrMultiplyPastTheLimit) {
    EXPECT_VALUES(withFunctions(4, false).load().feedForward(ones({1})), 256);
    EXPECT_ERROR(withFunctions(2, true).load(), Error, "nest more than 64 deep");
    EXPECT_ERROR(withFunctions(60, false).load(), Error, "inline more than 262144 nodes");
}

Graph drawing(const char* type, const std::vector<OnnxModel::Attribute>& attributes) {
    OnnxModel m;
    return m.output(m.node(type, {m.input("x", {"n", "m"})}, attributes)).load();
}

// The bounds are five standard errors.
TEST(RandomOperators, FollowTheirDistributions) {
    const NDArray like = zeros({100, 100});
    const NDArray normal =
        drawing("RandomNormalLike", {{"mean", 3.0f}, {"scale", 2.0f}, {"seed", 1.0f}})
            .feedForward(like);
    EXPECT_NEAR(mean(normal).item<double>(), 3, 0.1);
    EXPECT_NEAR(stddev(normal).item<double>(), 2, 0.071);
    const NDArray uniform =
        drawing("RandomUniformLike", {{"low", -1.0f}, {"seed", 1.0f}}).feedForward(like);
    EXPECT_NEAR(mean(uniform < 0.5).item<double>(), 0.75, 0.022);
    EXPECT_GE(min(uniform).item<double>(), -1);
    EXPECT_NEAR(mean(drawing("Bernoulli", {{"seed", 1.0f}}).feedForward(like + 0.2)).item<double>(),
                0.2, 0.02);
    const NDArray picks = drawing("Multinomial", {{"sample_size", 10000}, {"seed", 1.0f}})
                              .feedForward(log(array({{1.0f, 0.0f, 3.0f}})));
    EXPECT_EQ(picks.dtype(), DType::Int32);
    EXPECT_NEAR(mean(picks == 2).item<double>(), 0.75, 0.022);
    EXPECT_FALSE(any(picks == 1).item<bool>());
}

TEST(RandomOperators, GoOnFromRunToRunAndRepeatOnlyWithASeed) {
    const NDArray like = zeros({2, 8});
    const Graph seeded = drawing("RandomNormalLike", {{"seed", 7.0f}});
    const NDArray first = seeded.feedForward(like);
    EXPECT_FALSE(any(seeded.feedForward(like) == first).item<bool>());
    EXPECT_TRUE(arrayEqual(drawing("RandomNormalLike", {{"seed", 7.0f}}).feedForward(like), first));
    EXPECT_FALSE(arrayEqual(drawing("RandomNormalLike", {}).feedForward(like),
                            drawing("RandomNormalLike", {}).feedForward(like)));
}

}  // namespace
}  // namespace nd
