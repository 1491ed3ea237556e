// Arrays, ops and gradients through <nd/nd.h>. The Python tests check each op's values.

#include <array>
#include <string>
#include <thread>

#include <dlpack/dlpack.h>

#include "c/handles.hpp"
#include "support/heap_probe.hpp"

namespace nd::test {
namespace {

using ::testing::ElementsAre;

TEST(C, CallsOpsWithEachKindOfArgument) {
    const Array x = floats({1, 2, 3, 4, 5, 6}, {2, 3});
    Array y;
    EXPECT_OK(call("sum", {nd_arg_array(x), nd_named("axis", nd_arg_int(0))}, y));
    EXPECT_THAT(valuesOf(y), ElementsAre(5, 7, 9));
    EXPECT_OK(call(
        "max",
        {nd_arg_array(x), nd_named("axis", nd_arg_none()), nd_named("keepdims", nd_arg_bool(true))},
        y));
    EXPECT_EQ(infoOf(y).rank, 2U);

    const std::array<std::int64_t, 2> order{1, 0};
    EXPECT_OK(call("permute_dims", {nd_arg_array(x), nd_arg_ints(order.data(), 2)}, y));
    EXPECT_THAT(valuesOf(y), ElementsAre(1, 4, 2, 5, 3, 6));
    EXPECT_EQ(infoOf(y).strides[1], 3);

    const std::array<nd_array*, 2> pair{x, x};
    EXPECT_OK(call("einsum", {nd_arg_string("ij,ij->i"), nd_arg_arrays(pair.data(), 2)}, y));
    EXPECT_THAT(valuesOf(y), ElementsAre(14, 77));

    EXPECT_OK(
        call("full",
             {nd_arg_int(1), nd_arg_complex(3, 4), nd_named("dtype", nd_arg_dtype(ND_COMPLEX64)),
              nd_named("device", nd_arg_device(ND_CPU))},
             y));
    Array size;
    EXPECT_OK(nd_call1("abs", y, size.out()));
    EXPECT_THAT(valuesOf(size), ElementsAre(5));

    Owned<nd_generator, nd_generator_release> random;
    EXPECT_OK(nd_generator_create(1, random.out()));
    EXPECT_OK(call("Generator.uniform",
                   {nd_arg_generator(random), nd_arg_int(50), nd_arg_float(2), nd_arg_float(2.5)},
                   y));
    EXPECT_THAT(valuesOf(y), ::testing::Each(::testing::FloatNear(2.25f, 0.25f)));
}

TEST(C, GivesSeveralResultsOrNone) {
    const Array x = floats({0, 3, 2, 0}, {2, 2});
    const nd_arg arg = nd_arg_array(x);
    std::array<nd_array*, 3> parts{};
    EXPECT_FAILS(nd_call("linalg.svd", &arg, 1, parts.data(), 2), ND_ERROR, "it gives 3 arrays");
    EXPECT_THAT(parts, ::testing::Each(nullptr));
    EXPECT_OK(nd_call("linalg.svd", &arg, 1, parts.data(), 3));
    EXPECT_THAT(valuesOf(parts[1]), ElementsAre(3, 2));
    std::ranges::for_each(parts, nd_array_release);

    const std::array args{arg, nd_arg_float(7)};
    EXPECT_FAILS(nd_call("assign", args.data(), 2, parts.data(), 1), ND_ERROR, "it gives 0 arrays");
    EXPECT_THAT(valuesOf(x), ElementsAre(0, 3, 2, 0));
    EXPECT_OK(nd_call("assign", args.data(), 2, nullptr, 0));
    EXPECT_THAT(valuesOf(x), ::testing::Each(7));
}

TEST(C, NamesWhatIsWrongWithACall) {
    const Array x = floats({1, 2}, {2});
    Array y;
    const nd_arg given = nd_arg_array(x);
    EXPECT_FAILS(call("plus", {given}, y), ND_ERROR, "no op named \"plus\"");
    EXPECT_FAILS(call("add", {given}, y), ND_ERROR, "x2 is missing");
    EXPECT_FAILS(call("sum", {given, nd_arg_int(0)}, y), ND_ERROR, "only 1 of its arguments");
    EXPECT_FAILS(call("sum", {given, nd_named("axes", nd_arg_int(0))}, y), ND_ERROR,
                 "no argument by the name axes");
    EXPECT_FAILS(call("sum", {given, nd_named("axis", nd_arg_float(0))}, y), ND_ERROR,
                 "axis must be an integer or a list");
    EXPECT_FAILS(call("reshape", {given, nd_arg_int(2), nd_named("shape", nd_arg_int(2))}, y),
                 ND_ERROR, "given twice");
    EXPECT_FAILS(call("astype", {given, nd_arg_dtype(99)}, y), ND_ERROR, "the dtype is none of");
    EXPECT_FAILS(call("exp", {nd_arg_of(99, nullptr, 0)}, y), ND_ERROR, "the kind of an argument");
    EXPECT_FAILS(call("zeros", {nd_arg_ints(nullptr, -1)}, y), ND_ERROR, "negative");
    EXPECT_FAILS(nd_call2("add", x, floats({1, 2, 3}, {3}), y.out()), ND_ERROR, "add: ");
    std::array<double, 2> room{};
    EXPECT_FAILS(nd_array_read(x, room.data(), ND_FLOAT64, 2), ND_ERROR, "has 2 of float32");
    EXPECT_EQ(static_cast<nd_array*>(y), nullptr);
    std::thread{[] { EXPECT_STREQ(nd_last_error(), ""); }}.join();
}

// Each op gets each kind of argument in all places, so most calls fail. None may crash.
TEST(C, EachOpDescribesItselfAndSurvivesAnyArguments) {
    std::size_t count = 0;
    EXPECT_OK(nd_op_count(&count));
    const Array x = floats({2, 1, 1, 2}, {2, 2});
    int successes = 0;
    for (std::size_t i = 0; i < count; ++i) {
        const char* name = nullptr;
        const char* summary = nullptr;
        EXPECT_OK(nd_op_describe(i, &name, nullptr, &summary));
        EXPECT_STRNE(summary, "") << name;
        for (const nd_arg& other :
             {nd_arg_array(x), nd_arg_none(), nd_arg_int(-1), nd_arg_string("")}) {
            const std::array args{nd_arg_array(x), other, other};
            for (std::size_t given = 1; given <= args.size(); ++given) {
                Array y;
                successes += nd_call(name, args.data(), given, y.out(), 1) == ND_OK ? 1 : 0;
            }
        }
    }
    EXPECT_GT(successes, 200);
    EXPECT_FAILS(nd_op_describe(count, nullptr, nullptr, nullptr), ND_ERROR, "past the last");
}

TEST(C, RefusesNullHandles) {
    const Array x = floats({1}, {});
    Array y;
    nd_array_info info{.struct_size = sizeof info};
    const char* const* names = nullptr;
    std::size_t count = 0;
    float value = 0;
    const auto expectRefused = [](nd_status status) { EXPECT_FAILS(status, ND_ERROR, "null"); };
    expectRefused(nd_call1("exp", nullptr, y.out()));
    expectRefused(nd_call1(nullptr, x, y.out()));
    expectRefused(nd_call1("exp", x, nullptr));
    expectRefused(nd_call("exp", nullptr, 1, y.out(), 1));
    expectRefused(call("concat", {nd_arg_arrays(y.list(), 1)}, y));
    expectRefused(call("Generator.normal", {nd_arg_generator(nullptr), nd_arg_int(1)}, y));
    expectRefused(nd_array_from_data(nullptr, ND_FLOAT32, nullptr, 0, y.out()));
    expectRefused(nd_array_from_data(&value, ND_FLOAT32, nullptr, 1, y.out()));
    expectRefused(nd_array_describe(nullptr, &info));
    expectRefused(nd_array_describe(x, nullptr));
    expectRefused(nd_array_read(x, nullptr, ND_FLOAT32, 1));
    expectRefused(nd_array_detach(nullptr, y.out()));
    expectRefused(nd_array_to_dlpack(x, nullptr));
    expectRefused(nd_array_from_dlpack(nullptr, y.out()));
    expectRefused(nd_array_load(nullptr, y.out()));
    expectRefused(nd_array_save(x, nullptr));
    expectRefused(nd_set_requires_grad(nullptr, true));
    expectRefused(nd_backward(nullptr, nullptr));
    expectRefused(nd_grad(nullptr, y.out()));
    expectRefused(nd_zero_grad(nullptr));
    expectRefused(nd_no_grad(nullptr));
    expectRefused(nd_workspace_enter("a", nullptr, nullptr));
    expectRefused(nd_workspace_trim(nullptr));
    expectRefused(nd_assert_no_workspaces_open(nullptr));
    expectRefused(nd_model_load("model.onnx", nullptr, nullptr));
    expectRefused(nd_model_inputs(nullptr, &names, &count));
    expectRefused(nd_model_run(nullptr, x.list(), 1, y.out(), 1));
    expectRefused(nd_realtime_run(nullptr, nullptr, 0, nullptr, 0));
    expectRefused(nd_realtime_reset(nullptr));
    expectRefused(nd_realtime_save_state(nullptr, &value, sizeof value));
}

TEST(C, WrapsMemoryAndReleasesItOnceUnlessItFails) {
    std::array<float, 4> memory{1, 2, 3, 4};
    const std::array<std::int64_t, 1> two{2};
    int releases = 0;
    const nd_wrap_options options{.struct_size = sizeof options,
                                  .strides = two.data(),
                                  .release = [](void* count) { ++*static_cast<int*>(count); },
                                  .context = &releases};
    Array x;
    Array view;
    EXPECT_FAILS(nd_array_wrap(nullptr, ND_FLOAT32, two.data(), 1, &options, x.out()), ND_ERROR,
                 "null");
    EXPECT_OK(nd_array_wrap(memory.data(), ND_FLOAT32, two.data(), 1, &options, x.out()));
    EXPECT_OK(nd_call1("flip", x, view.out()));
    x.out();
    memory[2] = 9;
    EXPECT_THAT(valuesOf(view), ElementsAre(9, 1));
    EXPECT_EQ(releases, 0);
    view.out();
    EXPECT_EQ(releases, 1);
}

TEST(C, LendsATensorPastItsScope) {
    nd_scope scope = 0;
    DLManagedTensor* tensor = nullptr;
    EXPECT_OK(nd_workspace_enter("lent", nullptr, &scope));
    EXPECT_OK(nd_array_to_dlpack(floats({1, 2}, {2}), &tensor));
    EXPECT_OK(nd_scope_close(scope));
    EXPECT_EQ(tensor->dl_tensor.shape[0], 2);
    Array back;
    Array again;
    DLManagedTensorVersioned* versioned = nullptr;
    EXPECT_OK(nd_array_from_dlpack(tensor, back.out()));
    EXPECT_OK(nd_array_to_dlpack_versioned(back, &versioned));
    EXPECT_OK(nd_array_from_dlpack_versioned(versioned, again.out()));
    EXPECT_THAT(valuesOf(again), ElementsAre(1, 2));
}

TEST(C, DifferentiatesInASteadyLoopWithNoHeapCall) {
    const Array x = floats({1, 2}, {2});
    const Array weights = floats({1, 1, 1, 1}, {4});
    EXPECT_OK(nd_set_requires_grad(x, true));
    const auto step = [&] {
        nd_scope scope = 0;
        Array squares;
        Array both;
        EXPECT_OK(nd_workspace_enter("step", nullptr, &scope));
        EXPECT_OK(nd_call1("square", x, squares.out()));
        const std::array<nd_array*, 2> pair{squares, x};
        EXPECT_OK(call("concat", {nd_arg_arrays(pair.data(), 2)}, both));
        EXPECT_OK(nd_zero_grad(x));
        EXPECT_OK(nd_backward(both, weights));
        EXPECT_OK(nd_scope_close(scope));
    };
    for (int i = 0; i < 5; ++i) {
        step();
    }
    {
        const HeapCounter heap;
        step();
        EXPECT_EQ(heap.calls(), 0U);
    }
    Array gradient;
    EXPECT_OK(nd_grad(x, gradient.out()));
    EXPECT_THAT(valuesOf(gradient), ElementsAre(3, 5));
}

TEST(C, ReportsThatTheHeapHasFailed) {
    const Array x = floats({1, 2}, {2});
    for (std::uint64_t successes = 0;; ++successes) {
        Array y;
        nd_status status = ND_OK;
        {
            const FailingHeap failing{successes, FailingHeap::Failures::All};
            status = nd_call1("unstack", x, y.out());
        }
        if (!FailingHeap::hasFailed()) {
            EXPECT_GT(successes, 0U);
            break;
        }
        EXPECT_NE(status, ND_OK);
        EXPECT_STRNE(nd_last_error(), "");
    }
}

}  // namespace
}  // namespace nd::test
