// The gradients of ONNX's operators in a trainable model, against central differences in float64.

#include <filesystem>
#include <set>
#include <sstream>

#include <nd/nd.hpp>

#include "support/closeness.hpp"
#include "support/device.hpp"
#include "support/errors.hpp"
#include "support/onnx_model.hpp"
#include "support/temp_folder.hpp"

namespace nd {
namespace {

namespace fs = std::filesystem;
using Integers = test::OnnxModel::Integers;

Graph loadForTraining(const ::onnx::ModelProto& model) {
    return onnx::parse(std::as_bytes(std::span<const char>{model.SerializeAsString()}),
                       {.device = test::device(), .trainable = true});
}

std::vector<NDArray> outputsOf(const Graph& graph, const std::vector<NDArray>& inputs,
                               bool training) {
    std::vector<NDArray> outputs(graph.outputNames().size());
    graph.feedForward(inputs, outputs, training);
    return outputs;
}

NDArray noiseLike(const NDArray& x, Generator& random) {
    return random.uniform(x.shape(), -1, 1, DType::Float64).to(x.device());
}

/// A random weighting of the float64 outputs.
NDArray lossOf(const std::vector<NDArray>& outputs) {
    Generator random{5};
    NDArray loss = zeros({}, DType::Float64, test::device());
    for (const NDArray& output : outputs) {
        if (output.dtype() == DType::Float64) {
            loss = loss + sum(output * noiseLike(output, random));
        }
    }
    return loss;
}

/// Compares the slope along a random direction of each floating input and each parameter. Returns
/// whether one was not zero.
bool checkSlopes(const Graph& graph, std::vector<NDArray> inputs) {
    std::vector<NDArray> arrays;
    for (NDArray& input : inputs) {
        if (isFloating(input.dtype()) && input.size() > 0) {
            arrays.push_back(input.setRequiresGrad());
        }
    }
    for (const auto& [name, parameter] : graph.parameters()) {
        if (parameter.requiresGrad()) {
            arrays.push_back(parameter);
        }
    }
    if (const NDArray loss = lossOf(outputsOf(graph, inputs, true)); loss.requiresGrad()) {
        loss.backward();
    }
    const NoGrad noGrad;
    Generator random{6};
    bool hasSlope = false;
    for (const NDArray& x : arrays) {
        constexpr double step = 1e-6;
        const NDArray start = x.dup();
        const NDArray direction = noiseLike(x, random);
        const auto lossAt = [&](double distance) {
            x.assign(start + direction * distance);
            return lossOf(outputsOf(graph, inputs, false)).item<double>();
        };
        const double slope = (lossAt(step) - lossAt(-step)) / (2 * step);
        // The second term is for the rounding of the two losses.
        const double tolerance = 1e-6 * std::abs(slope) + 1e-8 * (1 + std::abs(lossAt(0)));
        EXPECT_NEAR(sum(x.grad() * direction).item<double>(), slope, tolerance)
            << "array " << &x - arrays.data();
        hasSlope = hasSlope || std::abs(slope) > tolerance;
    }
    return hasSlope;
}

/// For a node whose other inputs decide a shape, and so have no slope.
void fixAllButTheFirst(::onnx::ModelProto& model, const fs::path& folder) {
    ::onnx::GraphProto& graph = *model.mutable_graph();
    for (int i = graph.input_size() - 1; i > 0; --i) {
        ::onnx::TensorProto& tensor = *graph.add_node()->add_attribute()->mutable_t();
        EXPECT_TRUE(tensor.ParseFromString(
            test::readFile(folder / "test_data_set_0" / ("input_" + std::to_string(i) + ".pb"))));
        ::onnx::NodeProto& node = *graph.mutable_node()->rbegin();
        node.set_op_type("Constant");
        node.add_output(graph.input(i).name());
        node.mutable_attribute(0)->set_name("value");
        node.mutable_attribute(0)->set_type(::onnx::AttributeProto::TENSOR);
        graph.mutable_input()->RemoveLast();
    }
}

/// Turns one of ONNX's cases into float64, and returns its inputs. Noise takes them off any kink.
std::vector<NDArray> widen(::onnx::ModelProto& model, const fs::path& folder) {
    Generator random{1};
    std::vector<NDArray> inputs;
    for (::onnx::ValueInfoProto& input : *model.mutable_graph()->mutable_input()) {
        const std::string name = "input_" + std::to_string(inputs.size()) + ".pb";
        ::onnx::TensorProto tensor;
        EXPECT_TRUE(tensor.ParseFromString(test::readFile(folder / "test_data_set_0" / name)));
        NDArray& x = inputs.emplace_back(test::fromProto(tensor));
        if (isFloating(x.dtype())) {
            x = x + random.uniform(x.shape(), 0.01, 0.03, DType::Float64);
            input.mutable_type()->mutable_tensor_type()->set_elem_type(::onnx::TensorProto::DOUBLE);
        }
    }
    model.mutable_graph()->clear_value_info();
    for (::onnx::ValueInfoProto& output : *model.mutable_graph()->mutable_output()) {
        output.clear_type();
    }
    return inputs;
}

TEST(Gradients, AreRightForTheNodeCasesOfEachDifferentiableOperator) {
    std::istringstream list{R"(
        Abs Neg Reciprocal Sqrt Exp Log Erf Sin Cos Tanh Add Sub Mul Div Pow Mod Min Max Sum Mean Clip
        Where Relu LeakyRelu PRelu Elu Selu Sigmoid HardSigmoid HardSwish Softplus Softsign Softmax
        LogSoftmax Identity Dropout Reshape Flatten Squeeze Unsqueeze Transpose Expand Tile Concat
        Split Slice Pad Gather GatherElements GatherND ScatterElements ScatterND ReduceSum
        ReduceMean ReduceMax ReduceMin ReduceProd ReduceL2 CumSum TopK MatMul Gemm Conv ConvTranspose
        MaxPool AveragePool GlobalAveragePool GlobalMaxPool BatchNormalization LayerNormalization
        InstanceNormalization LSTM GRU Tan Atan Sinh Cosh Asinh Celu Shrink ThresholdedRelu Resize Einsum
        ReduceL1 ReduceLogSum ReduceLogSumExp ReduceSumSquare LRN MeanVarianceNormalization DepthToSpace
        SpaceToDepth GridSample Compress ReverseSequence MaxUnpool NegativeLogLikelihoodLoss
        SoftmaxCrossEntropyLoss Det DFT )"};
    const std::set<std::string> operators{std::istream_iterator<std::string>{list}, {}};
    const char* const moved = std::getenv("ND_ONNX_TEST_DATA");  // NOLINT(concurrency-mt-unsafe)
    const fs::path root = fs::path{moved != nullptr ? moved : ND_ONNX_TEST_DATA} / "node";
    std::set<std::string> sloped;
    for (const fs::path& folder : fs::directory_iterator{root}) {
        const std::string name = folder.filename();
        SCOPED_TRACE(name);
        ::onnx::ModelProto model;
        ASSERT_TRUE(model.ParseFromString(test::readFile(folder / "model.onnx")));
        const std::string type = model.graph().node(0).op_type();
        if (model.graph().node_size() != 1 || !operators.contains(type) ||
            test::isTooWideForTheDevice(name) ||
            std::ranges::any_of(std::array{"training", "peepholes", "scatternd_m", "reduction_m"},
                                [&](const char* form) { return name.find(form) != name.npos; })) {
            continue;
        }
        try {
            test::parse(model);
        } catch (const Error&) {
            continue;  // nd lacks its dtypes
        }
        if (type == "Resize") {
            fixAllButTheFirst(model, folder);
        }
        const std::vector<NDArray> inputs = widen(model, folder);
        EXPECT_NO_THROW(if (checkSlopes(loadForTraining(model), inputs)) { sloped.insert(type); });
    }
    EXPECT_EQ(sloped, operators);
}

/// An input of a node: a parameter of a shape, a given constant, or nothing.
struct Operand {
    Operand() = default;
    Operand(std::initializer_list<std::int64_t> lengths) : shape(Integers{lengths}) {}
    Operand(NDArray given) : constant(std::move(given)) {}

    std::optional<Shape> shape;
    NDArray constant;
};

struct Form {
    std::string type;
    std::vector<Operand> operands;
    std::vector<test::OnnxModel::Attribute> attributes{};
    int outputs = 1;

    Graph load() const {
        Generator random{2};
        test::OnnxModel model{21};
        std::vector<std::string> names;
        for (const auto& [shape, constant] : operands) {
            const NDArray x = shape ? random.uniform(*shape, -1, 1, DType::Float64) : constant;
            names.push_back(x.defined() ? model.constant(x) : "");
        }
        model.output(model.node(type, names, attributes));
        for (int i = 1; i < outputs; ++i) {
            model.output(model.nextOutput("output " + std::to_string(i)));
        }
        return loadForTraining(model.proto);
    }
};

NDArray whole(const Integers& values, const Shape& shape = {-1}) {
    return reshape(array(values), shape);
}

NDArray lengths(const std::vector<std::int32_t>& values) {
    return array(values);
}

TEST(Gradients, AreRightForFormsThatTheNodeCasesLack) {
    const Integers two{2, 2};
    const std::vector<Form> forms{
        {"Gelu", {{7}}},
        {"Gelu", {{7}}, {{"approximate", "tanh"}}},
        {"Mish", {{7}}},
        {"Asin", {{7}}},
        {"Acos", {{7}}},
        {"Cast", {{3}}, {{"to", ::onnx::TensorProto::DOUBLE}}},
        {"CastLike", {{3}, {1}}},
        {"Max", {{2, 1, 3}, {4, 1}, {3}}},
        {"Where", {array({true, false, true}), {2, 1}, {4, 1, 3}}},
        {"Pow", {{5}, whole({3})}},
        {"Trilu", {{2, 3, 4}, whole({1}, {})}, {{"upper", 0}}},
        {"Concat",
         {{1}, {2}, {1}, {1}, {3}, {1}, {1}, {2}, {1}, {1}, {1}, {2}, {1}, {1}},
         {{"axis", 0}}},
        {"Split", {{2, 79}}, {{"axis", 1}, {"num_outputs", 40}}, 40},
        {"Slice", {{5, 6}, whole({-1, 1}), whole({-99, 6}), whole({1, 0}), whole({-2, 3})}},
        {"Pad", {{3, 4}, whole({2, -1, -1, 3}), {1}}},
        {"Pad", {{3, 4}, whole({2, 3, 1, 2})}, {{"mode", "reflect"}}},
        {"Pad", {{3, 4}, whole({2, -1, 1, 2})}, {{"mode", "edge"}}},
        {"Pad", {{3, 4}, whole({5, 2}), {}, whole({-1})}, {{"mode", "wrap"}}},
        {"Gather", {{3, 4}, whole({-1, 3, 0, 0}, {2, 2})}, {{"axis", 1}}},
        {"Gather", {{3, 4}, whole({1}, {})}},
        {"GatherElements", {{3, 4}, whole({-1, 2, 0, 0}, {2, 2})}},
        {"GatherND", {{2, 3, 4}, whole({1, 1, -1, 0}, {2, 2, 1})}, {{"batch_dims", 1}}},
        {"ScatterElements", {{3, 4}, whole({-1, 1, 0, 2}, {2, 2}), {2, 2}}},
        {"ScatterElements", {{3, 4}, whole({1, 1, 1, 2}, {2, 2}), {2, 2}}, {{"reduction", "add"}}},
        {"ScatterND", {{3, 4}, whole({1, -2}, {2, 1}), {2, 4}}, {{"reduction", "add"}}},
        {"ReduceMax", {{2, 3, 4}, whole({0, -1})}, {{"keepdims", 0}}},
        {"ReduceProd", {array({2.0, 0.0, 3.0})}},
        {"MatMul", {{3}, {2, 3, 4}}},
        {"MatMul", {{2, 4, 3}, {3}}},
        {"MatMul", {{3}, {3}}},
        {"MatMul", {{2, 1, 4, 3}, {3, 3, 2}}},
        {"Conv", {{2, 4, 9}, {6, 2, 3}, {6}}, {{"group", 2}, {"dilations", Integers{2}}}},
        {"Conv", {{2, 3, 6, 5}, {3, 1, 3, 2}}, {{"group", 3}, {"pads", Integers{2, 0, 1, 1}}}},
        {"Conv", {{1, 2, 6, 5}, {3, 2, 3, 2}}, {{"auto_pad", "SAME_UPPER"}, {"strides", two}}},
        {"Conv", {{2, 2, 4, 3, 4}, {3, 2, 2, 2, 3}, {3}}, {{"strides", Integers{2, 1, 1}}}},
        {"ConvTranspose",
         {{2, 4, 3, 3}, {4, 3, 3, 2}, {6}},
         {{"group", 2}, {"strides", two}, {"pads", Integers{1, 0, 2, 1}}}},
        {"MaxPool", {{2, 2, 5, 6}}, {{"kernel_shape", two}, {"dilations", two}}, 2},
        {"AveragePool", {{2, 2, 5, 6}}, {{"kernel_shape", two}, {"dilations", two}}},
        {"AveragePool",
         {{1, 2, 5, 6}},
         {{"kernel_shape", Integers{3, 3}},
          {"strides", two},
          {"pads", Integers{1, 0, 1, 1}},
          {"ceil_mode", 1},
          {"count_include_pad", 1}}},
        {"BatchNormalization", {{4, 2}, {2}, {2}, {2}, array({0.5, 2.0})}},
        {"LayerNormalization", {{2, 3, 4}, {4}}, {{"axis", 1}}},
        {"GroupNormalization", {{2, 6, 3}, {6}, {6}}, {{"num_groups", 2}}},
        {"LSTM",
         {{4, 2, 3}, {2, 8, 3}, {2, 8, 2}, {2, 16}, {}, {2, 2, 2}, {2, 2, 2}},
         {{"direction", "bidirectional"}},
         3},
        {"LSTM",
         {{3, 4, 3}, {1, 8, 3}, {1, 8, 2}, {}, {}, {3, 1, 2}},
         {{"direction", "reverse"}, {"layout", 1}},
         3},
        {"LSTM",
         {{4, 3, 3}, {2, 8, 3}, {2, 8, 2}, {2, 16}, lengths({2, 4, 0}), {2, 3, 2}, {2, 3, 2}},
         {{"direction", "bidirectional"}},
         3},
        {"GRU",
         {{4, 3, 3}, {2, 6, 3}, {2, 6, 2}, {2, 12}, {}, {2, 3, 2}},
         {{"direction", "bidirectional"}, {"linear_before_reset", 1}},
         2},
        {"GRU",
         {{4, 3, 3}, {1, 6, 3}, {1, 6, 2}, {1, 12}, lengths({3, 1, 4})},
         {{"direction", "reverse"}, {"linear_before_reset", 1}},
         2},
        {"GRU",
         {{3, 4, 3}, {2, 6, 3}, {2, 6, 2}, {2, 12}, lengths({2, 4, 1}), {3, 2, 2}},
         {{"direction", "bidirectional"}, {"layout", 1}},
         2},
    };
    for (const Form& form : forms) {
        SCOPED_TRACE(form.type + ", row " + std::to_string(&form - forms.data()));
        EXPECT_NO_THROW(EXPECT_TRUE(checkSlopes(form.load(), {})));
    }
}

TEST(Gradients, AFormWithoutOneRunsForInferenceAndIsNamedInTraining) {
    const std::vector<Form> forms{
        {"LSTM", {{4, 2, 3}, {1, 8, 3}, {1, 8, 2}}, {{"clip", 0.5F}}},
        {"LSTM", {{4, 2, 3}, {1, 8, 3}, {1, 8, 2}, {}, {}, {}, {}, {1, 6}}},
        {"ScatterElements", {{3}, whole({1, 1}), {2}}, {{"reduction", "mul"}}},
        {"ScatterND", {{3}, whole({1, 1}, {2, 1}), {2}}, {{"reduction", "max"}}},
    };
    for (const Form& form : forms) {
        const Graph graph = form.load();
        EXPECT_NO_THROW(outputsOf(graph, {}, false));
        EXPECT_THAT(
            test::messageOf([&] { return outputsOf(graph, {}, true); }),
            ::testing::AllOf(::testing::HasSubstr(form.type), ::testing::HasSubstr("has none")));
    }
}

}  // namespace
}  // namespace nd
