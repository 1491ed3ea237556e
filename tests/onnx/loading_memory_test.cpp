// What loading takes of the process's memory.

#include <malloc.h>

#include <nd/nd.hpp>

#include "support/checks.hpp"
#include "support/closeness.hpp"
#include "support/heap_probe.hpp"
#include "support/onnx_model.hpp"

// If the heap refuses to grow a list, protobuf's parser loses the empty message that it was adding.
// An arena would own that, but would also keep each weight's second copy until the load ends.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] const char* __lsan_default_suppressions() {
    return "leak:onnx::*Proto::_InternalParse";
}

namespace nd {
namespace {

using test::isNear;
using test::OnnxModel;

constexpr std::size_t mebibyte = 1 << 20;

/// Loads the model, and checks how much of the heap it then holds.
Graph loadWithin(const OnnxModel& model, std::size_t limit) {
    const auto held = [] { return mallinfo2().uordblks + mallinfo2().hblkhd; };
    const std::size_t before = held();
    Graph graph = model.load();
    EXPECT_LT(held(), before + limit);
    return graph;
}

TEST(Folding, StopsAChainThatDoublesAConstant) {
    OnnxModel m;
    std::string c = m.constant(ones({1}));
    for (int i = 0; i < 29; ++i) {
        c = m.node("Concat", {c, c}, {{"axis", 0}});
    }
    loadWithin(m.output(m.node("Add", {m.input("x", {1}), c})), 20 * mebibyte);
}

TEST(Folding, LeavesToTheRunWhatWouldPassItsCap) {
    OnnxModel m;
    const std::string weight = m.constant(ones({512, 512}));
    std::string sum = m.input("x", {512, 512});
    for (int i = 1; i <= 100; ++i) {
        sum =
            m.node("Add", {sum, m.node("Mul", {weight, m.constant(full({}, i, DType::Float32))})});
    }
    const Graph graph = loadWithin(m.output(sum), 24 * mebibyte);
    EXPECT_VALUES(max(graph.feedForward(zeros({512, 512}))), 5050);
}

TEST(Folding, ComputesAndPacksTheWeightOfAnUnrolledLoopOnce) {
    const NDArray weight = Generator{1}.normal({512, 512}, 0, 1 / std::sqrt(512));
    const NDArray x = Generator{2}.normal({1, 512});
    OnnxModel m;
    const std::string stored = m.constant(ravel(weight));
    std::string y = m.input("x", {1, 512});
    NDArray expected = x;
    for (int i = 0; i < 40; ++i) {
        const std::string shape =
            m.node("Constant", {}, {{"value_ints", OnnxModel::Integers{512, 512}}});
        y = m.node("MatMul", {y, m.node("Transpose", {m.node("Reshape", {stored, shape})})});
        y = m.node("Mul", {y, m.constant(full({}, 1 + i / 1000.0, DType::Float32))});
        expected = matmul(expected, transpose(weight)) * (1 + i / 1000.0);
    }
    EXPECT_TRUE(isNear(loadWithin(m.output(y), 8 * mebibyte).feedForward(x), expected, 1e-4));
}

TEST(Folding, SharesTheBiasOfAWideProduct) {
    OnnxModel m;
    const std::string weight = m.constant(ones({1, 1 << 18}));
    std::string y = m.input("x", {1, 1});
    for (int i = 0; i < 30; ++i) {
        y = m.node("ReduceMean", {m.node("MatMul", {y, weight})});
    }
    EXPECT_VALUES(loadWithin(m.output(y), 8 * mebibyte).feedForward(full({1, 1}, 2.0f)), 2);
}

TEST(Folding, KeepsApartNodesThatDifferInAnAttributeOrAnElement) {
    OnnxModel m;
    const std::string c = m.constant(array({{1.0f, 2.0f}, {4.0f, 8.0f}}));
    const auto pick = [&](int axis, int index) {
        return m.node("Gather", {c, m.constant(full({}, index))}, {{"axis", axis}});
    };
    m.output(m.node("Concat", {m.input("x", {0}), pick(0, 0), pick(1, 0), pick(0, 1), pick(0, 0)},
                    {{"axis", 0}}));
    EXPECT_VALUES(m.load().feedForward(zeros({0})), 1, 2, 1, 4, 4, 8, 1, 2);
}

TEST(OnnxLoader, ReportsMemoryThatRunsOutAtAnyPoint) {
    OnnxModel m;
    m.output(m.node("MatMul", {m.input("x", {1, 2}), m.node("Neg", {m.constant(ones({2, 2}))})}));
    const std::string bytes = m.proto.SerializeAsString();
    onnx::parse(std::as_bytes(std::span{bytes}));
    int failures = 0;
    for (bool isDone = false; !isDone;) {
        try {
            const test::FailingHeap heap{static_cast<std::uint64_t>(failures)};
            onnx::parse(std::as_bytes(std::span{bytes}));
            isDone = !test::FailingHeap::hasFailed();
        } catch (const OutOfMemoryError& error) {
            ASSERT_THAT(error.what(), ::testing::StartsWith("onnx::parse: "));
        }
        ++failures;
    }
    EXPECT_GT(failures, 50);
}

}  // namespace
}  // namespace nd
