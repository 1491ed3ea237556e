#include <array>

#include <nd/nd.hpp>
#include <nd/onnx.hpp>

#include "c/handles.hpp"
#include "support/heap_probe.hpp"
#include "support/temp_folder.hpp"

namespace nd::test {
namespace {

using ::testing::ElementsAre;
using ::testing::StrEq;

/// From `x` and `total`, it gives `next`, their sum, and `y`, twice that.
class CModel : public ::testing::Test {
protected:
    CModel() {
        Graph graph;
        graph.addInput("x").addInput("total").addLayer("next", Add{}, {"x", "total"});
        graph.addLayer("y", Add{}, {"next", "next"}).setOutputs({"y", "next"});
        onnx::save(file, graph, {zeros({2}), zeros({2})});
        EXPECT_OK(nd_model_load(file.c_str(), nullptr, model.out()));
    }

    TempFolder folder;
    std::filesystem::path file = folder / "model.onnx";
    Owned<nd_model, nd_model_release> model;
    Array x = floats({1, 2}, {2});
    Array total = floats({10, 20}, {2});
    std::array<nd_array*, 2> inputs{x, total};
    const char* const* names = nullptr;
    std::size_t count = 0;
};

TEST_F(CModel, RunsOnArraysInTheOrderOfItsNames) {
    EXPECT_OK(nd_model_inputs(model, &names, &count));
    EXPECT_THAT(std::vector(names, names + count), ElementsAre(StrEq("x"), StrEq("total")));
    EXPECT_OK(nd_model_outputs(model, &names, &count));
    EXPECT_THAT(std::vector(names, names + count), ElementsAre(StrEq("y"), StrEq("next")));
    std::array<nd_array*, 2> outputs{};
    EXPECT_EQ(nd_model_run(model, inputs.data(), 1, outputs.data(), 2), ND_ERROR);
    EXPECT_OK(nd_model_run(model, inputs.data(), 2, outputs.data(), 2));
    EXPECT_THAT(valuesOf(outputs[0]), ElementsAre(22, 44));
    EXPECT_THAT(valuesOf(outputs[1]), ElementsAre(11, 22));
    const std::array before = outputs;
    EXPECT_OK(nd_model_run(model, outputs.data(), 2, outputs.data(), 2));
    EXPECT_THAT(valuesOf(outputs[1]), ElementsAre(33, 66));
    std::ranges::for_each(before, nd_array_release);
    std::ranges::for_each(outputs, nd_array_release);
}

TEST_F(CModel, SaysWhyItCannotBeLoaded) {
    const nd_model_options options{.struct_size = sizeof options, .precision = 7};
    EXPECT_FAILS(nd_model_load(file.c_str(), &options, model.out()), ND_ERROR, "the precision");
    EXPECT_FAILS(nd_model_load("absent.onnx", nullptr, model.out()), ND_ERROR, "absent.onnx");
    EXPECT_EQ(nd_model_parse("no model", 8, nullptr, model.out()), ND_ERROR);
    EXPECT_EQ(static_cast<nd_model*>(model), nullptr);
}

TEST_F(CModel, RunsInRealTimeWithNoHeapCallEvenIfItFails) {
    const nd_feedback feedback{"next", "total"};
    const nd_realtime_options options{
        .struct_size = sizeof options, .feedback = &feedback, .feedback_count = 1};
    Owned<nd_realtime, nd_realtime_release> realtime;
    EXPECT_OK(nd_realtime_create(model, inputs.data(), 2, &options, realtime.out()));
    model.out();
    std::size_t stateSize = 0;
    EXPECT_OK(nd_realtime_state_size(realtime, &stateSize));
    std::vector<std::byte> state(stateSize);

    const std::array<float, 2> block{1, 2};
    const std::int64_t length = 2;
    std::array<float, 2> y{};
    const nd_realtime_input input{block.data(), ND_FLOAT32, &length, 1};
    const auto runWith = [&](const nd_realtime_output& output) {
        return nd_realtime_run(realtime, &input, 1, &output, 1);
    };
    const auto next = [&] { return runWith({y.data(), ND_FLOAT32, 2}) == ND_OK ? y[0] : -1; };
    const HeapCounter heap;
    EXPECT_OK(nd_realtime_inputs(realtime, &names, &count));
    EXPECT_EQ(count, 1U);
    EXPECT_EQ(next(), 22);
    EXPECT_OK(nd_realtime_save_state(realtime, state.data(), state.size()));
    EXPECT_EQ(next(), 24);
    EXPECT_OK(nd_realtime_restore_state(realtime, state.data(), state.size()));
    EXPECT_EQ(runWith({nullptr, ND_FLOAT32, 2}), ND_ERROR);
    EXPECT_EQ(runWith({y.data(), 77, 2}), ND_ERROR);
    EXPECT_EQ(runWith({y.data(), ND_FLOAT32, 1}), ND_ERROR);
    EXPECT_EQ(next(), 24);
    EXPECT_OK(nd_realtime_reset(realtime));
    EXPECT_EQ(next(), 22);
    nd_array_info info{.struct_size = sizeof info};
    EXPECT_OK(nd_realtime_describe_output(realtime, 0, &info));
    EXPECT_EQ(info.shape[0], 2);
    EXPECT_EQ(heap.calls(), 0U);
    EXPECT_THAT(nd_last_error(), ::testing::StartsWith("nd_realtime_run: "));
}

}  // namespace
}  // namespace nd::test
