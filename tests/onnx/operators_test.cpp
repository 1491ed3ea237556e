// What the node cases leave out: the limits of operators, and their errors.

#include <random>

#include <nd/nd.hpp>

#include "support/checks.hpp"
#include "support/onnx_model.hpp"

namespace nd {
namespace {

using test::OnnxModel;
using Attributes = std::vector<OnnxModel::Attribute>;

NDArray packed(const NDArray& codes, const Attributes& attributes) {
    OnnxModel m{29};
    m.output(m.node("Pack", {m.input("x", {"", ""}, DType::UInt8)}, attributes));
    return m.load().feedForward(astype(codes, DType::UInt8));
}

NDArray unpacked(const NDArray& bytes, std::int64_t count, const Attributes& attributes) {
    OnnxModel m{29};
    const std::string x = m.input("x", {"", ""}, DType::UInt8);
    m.output(m.node("Unpack", {x, m.constant(full({}, count))}, attributes));
    return m.load().feedForward(astype(bytes, DType::UInt8));
}

// The values are the examples of ONNX's specification.
TEST(OnnxOperators, PackPutsTheLeastSignificantBitsFirst) {
    EXPECT_VALUES(packed(reshape(arange(8), {1, 8}), {{"bits", 3}}), 136, 198, 250);
    EXPECT_VALUES(packed(reshape(array({1, 31, 2, 0, 3, 16}), {3, 2}), {{"bits", 5}, {"axis", 0}}),
                  65, 31, 12, 64);
    EXPECT_VALUES(packed(reshape(array({1, 2}), {1, 2}), {{"radix", 3}, {"group_size", 5}}), 7);
    EXPECT_VALUES(packed(reshape(array({1, 2, 3}), {1, 3}), {{"bits", 5}, {"output_type", 12}}),
                  3137);
    EXPECT_VALUES(unpacked(full({1, 1}, 255), 2, {{"bits", 3}}), 7, 7);
}

TEST(OnnxOperators, QuantizeLinearUsesTheWholeRangeOfUInt16) {
    OnnxModel m{21};
    m.output(m.node("QuantizeLinear", {m.input("x", {3}), m.constant(full({}, 2.0F)),
                                       m.constant(full({}, 32767, DType::UInt16))}));
    EXPECT_VALUES(m.load().feedForward(array({3.0F, 7e4F, -7e4F})), 32769, 65535, 0);
}

TEST(OnnxOperators, UnpackUndoesPackUpToTheWidestGroups) {
    Generator random{1};
    for (const auto& [radix, group] : {std::pair{2, 62}, {3, 39}, {256, 7}, {234, 8}, {7, 1}}) {
        const Attributes code{{"radix", radix}, {"group_size", group}};
        for (const std::int64_t count : {0, 1, 61, 130}) {
            const NDArray codes = astype(random.integers({3, count}, 0, radix), DType::UInt8);
            EXPECT_TRUE(arrayEqual(unpacked(packed(codes, code), count, code), codes)) << radix;
        }
    }
}

TEST(OnnxOperators, PackAndUnpackRefuseWhatTheCodeCannotHold) {
    const NDArray x = full({1, 2}, 4);
    EXPECT_ERROR(packed(x, {{"bits", 2}}), Error, "below 4, but one is 4");
    EXPECT_ERROR(packed(x, {{"bits", 9}}), Error, "up to 8 bits");
    EXPECT_ERROR(packed(x, {{"bits", 3}, {"radix", 8}}), Error, "either");
    EXPECT_ERROR(packed(x, {{"radix", 2}, {"group_size", 63}}), Error, "63 bits");
    EXPECT_ERROR(packed(x, {{"radix", 1}, {"group_size", INT32_MAX}}), Error, "from 2 to 256");
    for (const std::int64_t count :
         {std::int64_t{-1}, std::int64_t{2}, std::int64_t{6}, INT64_MAX}) {
        EXPECT_ERROR(unpacked(x, count, {{"bits", 3}}), Error, "do not take 2 words");
    }
}

TEST(OnnxOperators, TfIdfVectorizerRefusesAPoolThatDoesNotAddUp) {
    using Integers = OnnxModel::Integers;
    const auto load = [](const Integers& pool, const Integers& starts, const Integers& columns) {
        OnnxModel m;
        return m
            .output(m.node("TfIdfVectorizer", {m.input("x", {"n"}, DType::Int32)},
                           {{"pool_int64s", pool},
                            {"ngram_counts", starts},
                            {"ngram_indexes", columns},
                            {"min_gram_length", 1},
                            {"max_gram_length", 2},
                            {"max_skip_count", INT32_MAX}}))
            .load();
    };
    EXPECT_VALUES(load({5, 5, 6}, {0, 1}, {1, 0}).feedForward(array({5, 5, 7, 6})), 2, 2);
    EXPECT_VALUES(load({5}, {0}, {0}).feedForward(zeros({0}, DType::Int32)), 0);
    EXPECT_ERROR(load({5, 6}, {0, 1}, {0, 1}), Error, "one whole n-gram");
    EXPECT_ERROR(load({5, 6}, {0}, {0}), Error, "one whole n-gram");
    EXPECT_ERROR(load({5, 5}, {0}, {0, 1}), Error, "twice");
    EXPECT_ERROR(load({5}, {0, 2}, {0}), Error, "out of range");
    EXPECT_ERROR(load({5}, {0}, {-1}), Error, "out of range");
}

TEST(OnnxOperators, UnidirectionalAttentionRefusesMoreKeysThanQueries) {
    OnnxModel m;
    const std::string keys = m.constant(ones({1, 3, 4}));
    m.output(m.node("MultiHeadAttention", {m.input("x", {1, "n", 4}), keys, keys},
                    {{"num_heads", 2}, {"unidirectional", 1}}));
    m.proto.mutable_graph()->mutable_node()->rbegin()->set_domain("com.microsoft");
    const Graph graph = m.load();
    EXPECT_TRUE(allClose(graph.feedForward(ones({1, 3, 4})), ones({1, 3, 4})));
    EXPECT_ERROR(graph.feedForward(ones({1, 2, 4})), Error, "no more keys than queries");
}

}  // namespace
}  // namespace nd
