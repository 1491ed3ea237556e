// Models in a lower precision, and those that come quantized. The references are plain ops in
// float64.

#include <nd/nd.hpp>

#include "sample_models.hpp"
#include "support/checks.hpp"
#include "support/closeness.hpp"
#include "support/device.hpp"
#include "support/realtime_runs.hpp"
#include "support/temp_folder.hpp"

namespace nd {
namespace {

using test::isNear;
using test::OnnxModel;

Graph loadIn(Precision precision, const OnnxModel& model, Device device = {},
             bool trainable = false) {
    const std::string bytes = model.proto.SerializeAsString();
    return onnx::parse(std::as_bytes(std::span{bytes}),
                       {.device = device, .trainable = trainable, .precision = precision});
}

NDArray doubles(const NDArray& x) {
    return astype(x, DType::Float64);
}

class Narrow : public ::testing::Test {
protected:
    /// Checks the model as it is optimized, in real time, and node by node. Returns the optimized
    /// one.
    static Graph expectGives(const OnnxModel& model, const NDArray& x, const NDArray& expected,
                             double tolerance = 1e-5) {
        Graph graph = loadIn(Precision::Float32, model, test::device());
        EXPECT_TRUE(isNear(graph.feedForward(x), expected, tolerance));
        EXPECT_TRUE(isNear(loadIn(Precision::Float32, model, {}, true).feedForward(x), expected,
                           tolerance));
        RealtimeGraph planned{loadIn(Precision::Float32, model), {x}};
        EXPECT_TRUE(isNear(test::runInRealTime(planned, {x}, {expected})[0], expected, tolerance));
        return graph;
    }

    /// No run holds a wide copy of the weights.
    static void expectPacked(const Graph& graph, const NDArray& weights) {
        EXPECT_LT(graph.workspace().stats().peakLiveBytes, 2 * weights.size());
    }

    NDArray levels(const Shape& shape, DType dtype) {
        const int lowest = dtype == DType::Int8 ? -128 : 0;
        return astype(random.integers(shape, lowest, lowest + 256), dtype);
    }

    static NDArray onGrid(const NDArray& x, const NDArray& scale, const NDArray& zero) {
        const int lowest = zero.dtype() == DType::Int8 ? -128 : 0;
        return (doubles(astype(clip(round(x / scale) + zero, lowest, lowest + 255), zero.dtype())) -
                zero) *
               scale;
    }

    Generator random{18};
};

TEST_F(Narrow, SampleModelsStayCloseInEachPrecision) {
    for (const auto& [precision, bound] : {std::pair{Precision::BFloat16, 0.03},
                                           {Precision::Float16, 0.004},
                                           {Precision::Int8, 0.08}}) {
        if (precision == Precision::Int8 && test::device() != Device::cpu()) {
            EXPECT_ERROR(loadIn(Precision::Int8, test::sampleModels()[0].model, test::device()),
                         Error, "int8 runs on the host only");
            continue;
        }
        int changed = 0;
        for (const auto& [name, model, shapeFor] : test::sampleModels()) {
            const Graph graph = loadIn(precision, model, test::device());
            for (const int length : {1, 9}) {
                const NDArray x = random.normal(shapeFor(length));
                const NDArray plain = model.load().feedForward(x);
                EXPECT_TRUE(isNear(graph.feedForward(x), plain, bound))
                    << name << ' ' << toString(precision);
                changed += isNear(graph.feedForward(x), plain, 2e-5) ? 0 : 1;
            }
        }
        EXPECT_GE(changed, 4);
    }
}

TEST_F(Narrow, ALoadedModelKeepsItsPrecisionAndSavesItsRoundedWeights) {
    const NDArray weights = random.normal({40, 30});
    OnnxModel m;
    m.output(m.node("MatMul", {m.input("x", {"n", 40}), m.constant(weights)}));
    Graph graph = loadIn(Precision::BFloat16, m, test::device());
    EXPECT_EQ(graph.precision(), Precision::BFloat16);
    EXPECT_ERROR(&graph.setPrecision(Precision::Float32), Error,
                 "Load it again with the precision f32");
    const test::TempFolder folder;
    onnx::save(folder / "saved.onnx", graph, {eye(40)});
    EXPECT_TRUE(isNear(onnx::load(folder / "saved.onnx").feedForward(eye(40)),
                       astype(weights, DType::BFloat16), 0));
}

TEST_F(Narrow, WeightsOutsideTheRangeOfFloat16StayWide) {
    const NDArray x = random.normal({3, 32});
    for (const Shape& shape : {Shape{32, 1}, Shape{32, 8}, Shape{2, 32, 4}}) {
        for (const auto& [size, factor] : {std::pair{1e6F, 1.0F}, {1.0F, 1e-8F}}) {
            const NDArray weights = random.normal(shape) * size;
            OnnxModel m;
            m.output(m.node("Mul", {m.node("MatMul", {m.input("x", {3, 32}), m.constant(weights)}),
                                    m.constant(full({}, factor))}));
            EXPECT_TRUE(isNear(loadIn(Precision::Float16, m, test::device()).feedForward(x),
                               matmul(doubles(x), doubles(weights)) * factor))
                << shape;
        }
    }
}

TEST_F(Narrow, AProductOfConstantsRunsWhereItsWeightsWerePacked) {
    const NDArray a = random.normal({3, 40});
    const NDArray weights = astype(random.normal({40, 5}), DType::Float16);
    OnnxModel m;
    m.output(m.node(
        "Add",
        {m.input("x", {3, 5}),
         m.node("Relu", {m.node("MatMul", {m.constant(a), m.node("Cast", {m.constant(weights)},
                                                                 {{"to", 1}})})})}));
    expectGives(m, zeros({3, 5}), relu(matmul(doubles(a), doubles(weights))));
}

TEST_F(Narrow, TablesAreRoundedRowByRow) {
    const NDArray rowSizes = expandDims(exp(linspace(-8, 8, 300)), {1});
    const NDArray table = random.normal({300, 32}) * astype(rowSizes, DType::Float32);
    const NDArray ids = array({{0, 299}, {-2, 150}});
    OnnxModel m;
    m.output(m.node("Gather", {m.constant(table), m.input("x", {2, 2}, ids.dtype())}));
    const NDArray rows = take(table, ids, 0);
    EXPECT_TRUE(isNear(loadIn(Precision::BFloat16, m, test::device()).feedForward(ids),
                       astype(rows, DType::BFloat16), 0));
    const NDArray error = max(abs(loadIn(Precision::Int8, m).feedForward(ids) - rows), -1);
    const NDArray step = (max(rows, -1) - min(rows, -1)) / 255;
    EXPECT_TRUE(all((error <= 0.501 * step) & (error > 0.1 * step)).item<bool>());
}

TEST_F(Narrow, WeightsOfSixteenBitsArePackedAsTheyAre) {
    for (const DType dtype : {DType::Float16, DType::BFloat16}) {
        const NDArray weights = astype(random.normal({300, 400}), dtype);
        const NDArray x = astype(random.normal({2, 300}), dtype);
        OnnxModel m;
        m.output(m.node("MatMul", {m.input("x", {2, 300}, dtype), m.constant(weights)}));
        expectPacked(expectGives(m, x, matmul(doubles(x), doubles(weights)),
                                 dtype == DType::Float16 ? 0x1p-11 : 0x1p-8),
                     weights);
    }
}

TEST_F(Narrow, AConvolutionOfSixteenBitsIsWithinTwoRoundings) {
    const NDArray weights = astype(random.normal({32, 48, 3, 3}), DType::Float16);
    const NDArray x = astype(random.normal({2, 48, 7, 6}), DType::Float16);
    OnnxModel m;
    m.output(m.node("Conv", {m.input("x", {2, 48, 7, 6}, x.dtype()), m.constant(weights)}));
    expectGives(m, x, conv(doubles(x), doubles(weights)), 0x1p-10);
}

TEST_F(Narrow, PairsAroundAProductOrAConvolutionRoundItsInput) {
    for (const DType dtype : {DType::UInt8, DType::Int8}) {
        for (const bool convolves : {false, true}) {
            const NDArray weights = levels(convolves ? Shape{96, 96, 3, 3} : Shape{300, 96}, dtype);
            const NDArray scales = random.uniform({96}, 0.01, 0.02);
            const NDArray zeros = levels({96}, dtype);
            const NDArray scale = full({}, 0.013F);
            const NDArray zero = full({}, 77, dtype);
            const NDArray x = random.normal(convolves ? Shape{1, 96, 3, 4} : Shape{7, 300});
            ravel(x)[5].assign(NAN);
            OnnxModel m;
            const std::string rounded = m.node(
                "QuantizeLinear", {m.input("x", std::vector<OnnxModel::Dimension>(x.ndim(), "")),
                                   m.constant(scale), m.constant(zero)});
            const std::vector operands{
                m.node("DequantizeLinear", {rounded, m.constant(scale), m.constant(zero)}),
                m.node("DequantizeLinear",
                       {m.constant(weights), m.constant(scales), m.constant(zeros)},
                       {{"axis", convolves ? 0 : 1}})};
            m.output(convolves
                         ? m.node("Conv", operands, {{"pads", OnnxModel::Integers{1, 1, 1, 1}}})
                         : m.node("MatMul", operands));
            const Shape ofOutputs = convolves ? Shape{96, 1, 1, 1} : Shape{96};
            const NDArray values =
                (doubles(weights) - reshape(zeros, ofOutputs)) * reshape(scales, ofOutputs);
            const NDArray input = onGrid(x, scale, zero);
            const Graph graph = expectGives(
                m, x,
                convolves ? conv(input, values, {}, {.padding = {1}}) : matmul(input, values));
            if (test::device() == Device::cpu()) {
                expectPacked(graph, weights);
                const test::TempFolder folder;
                EXPECT_ERROR(onnx::save(folder / "saved.onnx", graph, {x}), Error,
                             "Load the model as trainable");
                ravel(x)[5].assign(0);
                onnx::save(folder / "saved.onnx", loadIn(Precision::Float32, m, {}, true), {x});
                EXPECT_TRUE(
                    isNear(onnx::load(folder / "saved.onnx").feedForward(x), graph.feedForward(x)));
            }
        }
    }
}

TEST_F(Narrow, QuantizedWeightsAloneLeaveTheInputAsItIs) {
    const NDArray weights = levels({300, 200}, DType::Int8);
    const NDArray x = random.normal({5, 300});
    OnnxModel m;
    m.output(m.node(
        "MatMul", {m.input("x", {5, 300}),
                   m.node("DequantizeLinear", {m.constant(weights), m.constant(full({}, 0.5F))})}));
    expectPacked(expectGives(m, x, matmul(doubles(x), doubles(weights) / 2)), weights);
}

// This is what ONNX Runtime's dynamic quantization writes.
TEST_F(Narrow, ADynamicGridServesAProductOfIntegers) {
    const NDArray weights = levels({300, 200}, DType::Int8);
    const NDArray scales = random.uniform({200}, 0.01, 0.02);
    const NDArray zeros = levels({200}, DType::Int8);
    OnnxModel m;
    const std::string rounded = m.node("DynamicQuantizeLinear", {m.input("x", {2, 3, 300})});
    const std::string scale = m.nextOutput("scale");
    const std::string sums = m.node(
        "MatMulInteger", {rounded, m.constant(weights), m.nextOutput("zero"), m.constant(zeros)});
    m.output(m.node(
        "Mul", {m.node("Cast", {sums}, {{"to", 1}}), m.node("Mul", {scale, m.constant(scales)})}));

    const NDArray x = random.normal({2, 3, 300}) + 1;
    const NDArray step = (max(x) - min(x)) / 255;
    const NDArray input = onGrid(x, step, astype(round(-min(x) / step), DType::UInt8));
    expectPacked(expectGives(m, x, matmul(input, (doubles(weights) - zeros) * scales)), weights);
    EXPECT_TRUE(isNear(m.load().feedForward(zerosLike(x)), nd::zeros({2, 3, 200})));
}

TEST_F(Narrow, BlocksOfNibblesAreWidenedInTheKernel) {
    for (const int depth : {320, 300}) {
        const NDArray nibbles = random.integers({200, 10, 32}, 0, 16);
        const NDArray zeros = random.integers({200, 10, 1}, 0, 16);
        const NDArray scales = random.normal({200, 10, 1});
        const auto bytesOf = [](const NDArray& x) {
            const NDArray pairs = reshape(x, {200, -1, 2});
            return astype(take(pairs, array({0}), 2) + 16 * take(pairs, array({1}), 2),
                          DType::UInt8);
        };
        OnnxModel m;
        m.output(
            m.node("MatMulNBits",
                   {m.input("x", {"", depth}), m.constant(reshape(bytesOf(nibbles), {200, 10, 16})),
                    m.constant(ravel(scales)), m.constant(ravel(bytesOf(zeros)))},
                   {{"K", depth}, {"N", 200}, {"bits", 4}, {"block_size", 32}}));
        m.proto.mutable_graph()->mutable_node(0)->set_domain("com.microsoft");
        const NDArray x = random.normal({6, depth});
        const NDArray values =
            transpose(reshape(doubles(nibbles - zeros) * scales, {200, 320}))[Slice{0, depth}];
        expectPacked(expectGives(m, x, matmul(doubles(x), values)), nibbles);
        if (depth == 300) {
            m.proto.mutable_graph()->mutable_node(0)->mutable_attribute(1)->set_i(201);
            EXPECT_ERROR(m.load(), Error, "MatMulNBits");
        }
    }
}

}  // namespace
}  // namespace nd
