// Outputs that are fed back, and grow in place.

#include <random>
#include <thread>

#include <nd/nd.hpp>

#include "support/closeness.hpp"
#include "support/errors.hpp"
#include "support/onnx_model.hpp"

namespace nd {
namespace {

/// Appends the steps to the cache, and attends to all of it.
Graph decoder(int axis = 2) {
    test::OnnxModel m;
    const std::string steps = m.input("steps", {"", "", "", ""});
    const std::string cache =
        m.node("Concat", {m.input("past", {"", "", "", ""}), steps}, {{"axis", axis}});
    const std::string scores = m.node(
        "MatMul",
        {steps, m.node("Transpose", {cache}, {{"perm", test::OnnxModel::Integers{0, 1, 3, 2}}})});
    return m
        .output(axis == 2 ? m.node("MatMul", {m.node("Softmax", {scores}), cache})
                          : m.node("Neg", {steps}))
        .output(cache)
        .load();
}

/// One row of the cache, whose address stays unless the cache is copied.
const float* placeOf(const NDArray& cache) {
    return cache[0][0][0].data<const float>();
}

TEST(Caches, GrowWithFewCopiesAndFewPlans) {
    const Graph graph = decoder();
    const NDArray all = Generator{1}.normal({2, 3, 1000, 8});
    std::vector inputs{NDArray{}, zeros({2, 3, 0, 8})};
    std::vector<NDArray> outputs(2);
    int copies = 0;
    for (int step = 0; step < 1000; ++step) {
        inputs[0] = slice(all, {step, step + 1}, 2);
        graph.feedForward(inputs, outputs);
        copies += step == 0 || placeOf(outputs[1]) != placeOf(inputs[1]) ? 1 : 0;
        inputs[1] = outputs[1];
    }
    EXPECT_TRUE(arrayEqual(outputs[1], all));
    EXPECT_TRUE(
        test::isNear(outputs[0], matmul(softmax(matmul(inputs[0], swapAxes(all, 2, 3))), all)));
    EXPECT_LE(copies, 6);  // at 1, 2, 65, 131, 263 and 527 steps
    EXPECT_LT(graph.workspace().stats().systemAllocations, 30);  // a plan for each step takes 2000
}

TEST(Caches, CausalAttentionToALongPromptMakesNoMask) {
    test::OnnxModel m{23};
    const std::string x = m.input("x", {1, 1, "n", 4});
    const Graph graph = m.output(m.node("Attention", {x, x, x}, {{"is_causal", 1}})).load();
    EXPECT_TRUE(test::isNear(graph.feedForward(ones({1, 1, 1024, 4})), ones({1, 1, 1024, 4})));
    EXPECT_LT(graph.workspace().stats().peakLiveBytes, 1024 * 1024 / 4);
}

TEST(Caches, GrowInPlaceByNameToo) {
    const Graph graph = decoder();
    std::map<std::string, NDArray> inputs{{"steps", ones({1, 2, 1, 4})},
                                          {"past", zeros({1, 2, 0, 4})}};
    std::vector<const float*> places;
    for (int step = 0; step < 4; ++step) {
        inputs["past"] = graph.feedForward(inputs).at(graph.outputNames()[1]);
        places.push_back(placeOf(inputs["past"]));
        EXPECT_EQ(inputs["past"].isContiguous(), step == 0);
    }
    EXPECT_EQ(places[3], places[1]);
}

// Each array has a plain twin, and the two get the same treatment.
TEST(Caches, NeverChangeAnArrayThatIsKept) {
    std::mt19937 random{1};
    Generator generator{1};
    for (const int axis : {0, 2, -1}) {
        const Graph graph = decoder(axis);
        std::vector<std::pair<NDArray, NDArray>> kept{{zeros({2, 2, 2, 2}), zeros({2, 2, 2, 2})}};
        for (int round = 0; round < 400; ++round) {
            const std::size_t which = random() % kept.size();
            auto& [cache, twin] = kept[which];
            if (const auto choice = random() % 8; choice == 0) {
                cache += 1;
                twin += 1;
            } else if (choice == 1 && cache.shape()[axis] > 1) {  // as when a guess is taken back
                cache = slice(cache, {0, -1}, axis);
                twin = slice(twin, {0, -1}, axis);
            } else {
                Shape shape{2, 2, 2, 2};
                shape[axis] = static_cast<std::int64_t>(random() % 3);
                const bool branches = choice == 2 && kept.size() < 5;
                const std::vector inputs{generator.normal(shape),
                                         branches ? cache : std::move(cache)};
                std::vector<NDArray> outputs(2);
                graph.feedForward(inputs, outputs);
                std::pair longer{outputs[1], concatenate({twin, inputs[0]}, axis)};
                (branches ? kept.emplace_back() : kept[which]) = std::move(longer);
            }
            for (const auto& [each, expected] : kept) {
                ASSERT_TRUE(arrayEqual(each, expected)) << "axis " << axis << ", round " << round;
            }
        }
    }
}

TEST(Caches, MayBeSharedByThreadsAndGoToTheCallersWorkspace) {
    const Graph graph = decoder();
    std::vector inputs{ones({1, 2, 1, 4}), zeros({1, 2, 0, 4})};
    for (int step = 0; step < 2; ++step) {
        std::vector<NDArray> outputs(2);
        graph.feedForward(inputs, outputs);
        inputs[1] = outputs[1];
    }
    const auto extend = [&] {
        for (int round = 0; round < 200; ++round) {
            std::vector<NDArray> outputs(2);
            graph.feedForward(inputs, outputs);
            const NDArray added = slice(outputs[1], {2, 3}, 2);
            added += 1;
            EXPECT_TRUE(all(added == 2).item<bool>());
        }
    };
    {
        const std::jthread other{extend};
        extend();
    }
    std::vector<NDArray> outputs(2);
    {
        const WorkspaceScope scope{"request"};
        graph.feedForward(inputs, outputs);
        EXPECT_TRUE(outputs[1].isContiguous());
    }
    EXPECT_FALSE(outputs[1].isInScope());
    inputs[0] = ones({1, 3, 1, 4});
    EXPECT_ERROR(graph.feedForward(inputs, outputs), Error, "differ in more than axis 2");
}

}  // namespace
}  // namespace nd
