// Operators on values at the edges of their dtype. The suite `Optimization` also runs on GPUs.

#include <cmath>
#include <limits>

#include <nd/nd.hpp>

#include "support/checks.hpp"
#include "support/closeness.hpp"
#include "support/onnx_model.hpp"

namespace nd {
namespace {

using test::isNear;
using test::OnnxModel;
using Integers = OnnxModel::Integers;

NDArray halves(const NDArray& x) {
    return astype(x, DType::Float16);
}

TEST(Optimization, ReductionsTakeElementsOfAnySize) {
    const auto reduced = [](const char* type, const NDArray& x) {
        OnnxModel m;
        return m.output(m.node(type, {m.input("x", {2})})).load().feedForward(x);
    };
    EXPECT_TRUE(isNear(reduced("ReduceL2", array({3e19f, 4e19f})), array({5e19}), 1e-6));
    EXPECT_TRUE(isNear(reduced("ReduceL2", array({3e-24f, 4e-24f})), array({5e-24}), 1e-6));
    EXPECT_TRUE(isNear(reduced("ReduceMean", array({2e38f, 3e38f})), array({2.5e38}), 1e-6));
}

TEST(Optimization, SumsOfSeveralInputsOrUpdatesAreWide) {
    OnnxModel mean;
    mean.output(mean.node("Mean", {mean.input("x", {1}), "x"}));
    EXPECT_VALUES(mean.load().feedForward(array({0x1p127f})), 0x1p127);

    OnnxModel m;
    m.output(m.node("ScatterElements",
                    {m.input("x", {1}, DType::Float16), m.constant(zeros({8}, DType::Int64)),
                     m.constant(ones({8}, DType::Float16))},
                    {{"reduction", "add"}}));
    EXPECT_VALUES(m.load().feedForward(halves(array({2048}))), 2056);
}

TEST(Optimization, LayerNormalizationGivesItsStatisticsAtAnySize) {
    OnnxModel m;
    m.output(m.node("LayerNormalization", {m.input("x", {2}), m.constant(ones({2}))}));
    m.output(m.nextOutput("mean")).output(m.nextOutput("factor"));
    const auto results = m.load().feedForward({{"x", array({1e30f, 5e30f})}});
    EXPECT_TRUE(isNear(results.at("mean"), array({3e30})));
    EXPECT_TRUE(isNear(results.at("factor"), array({5e-31})));
}

TEST(Optimization, GemmAndAttentionHoldNothingInSixteenBits) {
    const NDArray x = halves(array({{256.0, 256.0}, {256.0, 0.0}}));
    OnnxModel gemm;
    gemm.input("x", {2, 2}, DType::Float16);
    gemm.output(gemm.node("Gemm", {"x", "x"}, {{"alpha", 0.25f}}));
    EXPECT_VALUES(gemm.load().feedForward(x), 32'768, 16'384, 16'384, 16'384);

    OnnxModel m;
    m.input("x", {2, 2}, DType::Float16);
    m.output(m.node("MatMul", {m.node("Softmax", {m.node("MatMul", {"x", "x"})}), "x"}));
    EXPECT_VALUES(m.load().feedForward(x), 256, 256, 256, 128);
}

TEST(Optimization, AttentionMayReplaceScoresWhereAMaskSaysSo) {
    Generator random{1};
    for (const DType dtype : {DType::Float32, DType::Float64}) {
        for (const bool hides : {false, true}) {
            const NDArray x = random.normal({2, 5, 5}, 0, 1, dtype);
            const NDArray mask = random.normal({2, 1, 5}) > 0;
            OnnxModel m;
            m.input("x", {2, 5, 5}, dtype);
            m.input("mask", {2, 1, 5}, DType::Bool);
            const std::string scores =
                m.node("Mul", {m.node("MatMul", {"x", "x"}), m.constant(full({}, 0.5, dtype))});
            const std::string low = m.constant(full({}, -2, dtype));
            const std::string masked =
                m.node("Where", {"mask", hides ? low : scores, hides ? scores : low});
            m.output(m.node("MatMul", {m.node("Softmax", {masked}), "x"}));
            EXPECT_TRUE(isNear(m.load().feedForward({{"x", x}, {"mask", mask}}).begin()->second,
                               matmul(softmax(where(mask == hides, -2, matmul(x, x) / 2)), x)));
        }
    }
}

TEST(Optimization, AConvolutionsOutputDependsOnItsWindowAlone) {
    OnnxModel m;
    m.output(m.node("Conv", {m.input("x", {1, 16, 7, 7}), m.constant(ones({16, 16, 3, 3}))},
                    {{"pads", Integers{1, 1, 1, 1}}}));
    const Graph graph = m.load();
    const NDArray clean = Generator{1}.normal({1, 16, 7, 7});
    const NDArray expected = graph.feedForward(clean).to(Device::cpu());
    for (int y = 0; y < 7; y += 3) {
        for (int x = 2; x < 4; ++x) {
            const NDArray outside = ones({7, 7}, DType::Bool);
            outside(Slice{std::max(y - 1, 0), y + 2}, Slice{x - 1, x + 2}).assign(false);
            const auto with = [&](const NDArray& image, double value) {
                const NDArray changed = image.dup();
                changed(0, 5, y, x).assign(value);
                return graph.feedForward(changed).to(Device::cpu());
            };
            for (const double value : {std::numeric_limits<double>::quiet_NaN(), 1e6}) {
                EXPECT_TRUE(arrayEqual(with(clean, value) == expected,
                                       broadcastTo(outside, expected.shape())));
            }
            EXPECT_TRUE(all(with(zerosLike(clean), 1) == logicalNot(outside)).item<bool>());
        }
    }
}

TEST(Optimization, AnImageWithoutPixelsIsNormalizedAndPooled) {
    OnnxModel norm{21};
    norm.output(
        norm.node("GroupNormalization",
                  {norm.input("x", {1, 4, 0}), norm.constant(ones({4})), norm.constant(ones({4}))},
                  {{"num_groups", 2}}));
    EXPECT_EQ(norm.load().feedForward(zeros({1, 4, 0})).shape(), (Shape{1, 4, 0}));

    OnnxModel pool;
    pool.node("MaxPool", {pool.input("x", {1, 1, 0})},
              {{"kernel_shape", Integers{1}}, {"pads", Integers{1, 0}}, {"storage_order", 1}});
    pool.output(pool.nextOutput("positions"));
    EXPECT_EQ(pool.load().feedForward(zeros({1, 1, 0})).toVector<int>(), std::vector{-1});
}

}  // namespace
}  // namespace nd
