// Saving layers, graphs and loaded models, and what the file then says of them.

#include <regex>
#include <set>

#include "export_fixture.hpp"
#include "support/errors.hpp"

namespace nd {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

TEST_F(Export, KeepsEachBuiltInLayer) {
    for (const DType dtype : {Float32, Float16}) {
        const auto each = [&](const std::string& name, const auto& layer,
                              const std::vector<Shape>& shapes) {
            checkLayer(name + "_" + toString(dtype), layer, batches(shapes, dtype));
        };
        const Shape steps{-1, 5, 8};
        const Shape images{-1, 4, 9, 7};
        each("Dense", Dense{8, 3, random, dtype}, {{-1, 8}});
        each("Dense_on_steps", Dense{8, 3, Bias::No, random, dtype}, {steps});
        each("Reshape", Reshape{{2, -1}}, {steps});
        each("Add", Add{}, {steps, steps});
        each("RReLU", RReLU{random}, {steps});
        each("Dropout", Dropout{0.5, random}, {steps});
        for (const auto kind : {Activation::Relu, Activation::Sigmoid, Activation::Tanh,
                                Activation::Gelu, Activation::Silu, Activation::Softmax}) {
            each("Activation" + std::to_string(kind), Activation{kind}, {steps});
        }
        each("Conv1", Conv{5, 2, {3}, {}, random, dtype}, {steps});
        each("Conv2",
             Conv{4,
                  6,
                  {3, 2},
                  {.stride = {2, 1}, .padding = {1, 2}, .dilation = {1, 2}, .groups = 2},
                  random,
                  dtype},
             {images});
        each("MaxPool", Pool{Pool::Max, {.size = {3, 2}, .stride = 2, .padding = 1}}, {images});
        each("AveragePool", Pool{Pool::Average, {.size = {3, 2}, .padding = 1}}, {images});
        each("BatchNorm", BatchNorm{4, 0.1, 0.01, dtype}, {images});
        each("BatchNorm_last", BatchNorm{8, ChannelAxis{-1}, 0.1, 0.01, dtype}, {steps});
        each("InstanceNorm", InstanceNorm{4, ChannelAxis{1}, 0.01, dtype}, {images});
        each("InstanceNorm_last", InstanceNorm{8, ChannelAxis{-1}, 0.01, dtype}, {steps});
        each("LayerNorm", LayerNorm{8, 0.01, dtype}, {steps});
        each("Attention", MultiHeadAttention{8, 2, {.causal = true}, random, dtype}, {steps});
        int number = 0;
        for (const Steps given : {Steps::All, Steps::Last, Steps::State}) {
            for (const auto way : {Direction::Forward, Direction::Reverse, Direction::Both}) {
                const std::string form = std::to_string(number++);
                each("LSTM" + form, LSTM{8, 3, {given, way}, random, dtype}, {steps});
                each("GRU" + form, GRU{8, 3, {given, way}, random, dtype}, {steps});
            }
        }
        each("LSTM_from_state", LSTM{8, 3, RecurrentOptions{.takesState = true}, random, dtype},
             {steps, {2, -1, 3}});
    }
    std::vector<Arrays> masked = batches({{-1, 5, 8}, {-1, 5}});
    std::vector<Arrays> tokens;
    for (Arrays& inputs : masked) {
        inputs[1] = inputs[1] > 0;
        tokens.push_back({argsort(inputs[0])});
    }
    checkLayer("Attention_masked", MultiHeadAttention{8, 2, {.masked = true}, random}, masked);
    checkLayer("Attention_float64", MultiHeadAttention{8, 2, {}, random, Float64},
               batches({{-1, 5, 8}}, Float64));
    checkLayer("Embedding", Embedding{8, 3, random}, tokens);
    checkLayer("BatchNorm_float64", BatchNorm{5, 0.1, 0.01, Float64}, batches({{-1, 5}}, Float64));
}

TEST_F(Export, KeepsAnEmbeddingsRefusalOfANegativeId) {
    checkLayer("Embedding_of_ends", Embedding{8, 3, random}, {{array({0, 7})}});
    const Graph loaded = onnx::load(file);
    EXPECT_ERROR(loaded.feedForward(array({0, -1})), Error, "out of range");
}

TEST_F(Export, LeavesTheStepsOfASequenceOpen) {
    const std::vector<Arrays> inputs{{random.normal({2, 5, 8})}, {random.normal({3, 11, 8})}};
    checkLayer("open_LSTM", LSTM{8, 3, Steps::Last, random}, inputs);
    checkLayer("open_Attention", MultiHeadAttention{8, 2, {.causal = true}, random}, inputs);
}

Graph smallNetwork(Generator& random) {
    Graph graph;
    graph.addInput("images");
    graph.addLayer("conv", Conv{2, 4, {3, 3}, {}, random});
    graph.addLayer("norm", BatchNorm{4});
    graph.addLayer("relu", Activation{Activation::Relu});
    graph.addLayer("flat", Reshape{{-1}});
    graph.addLayer("dense", Dense{16, 5, random});
    return graph;
}

TEST_F(Export, WritesPlainOperatorsAndKeepsTheNamesOfParameters) {
    const Graph graph = smallNetwork(random);
    onnx::save(file, graph, {zeros({1, 2, 4, 4})});
    EXPECT_THAT(savedOperators(), ElementsAre("Conv", "BatchNormalization", "Relu", "Shape",
                                              "Concat", "Reshape", "Gemm"));
    const auto loaded = onnx::load(file, {.trainable = true}).parameters();
    for (const auto& [name, parameter] : graph.parameters()) {
        ASSERT_TRUE(loaded.contains(name)) << name;
        EXPECT_TRUE(arrayEqual(loaded.at(name), parameter)) << name;
    }
}

TEST_F(Export, DoesNotTurnALayersTableIntoAParameter) {
    Graph graph = smallNetwork(random);
    const NDArray table = random.normal({5});
    graph.addLayer("shift", [&](const LayerCall& call) { return call.input() * 0.5 + table; });
    const NDArray images = random.normal({1, 2, 4, 4});
    onnx::save(file, graph, {images});
    const Graph loaded = onnx::load(file, {.trainable = true});
    EXPECT_EQ(loaded.parameters().size(), graph.parameters().size());
    graph.loadParameters(loaded.parameters());
    EXPECT_TRUE(allClose(loaded.feedForward(images), graph.feedForward(images)));
}

TEST_F(Export, KeepsWhichParametersAreTrainedFrozenOrStatistics) {
    class Mixer final : public Layer {
        NDArray compute(const LayerCall& call) override {
            return maximum(call.input() * gain_ - centre_, floor_) + offset_;
        }

        NDArray gain_ = addParameter("gain", full({}, 2.0F));
        NDArray floor_ = addParameter("floor", array({0.0F, -HUGE_VALF}));
        NDArray offset_ = addParameter("offset", ones({2})).setRequiresGrad(false);
        NDArray centre_ = addStatistic("centre", ones({2}));
    };
    Graph graph;
    graph.addInput("x").addLayer("mix", std::make_shared<Mixer>());
    graph.addLayer("norm", BatchNorm{2, ChannelAxis{-1}});
    const NDArray x = random.normal({3, 4, 2});
    for (int generation = 0; generation < 2; ++generation) {
        onnx::save(file, graph, {x});
        graph = onnx::load(file, {.trainable = true});
        std::vector<std::string> trained;
        for (const auto& [name, parameter] : graph.parameters()) {
            if (parameter.requiresGrad()) {
                trained.push_back(name);
            }
        }
        EXPECT_THAT(trained, ElementsAre("mix.floor", "mix.gain", "norm.scale", "norm.shift"));
        for (const char* const name : {"mix.centre", "norm.mean", "norm.variance"}) {
            EXPECT_FALSE(graph.parameters().at(name).setRequiresGrad().requiresGrad()) << name;
        }
    }
    EXPECT_TRUE(graph.parameters().at("mix.offset").setRequiresGrad().requiresGrad());
    check("roles", graph, {{{x}, {graph.feedForward(x)}}});
}

TEST_F(Export, StatesOnlyTheLengthsThatHoldForAllInputs) {
    const auto lengthsOf = [](const ::onnx::ValueInfoProto& port) {
        std::vector<std::string> lengths;
        for (const auto& axis : port.type().tensor_type().shape().dim()) {
            lengths.push_back(axis.has_dim_value() ? std::to_string(axis.dim_value())
                                                   : axis.dim_param());
        }
        return lengths;
    };
    onnx::save(file, smallNetwork(random), {zeros({5, 2, 4, 4})});
    const std::string batch = lengthsOf(saved().input(0))[0];
    EXPECT_THAT(batch, ::testing::ContainsRegex("[a-z]"));
    EXPECT_THAT(lengthsOf(saved().output(0)), ElementsAre(batch, "5"));

    Graph graph;
    graph.addInput("x");
    graph.addLayer("first", [](const LayerCall& call) { return call.input()[Slice{0, 3}]; });
    onnx::save(file, graph, {zeros({5})});
    EXPECT_THAT(lengthsOf(saved().output(0)), ElementsAre(""));
}

TEST_F(Export, AnOutputMayBeAnInputOrFeedAnother) {
    Graph graph;
    graph.addInput("x");
    graph.addLayer("twice", [](const LayerCall& call) { return call.input() * 2; });
    graph.addLayer("same", Dropout{0.5});
    graph.addLayer("more", [](const LayerCall& call) { return call.input() + 1; });
    graph.addLayer("fixed", [](const LayerCall& /*call*/) { return ones({2}); });
    graph.setOutputs({"more", "x", "same", "twice", "fixed"});
    const NDArray x = array({1.0f, 2.0f, 3.0f});
    check("outputs", graph, {{{x}, {x * 2 + 1, x, x * 2, x * 2, ones({2})}}});
}

TEST_F(Export, NamesAllThatItCannotWriteAndLeavesTheFolderAsItWas) {
    Graph graph;
    graph.addInput("x");
    graph.addLayer("filter", Conv{2, 2, {1}, {}, random, Float64});
    graph.addLayer("fine", Activation{Activation::Tanh});
    graph.addLayer("bend", Activation{Activation::Gelu});
    const auto save = [&] { onnx::save(file, graph, {zeros({1, 2, 3}, Float64)}); };
    EXPECT_THAT(test::messageOf(save),
                ::testing::AllOf(::testing::ContainsRegex("\"filter\".*Conv in float64"),
                                 ::testing::ContainsRegex("\"bend\".*Erf in float64"),
                                 Not(HasSubstr("\"fine\""))));
    EXPECT_TRUE(fs::is_empty(folder.path()));

    test::writeFile(file, "older");
    EXPECT_THROW(save(), Error);
    EXPECT_EQ(test::readFile(file), "older");
}

TEST_F(Export, RefusesALayerThatReadsElementsAndAWrongCall) {
    Graph graph;
    graph.addInput("x");
    graph.addLayer("peek", [](const LayerCall& call) {
        return sum(call.input()).item<float>() > 0 ? call.input() : -call.input();
    });
    EXPECT_ERROR(onnx::save(file, graph, {ones({2})}), Error, "peek");
    const Graph network = smallNetwork(random);
    EXPECT_ERROR(onnx::save(file, network, {}), Error, "onnx::save");
    EXPECT_ERROR(onnx::save(file, Graph{}, {}), Error, "the graph has no outputs");
    EXPECT_ERROR(onnx::save(file, network, {zeros({1, 3, 4, 4})}), Error, "conv");
    EXPECT_ERROR(onnx::save(folder / "no/m.onnx", network, {zeros({1, 2, 4, 4})}), Error,
                 "no/m.onnx");
    EXPECT_TRUE(fs::is_empty(folder.path()));
}

TEST_F(Export, RecoversThePackedWeightsOfALoadedModel) {
    using Integers = test::OnnxModel::Integers;
    test::OnnxModel m;
    const auto weights = [&](const Shape& shape) { return m.constant(random.normal(shape) / 4); };
    const std::string x = m.input("x", {"n", 16, 12, 12});
    const test::OnnxModel::Attribute padded{"pads", Integers{1, 1, 1, 1}};
    std::string y = m.node("Conv", {x, weights({16, 16, 3, 3}), weights({16})}, {padded});
    y = m.node("LeakyRelu", {m.node("Add", {y, x})}, {{"alpha", 0.3f}});
    y = m.node("Conv", {y, weights({16, 1, 3, 3})}, {padded, {"group", 16}});
    y = m.node("Resize", {y, "", m.constant(array({1.0f, 1.0f, 2.0f, 0.75f}))},
               {{"mode", "linear"}});
    y = m.node("Resize", {y, "", "", m.node("Shape", {x})});
    y = m.node("Conv",
               {m.node("Conv", {y, weights({64, 16, 1, 5})}, {{"pads", Integers{0, 2, 0, 2}}}),
                weights({16, 64, 1, 1})});
    y = m.node("Conv", {y, weights({6, 8, 3, 2})},
               {{"group", 2}, {"dilations", Integers{3, 1}}, {"strides", Integers{1, 2}}});
    y = m.node("ConvTranspose", {y, weights({6, 3, 2, 3}), weights({3})},
               {{"strides", Integers{2, 1}}});
    const std::string shared = weights({8, 8});
    y = m.node("MatMul", {m.node("Relu", {m.node("MatMul", {y, shared})}), shared});
    const std::string scores =
        m.node("MatMul", {y, m.node("Transpose", {y}, {{"perm", Integers{0, 1, 3, 2}}})});
    const std::string scaled = m.node("Mul", {scores, m.constant(full({}, 0.001f))});
    y = m.node("MatMul", {m.node("Softmax", {scaled}), y});
    // Its impulses take more than one piece.
    y = m.node("Gemm", {m.node("Flatten", {y}), weights({1500, 288})}, {{"transB", 1}});
    m.output(m.node("Gemm", {y, weights({1500, 4}), weights({4})}));
    test::writeFile(folder / "source.onnx", m.proto.SerializeAsString());

    const Graph plain = onnx::load(folder / "source.onnx", {.trainable = true});
    std::vector<DataSet> sets;
    for (const Arrays& inputs : batches({{-1, 16, 12, 12}})) {
        const NoGrad inference;
        sets.push_back({inputs, {plain.feedForward(inputs[0], true)}});
    }
    check("loaded_trainable", plain, sets);
    check("loaded", m.load(), sets);

    Graph extended = m.load();
    extended.addLayer("head", [](const LayerCall& call) { return call.input() * 3; });
    for (DataSet& set : sets) {
        set.outputs[0] = set.outputs[0] * 3;
    }
    check("loaded_with_head", extended, sets);
}

TEST_F(Export, DropsALastWindowThatStartsInThePadding) {
    using Integers = test::OnnxModel::Integers;
    test::OnnxModel m{22};
    m.output(m.node("MaxPool", {m.input("x", {1, 1, 4})},
                    {{"kernel_shape", Integers{1}}, {"strides", Integers{2}}, {"ceil_mode", 1}}));
    const NDArray x = reshape(array({1.0f, 2.0f, 3.0f, 4.0f}), {1, 1, 4});
    check("rounded_up", m.load(), {{{x}, {x(ellipsis, Slice{0, 4, 2})}}});
}

Arrays readAll(const fs::path& set, const std::string& stem) {
    Arrays arrays;
    for (fs::path path; fs::exists(path = set / (stem + std::to_string(arrays.size()) + ".pb"));) {
        ::onnx::TensorProto tensor;
        arrays.push_back(tensor.ParseFromString(test::readFile(path)) ? test::fromProto(tensor)
                                                                      : NDArray{});
    }
    return arrays;
}

TEST_F(Export, KeepsTheNodeCasesOfOnnx) {
    const char* const given = std::getenv("ND_ONNX_TEST_DATA");  // NOLINT(concurrency-mt-unsafe)
    const fs::path data = given != nullptr ? given : ND_ONNX_TEST_DATA;
    const std::regex unsaved{
        "^test_(bernoulli|compress|det|dft|if|loop|nonmax|nonzero|range.*expanded|resize.*for_nn|"
        "roialign|scan|"
        "stft|tfidf|unique)"};
    int count = 0;
    for (const fs::path& path : std::set<fs::path>{fs::directory_iterator{data / "node"}, {}}) {
        std::optional<Graph> graph;
        DataSet set;
        try {
            graph = onnx::load(path / "model.onnx");
            set = {readAll(path / "test_data_set_0", "input_"),
                   Arrays(graph->outputNames().size())};
            graph->feedForward(set.inputs, set.outputs);
        } catch (const Error&) {
            continue;  // the conformance tests know which must run, and what they must give
        }
        if (path.filename().string().find("convinteger") != std::string::npos) {
            EXPECT_ERROR(onnx::save(file, *graph, set.inputs), Error, "Conv in float64");
            continue;
        }
        if (path.filename().string().find("uint64") != std::string::npos) {
            EXPECT_ERROR(onnx::save(file, *graph, set.inputs), Error, "an array of uint64");
            continue;
        }
        if (std::regex_search(path.filename().string(), unsaved)) {
            EXPECT_ERROR(onnx::save(file, *graph, set.inputs), Error, "runs but cannot save");
            continue;
        }
        const auto isBFloat16 = [](X x) { return x.dtype() == DType::BFloat16; };
        check(path.filename(), *graph, {set},
              std::ranges::any_of(set.inputs, isBFloat16) ||
                      std::ranges::any_of(set.outputs, isBFloat16)
                  ? Readers::Nd
                  : Readers::Both);
        ++count;
    }
    EXPECT_GE(count, 760);
}

}  // namespace
}  // namespace nd
