// The lengths that the model of a user's layers takes, and what `save` says of them.

#include "export_fixture.hpp"
#include "support/errors.hpp"

namespace nd {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

Graph graphAround(const std::function<NDArray(X)>& function) {
    Graph graph;
    graph.addInput("x").addLayer("mine",
                                 [=](const LayerCall& call) { return function(call.input()); });
    return graph;
}

auto isLimit(const char* input, std::size_t axis, int least, int most, const char* cause) {
    return ::testing::FieldsAre(input, axis, least, most, HasSubstr(cause));
}

TEST_F(Export, RefusesLengthsAboveThoseThatItHasChecked) {
    const Graph graph = graphAround([](X x) {
        return sum(x(Slice{}, Slice{std::max<std::int64_t>(0, x.shape()[1] - 100'000)}), 1);
    });
    EXPECT_THAT(
        onnx::save(file, graph, {ones({2, 8})}),
        ElementsAre(isLimit("x", 0, 1, 64, "trustLengths"), isLimit("x", 1, 1, 8, "trustLengths")));
    EXPECT_EQ(saved().output(0).type().tensor_type().shape().dim(0).dim_param(), "x_0");
    const Graph loaded = onnx::load(file);
    EXPECT_ERROR(loaded.feedForward(ones({2, 100'001})), Error, "x.shape[1] <= 8");
    EXPECT_ERROR(loaded.feedForward(ones({65, 8})), Error, "x.shape[0] <= 64");
    options = {};
    check("bounded", graph,
          {{{ones({2, 8})}, {full({2}, 8.F)}}, {{ones({64, 3})}, {full({64}, 3.F)}}});
}

TEST_F(Export, RefusesTheOneCombinationOfLengthsThatTakesABranch) {
    const Graph graph = graphAround([](X x) { return x.shape() == Shape{37, 11} ? -x : x * 2; });
    EXPECT_THAT(
        onnx::save(file, graph, {ones({2, 30})}),
        ElementsAre(isLimit("x", 0, 1, 64, "other steps"), isLimit("x", 1, 1, 30, "other steps")));
    EXPECT_ERROR(onnx::load(file).feedForward(ones({37, 11})), Error, "checked lengths");
    std::vector<DataSet> sets;
    for (const Shape& shape : {Shape{2, 30}, {37, 10}, {37, 12}, {36, 11}, {11, 30}}) {
        sets.push_back({{ones(shape)}, {full(shape, 2.F)}});
    }
    options = {};
    check("patchy", graph, sets);
}

TEST_F(Export, StatesTheShortestLengthThatTheLayersTake) {
    const Graph graph = graphAround([](X x) { return x(Slice{}, 5); });
    EXPECT_THAT(
        onnx::save(file, graph, {ones({2, 9})}),
        ElementsAre(isLimit("x", 0, 1, 64, "trustLengths"), isLimit("x", 1, 6, 9, "trustLengths")));
}

TEST_F(Export, GuardsAnInputOfWhichOnlyTheLengthCounts) {
    const Graph graph = graphAround([](X x) { return full({}, x.size() == 43 ? 1.F : 2.F); });
    onnx::save(file, graph, {ones({2})});
    EXPECT_EQ(onnx::load(file).feedForward(ones({42})).item<float>(), 2);
    EXPECT_THROW(onnx::load(file).feedForward(ones({43})), Error);
}

TEST_F(Export, HasNoBoundWhereLengthsAreTrusted) {
    EXPECT_THAT(
        onnx::save(file, graphAround([](X x) { return sum(x, 1); }), {ones({2, 8})}, options),
        ElementsAre());
    EXPECT_TRUE(arrayEqual(onnx::load(file).feedForward(ones({99, 500})), full({99}, 500.F)));
}

TEST_F(Export, TellsWhichAxesItHasFixedAndWhy) {
    Graph graph = graphAround([](X x) { return x / std::sqrt(x.shape()[1]); });
    graph.addLayer("dense", Dense{5, 2, random});
    EXPECT_THAT(onnx::save(file, graph, {ones({2, 3, 5})}, options),
                ElementsAre(isLimit("x", 1, 3, 3, "no one program"),
                            isLimit("x", 2, 5, 5, "no other length")));
    EXPECT_THAT(
        onnx::save(file, onnx::load(file), {ones({2, 3, 5})}),
        ElementsAre(isLimit("x", 1, 3, 3, "loaded model"), isLimit("x", 2, 5, 5, "loaded model")));
    EXPECT_THAT(onnx::save(file, graphAround([](X x) { return -x; }), {ones({1, 50'000})}),
                ElementsAre(isLimit("x", 0, 1, 64, "checked up to"),
                            isLimit("x", 1, 50'000, 50'000, "too long")));
    EXPECT_ERROR(onnx::load(file).feedForward(ones({1, 49'999})), Error, "(x_0, 50000)");
}

TEST_F(Export, ChecksAnInputAndItsMaskAtEqualLengths) {
    Graph graph;
    graph.addInput("x").addInput("mask");
    graph.addLayer("y", [](const LayerCall& call) { return sum(call.input(0) * call.input(1), 1); },
                   {"x", "mask"});
    const auto setOf = [](const Shape& shape) {
        return DataSet{{ones(shape), full(shape, 2.F)}, {full({shape[0]}, 2 * shape[1], Float32)}};
    };
    options = {};
    check("masked", graph, {setOf({2, 40}), setOf({64, 1}), setOf({1, 39})});
}

}  // namespace
}  // namespace nd
