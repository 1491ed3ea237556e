// The reference for an optimized model is the same model run node by node, whose operators the
// conformance cases check.

#include <random>
#include <thread>

#include <gmock/gmock.h>

#include <nd/nd.hpp>

#include "sample_models.hpp"
#include "support/checks.hpp"
#include "support/closeness.hpp"
#include "support/heap_probe.hpp"
#include "support/temp_folder.hpp"
#include "support/thread_limit.hpp"

namespace nd {
namespace {

using test::isNear;
using test::OnnxModel;
using Integers = OnnxModel::Integers;
using Arrays = std::map<std::string, NDArray>;

/// With all weights as inputs and all values as outputs, nothing can be folded or fused.
NDArray runUnoptimized(const OnnxModel& original, Arrays inputs) {
    OnnxModel model = original;
    model.proto.mutable_graph()->clear_initializer();
    for (const ::onnx::TensorProto& tensor : original.proto.graph().initializer()) {
        const NDArray& value = inputs[tensor.name()] = test::fromProto(tensor);
        model.input(tensor.name(), std::vector<OnnxModel::Dimension>(value.ndim(), ""),
                    value.dtype());
    }
    for (const ::onnx::NodeProto& node : original.proto.graph().node()) {
        model.output(node.output(0));
    }
    return model.load().feedForward(inputs).at(original.proto.graph().output(0).name());
}

void expectSameOptimized(const OnnxModel& model, const Arrays& inputs) {
    EXPECT_TRUE(isNear(model.load().feedForward(inputs).begin()->second,
                       runUnoptimized(model, inputs), 1e-4));
}

TEST(Optimization, KeepsTheResultsAtEachLengthInAnyOrder) {
    for (const auto& [name, model, shapeFor] : test::sampleModels()) {
        const Graph graph = model.load();
        for (const int length : {7, 7, 1, 90, 2, 7, 90}) {
            const NDArray x =
                Generator{static_cast<std::uint64_t>(length)}.normal(shapeFor(length));
            EXPECT_TRUE(isNear(graph.feedForward(x), runUnoptimized(model, {{"x", x}}), 1e-4))
                << name << " at " << length;
        }
    }
}

// The memory report names the step that made each array.
TEST(LoadedGraph, LeavesNoArrayToTheNodesThatItFuses) {
    const std::vector<std::vector<std::string>> fused{
        {"Gemm", "BatchNormalization", "Relu", "Tanh"},
        {"BatchNormalization", "Relu", "Clip", "Sigmoid"},
        {"Add"},
        {"Shape", "Concat", "Softmax", "Div", "Erf", "ReduceMean", "Add", "Pow"}};
    auto absent = fused.begin();
    for (const auto& [name, model, shapeFor] : test::sampleModels()) {
        const Graph graph = model.load();
        MemoryReport report{graph.workspace()};
        graph.feedForward(ones(shapeFor(9)));
        const test::TempFolder folder;
        report.save(folder / "report.html");
        const std::string page = test::readFile(folder / "report.html");
        EXPECT_THAT(page, ::testing::HasSubstr(", packed")) << name;
        for (const std::string& type : *absent++) {
            EXPECT_EQ(page.find(type), std::string::npos) << name << " has " << type;
        }
    }
}

TEST(Optimization, AResidualOrScaleMayBroadcastEitherWay) {
    Generator random{1};
    for (const char* const type : {"Add", "Mul"}) {
        for (const Shape& other : {Shape{}, Shape{4}, Shape{4, 1}, Shape{4, 1, 1},
                                   Shape{1, 4, 4, 4}, Shape{3, 4, 4, 4}, Shape{2, 1, 1, 1, 1}}) {
            SCOPED_TRACE(type + toString(other));
            for (const bool convolves : {false, true}) {
                OnnxModel m;
                const std::string y = m.node(
                    convolves ? "Conv" : "MatMul",
                    {m.input("x", {1, 4, 4, 4}),
                     m.constant(random.normal(convolves ? Shape{4, 4, 1, 1} : Shape{4, 4}))});
                m.output(m.node("Elu", {m.node(type, {m.constant(random.normal(other)), y})}));
                expectSameOptimized(m, {{"x", random.normal({1, 4, 4, 4})}});
            }
        }
    }
}

TEST(Optimization, AProductWithOneColumnTakesInABiasThatKeepsItsShape) {
    Generator random{1};
    for (const char* const product : {"MatMul", "Gemm"}) {
        for (const Shape& added : {Shape{}, {1}, {3}, {5, 1}, {1, 1, 1}}) {
            OnnxModel m;
            std::vector inputs{m.input("x", {5, 20}), m.constant(random.normal({20, 1}))};
            if (product == std::string{"Gemm"}) {
                inputs.push_back(m.constant(random.normal({1})));
            }
            m.output(m.node("Add", {m.constant(random.normal(added)), m.node(product, inputs)}));
            expectSameOptimized(m, {{"x", random.normal({5, 20})}});
        }
    }
}

TEST(Optimization, AttentionTakesAnyAxisRankAndMask) {
    struct Case {
        Shape q, k, v, mask;
        int axis;
    };
    Generator random{2};
    for (const Case& c :
         {Case{{2, 3, 5, 4}, {2, 3, 4, 6}, {2, 3, 6, 7}, {2, 1, 1, 6}, 3},
          Case{{5, 4}, {3, 4, 6}, {2, 1, 6, 7}, {5, 1}, -1},
          Case{{5, 4}, {4, 6}, {6, 7}, {5, 6}, 0}, Case{{1, 4}, {4, 6}, {6, 7}, {5, 6}, 1},
          Case{{4}, {4, 6}, {6}, {6}, -1}, Case{{0, 4}, {4, 6}, {6, 7}, {6}, -1}}) {
        SCOPED_TRACE(toString(c.q));
        OnnxModel m;
        Arrays inputs;
        const auto input = [&](const char* name, const Shape& shape) {
            inputs[name] = random.normal(shape);
            return m.input(name, std::vector<OnnxModel::Dimension>(shape.size(), ""));
        };
        std::string y = m.node("MatMul", {input("q", c.q), input("k", c.k)});
        y = m.node("Add", {input("mask", c.mask), m.node("Mul", {m.constant(full({}, 0.3f)), y})});
        y = m.node("Softmax", {y}, {{"axis", c.axis}});
        y = m.node("Where", {m.node("IsNaN", {y}), m.constant(zeros({})), y});
        m.output(m.node("MatMul", {y, input("v", c.v)}));
        inputs["mask"][0].assign(-std::numeric_limits<float>::infinity());
        expectSameOptimized(m, inputs);
    }
}

TEST(Optimization, ConvolutionsMayShareTheirWeightsOrNot) {
    Generator random{1};
    OnnxModel m;
    const std::string weights = m.constant(random.normal({16, 16, 3, 3}) / 12);
    std::string x = m.input("x", {1, 16, 20, 20});
    for (const int stride : {1, 2, 1, 2}) {
        x = m.node("Conv", {x, weights},
                   {{"strides", Integers{stride, stride}}, {"pads", Integers{1, 1, 1, 1}}});
    }
    expectSameOptimized(m.output(x), {{"x", random.normal({1, 16, 20, 20})}});
}

TEST(Optimization, TransposedConvolutionsTakeAnyWindow) {
    std::mt19937 dice{5};
    const auto between = [&](int least, int most) {
        return std::uniform_int_distribution<std::int64_t>{least, most}(dice);
    };
    Generator random{5};
    for (int round = 0; round < 150; ++round) {
        SCOPED_TRACE(round);
        Shape x{between(0, 3), between(1, 20)};
        Shape weights{x[1], between(1, 20)};
        Integers strides, dilations, before, after, extra, wanted;
        for (int axis = 0; axis <= round % 3; ++axis) {
            x.append(between(3, 6));
            weights.append(between(1, 4));
            strides.push_back(between(1, 3));
            dilations.push_back(between(1, 3));
            before.push_back(between(0, 1));
            after.push_back(between(0, 1));
            extra.push_back(between(0, static_cast<int>(strides.back()) - 1));
            wanted.push_back(between(1, 20));
        }
        before.insert(before.end(), after.begin(), after.end());
        OnnxModel m;
        const std::string input = m.input("x", std::vector<OnnxModel::Dimension>(x.size(), ""));
        const std::vector<std::string> inputs{input, m.constant(random.normal(weights)),
                                              m.constant(random.normal({weights[1]}))};
        m.output(round % 4 == 0 ? m.node("ConvTranspose", inputs,
                                         {{"strides", strides}, {"output_shape", wanted}})
                                : m.node("ConvTranspose", inputs,
                                         {{"strides", strides},
                                          {"dilations", dilations},
                                          {"pads", before},
                                          {"output_padding", extra}}));
        expectSameOptimized(m, {{"x", random.normal(x)}});
    }
}

// The inputs are cut into slabs of rows, of whole images, and of single rows.
TEST(Optimization, TransposedConvolutionsTakeLargeInputsAndWhatFollows) {
    Generator random{6};
    OnnxModel m;
    const auto perChannel = [&] { return m.constant(abs(random.normal({24})) + 0.5); };
    const std::string tied = m.constant(random.normal({24, 24, 4, 4}) / 20);
    std::string y = m.node("Conv", {m.input("x", {"n", 24, "h", "w"}), tied});
    y = m.node("ConvTranspose", {y, tied}, {{"strides", Integers{2, 2}}});
    y = m.node("ConvTranspose", {m.node("Elu", {y}), tied});
    y = m.node("BatchNormalization", {y, perChannel(), perChannel(), perChannel(), perChannel()});
    m.output(m.node("Add", {m.node("Relu", {y}), y}));
    for (const Shape& shape : {Shape{2, 24, 23, 22}, Shape{9, 24, 7, 6}, Shape{1, 24, 5, 200}}) {
        expectSameOptimized(m, {{"x", random.normal(shape)}});
    }
}

TEST(Optimization, SlicesOfAConvolutionsResultFeedAnyOperator) {
    Generator random{7};
    for (const int axis : {0, 1, 2, 3}) {
        SCOPED_TRACE(axis);
        OnnxModel m;
        const auto number = [&](std::int64_t value) { return m.constant(full({1}, value)); };
        const std::string y =
            m.node("Conv", {m.input("x", {4, 3, 6, 6}), m.constant(random.normal({4, 3, 3, 3}))});
        const std::string even =
            m.node("Slice", {y, number(0), number(4), number(axis), number(2)});
        const std::string last = m.node("Slice", {y, number(2), number(4), number(axis)});
        const std::string pooled = m.node("MaxPool", {last}, {{"kernel_shape", Integers{1, 1}}});
        const std::string gated = m.node("Mul", {m.node("Tanh", {even}), pooled});
        m.output(m.node("Flatten", {m.node("Concat", {even, gated}, {{"axis", 1}})}));
        expectSameOptimized(m, {{"x", random.normal({4, 3, 6, 6})}});
    }
}

TEST(Optimization, FoldsNoInfinityIntoWeights) {
    OnnxModel m;
    const std::string w = m.constant(array({{2.0f, 2.0f}, {1.0f, 1.0f}}));
    const std::string y = m.node("Gemm", {m.input("x", {1, 2}), w, m.constant(full({2}, INFINITY))},
                                 {{"beta", 0.0f}});
    m.output(m.node("Mul", {y, m.constant(full({}, -0x1p127f))}));
    EXPECT_VALUES(m.load().feedForward(array({{0.0f, 0.25f}})), -0x1p125, -0x1p125);
}

TEST(Optimization, LeavesALookalikeOfGeluAlone) {
    OnnxModel m;
    const auto number = [&](float value) { return m.constant(full({}, value)); };
    const std::string erf = m.node("Erf", {m.node("Div", {m.input("x", {9}), number(1.5f)})});
    m.output(m.node("Mul", {m.node("Mul", {"x", m.node("Add", {erf, number(1)})}), number(0.5f)}));
    const NDArray x = linspace(-2, 2, 9);
    EXPECT_TRUE(isNear(m.load().feedForward(x), x * (nd::erf(x / 1.5) + 1) / 2));
}

TEST(LoadedGraph, RunsWithoutTheHeapInLittleMoreThanTheLivePeak) {
    const test::ThreadLimit one{1};
    for (const auto& [name, model, shapeFor] : test::sampleModels()) {
        const Graph graph = model.load();
        const NDArray x = ones(shapeFor(64));
        const NDArray y = graph.feedForward(x);
        for (int i = 0; i < 3; ++i) {
            graph.feedForwardInto({x}, {y});
        }
        const test::HeapCounter heap;
        graph.feedForwardInto({x}, {y});
        EXPECT_EQ(heap.calls(), 0) << name;
        const WorkspaceStats stats = graph.workspace().stats();
        EXPECT_LE(stats.capacity * 100, stats.peakLiveBytes * 105) << name;
    }
}

TEST(LoadedGraph, GivesThreadsThatShareItTheSerialResult) {
    for (const test::SampleModel& sample : test::sampleModels()) {
        std::optional<Graph> graph;
        std::thread{[&] { graph = sample.model.load(); }}.join();
        const auto work = [&](int length) {
            const NDArray x = Generator{3}.normal(sample.shapeFor(length));
            const NDArray expected = sample.model.load().feedForward(x);
            for (int i = 0; i < 20 && graph; ++i) {
                EXPECT_TRUE(arrayEqual(graph->feedForward(x), expected)) << sample.name;
            }
        };
        const std::jthread first{work, 5};
        const std::jthread second{work, 33};
    }
}

TEST(LoadedGraph, KeepsNothingForEachOfTwoThousandWidths) {
    OnnxModel m;
    m.output(m.node("Conv", {m.input("x", {1, 2, "n"}), m.constant(ones({4, 2, 3}))}));
    const Graph graph = m.load();
    const auto widest = [&] {
        graph.workspace().trim();
        for (int i = 0; i < 3; ++i) {
            graph.feedForward(ones({1, 2, 2002}));
        }
        return graph.workspace().stats().capacity;
    };
    const std::size_t before = widest();
    for (int width = 3; width < 2003; ++width) {
        ASSERT_TRUE(
            arrayEqual(graph.feedForward(ones({1, 2, width})), full({1, 4, width - 2}, 6.0f)));
        ASSERT_LE(graph.workspace().stats().capacity, 2 * before);
    }
    EXPECT_EQ(widest(), before);
}

TEST(LoadedGraph, CanHaveLayersTrainedOnTopOfIt) {
    OnnxModel m;
    m.output(m.node("Neg", {m.input("x", {1, 2})}));
    Graph graph = m.load();
    graph.addLayer("head", Dense{2, 1});
    graph.setOutputs({"head"});
    NDArray x = array({{1.0f, 2.0f}});
    graph.feedForward(x, true).backward();
    EXPECT_VALUES(graph.parameters().at("head.weight").grad(), -1, -2);
    EXPECT_ERROR(graph.feedForward(x.setRequiresGrad(), true), Error,
                 "has no gradient, but input \"x\"");
}

}  // namespace
}  // namespace nd
