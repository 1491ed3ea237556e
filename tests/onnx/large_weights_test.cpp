// Weights that go from the file to their packed form piece by piece.

#include <malloc.h>

#include <nd/nd.hpp>

#include "support/closeness.hpp"
#include "support/errors.hpp"
#include "support/onnx_model.hpp"

namespace nd {
namespace {

using test::isNear;
using test::OnnxModel;

std::size_t heldBytes() {
    return mallinfo2().uordblks + mallinfo2().hblkhd;
}

TEST(LargeWeights, AreRightInEitherOrderWithAScaleAndInEachPrecision) {
    Generator random{1};
    const NDArray weights = random.normal({70, 2101});  // several pieces, and a ragged last one
    const NDArray scales = random.normal({2101});
    const NDArray x = random.normal({3, 70});
    OnnxModel m;
    m.input("x", {3, 70});
    for (const int transposes : {0, 1}) {
        const std::string w = m.constant(transposes != 0 ? transpose(weights) : weights);
        m.output(m.node("Mul",
                        {m.node("Gemm", {"x", w}, {{"transB", transposes}}), m.constant(scales)}));
    }
    const std::string bytes = m.proto.SerializeAsString();
    for (const auto& [precision, tolerance] : {std::pair{Precision::Float32, 1e-5},
                                               {Precision::Float16, 2e-3},
                                               {Precision::Int8, 3e-2}}) {
        std::vector<NDArray> outputs(2);
        onnx::parse(std::as_bytes(std::span{bytes}), {.precision = precision})
            .feedForward({x}, outputs);
        for (const NDArray& y : outputs) {
            EXPECT_TRUE(isNear(y, matmul(x, weights) * scales, tolerance)) << toString(precision);
        }
    }
}

TEST(LargeWeights, AreHeldOnceAsATableAndAsALayerOfTwoBranches) {
    const NDArray table = Generator{1}.normal({4099, 256});
    OnnxModel m;
    const std::string stored = m.constant(table);
    m.input("ids", {"n", "m"}, DType::Int32);
    m.output(m.node("If", {m.input("negates", {}, DType::Bool)}));
    for (const auto& [branch, function] :
         {std::pair{"then_branch", "Neg"}, {"else_branch", "Identity"}}) {
        OnnxModel body = m.body();
        const std::string rows = body.node(function, {body.node("Gather", {stored, "ids"})});
        const std::string columns =
            body.node("Transpose", {stored}, {{"perm", OnnxModel::Integers{1, 0}}});
        m.attach(branch, body.output(body.node("Mul", {body.node("MatMul", {rows, columns}),
                                                       body.constant(full({}, 0.5f))})));
    }
    const std::size_t before = heldBytes();
    const Graph graph = m.load();
    EXPECT_LT(heldBytes(), before + 5 * table.size());

    const auto run = [&](const NDArray& ids, bool negates) {
        NDArray y;
        graph.feedForward({ids, full({}, negates)}, {&y, 1});
        return y;
    };
    const NDArray ids = array({{0, 4098, 17}, {-1, -4099, 2048}});
    const NDArray expected = matmul(take(table, ids, 0), transpose(table)) / 2;
    EXPECT_TRUE(isNear(run(ids, false), expected));
    EXPECT_TRUE(isNear(run(ids, true), -expected));
    EXPECT_ERROR(run(array({{4099}}), true), Error, "index 4099 is out of range");
}

TEST(LargeWeights, ServeOtherNodesAndOutputsToo) {
    const NDArray weights = Generator{1}.normal({128, 128});
    OnnxModel m;
    const std::string w = m.constant(weights);
    m.output(m.node("Add", {m.node("MatMul", {m.input("x", {128, 128}), w}), w}))
        .output(m.constant(weights));
    std::vector<NDArray> outputs(2);
    m.load().feedForward({eye(128)}, outputs);
    EXPECT_TRUE(isNear(outputs[0], 2 * weights));
    EXPECT_TRUE(arrayEqual(outputs[1], weights));
}

}  // namespace
}  // namespace nd
