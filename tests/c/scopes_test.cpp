#include <cstddef>
#include <string>
#include <thread>

#include <nd/workspace_manager.hpp>

#include "c/handles.hpp"

namespace nd::test {
namespace {

TEST(CScopes, CloseInnermostFirstOnTheirOwnThreadAndOnce) {
    nd_scope outer = 0;
    nd_scope inner = 0;
    EXPECT_OK(nd_workspace_enter("outer", nullptr, &outer));
    EXPECT_OK(nd_workspace_enter("inner", nullptr, &inner));
    EXPECT_FAILS(nd_scope_close(outer), ND_ERROR_WORKSPACE, "innermost first");
    std::thread{[&] {
        EXPECT_FAILS(nd_scope_close(inner), ND_ERROR_WORKSPACE, "not open on this thread");
    }}.join();
    EXPECT_FAILS(nd_assert_no_workspaces_open("now"), ND_ERROR_WORKSPACE,
                 "now - Open/active workspaces: [outer, inner]");
    EXPECT_FAILS(nd_workspace_destroy("inner"), ND_ERROR_WORKSPACE, "open");
    EXPECT_OK(nd_scope_close(inner));
    EXPECT_FAILS(nd_scope_close(inner), ND_ERROR_WORKSPACE, "it has been closed");
    EXPECT_FAILS(nd_scope_close(0), ND_ERROR_WORKSPACE, "not open");
    EXPECT_OK(nd_scope_close(outer));
    EXPECT_OK(nd_assert_no_workspaces_open("now"));
}

TEST(CScopes, EndWithTheirThread) {
    Array kept;
    std::thread{[&] {
        nd_scope scope = 0;
        EXPECT_OK(nd_workspace_enter("left open", nullptr, &scope));
        EXPECT_OK(call("ones", {nd_arg_int(2)}, kept));
    }}.join();
    EXPECT_FALSE(infoOf(kept).is_in_scope);
}

TEST(CScopes, MakeTheirArraysStaleAndNameTheLine) {
    nd_scope scope = 0;
    nd_scope outside = 0;
    Array inside;
    Array detached;
    Array onHeap;
    EXPECT_OK(
        nd_workspace_enter_at("step", nullptr, std::string{"a/Main.java"}.c_str(), 41, &scope));
    EXPECT_OK(call("ones", {nd_arg_int(1)}, inside));
    EXPECT_OK(nd_array_detach(inside, detached.out()));
    EXPECT_OK(nd_scope_out_of_workspaces(&outside));
    EXPECT_OK(nd_call2("add", inside, inside, onHeap.out()));
    EXPECT_OK(nd_scope_close(outside));
    EXPECT_OK(nd_scope_close(scope));
    EXPECT_THAT(valuesOf(detached), ::testing::ElementsAre(1));
    EXPECT_THAT(valuesOf(onHeap), ::testing::ElementsAre(2));
    EXPECT_FAILS(nd_call1("exp", inside, onHeap.out()), ND_ERROR_STALE_ARRAY,
                 "opened at Main.java:41");
}

WorkspaceConfiguration configurationOf(const nd_workspace_options& options) {
    nd_scope scope = 0;
    EXPECT_OK(nd_workspace_enter("configured", &options, &scope));
    WorkspaceConfiguration made = getWorkspaceManager().getCurrentWorkspace()->configuration();
    EXPECT_OK(nd_scope_close(scope));
    EXPECT_OK(nd_workspace_destroy("configured"));
    return made;
}

TEST(CScopes, TakeEachPolicy) {
    constexpr std::size_t size = sizeof(nd_workspace_options);
    EXPECT_EQ(configurationOf({.struct_size = size}), WorkspaceConfiguration::planned());
    EXPECT_EQ(configurationOf({.struct_size = size, .policy_learning = ND_LEARNING_FIRST_LOOP}),
              WorkspaceConfiguration{});
    EXPECT_EQ(
        configurationOf({size, 4096, 1024, 8192, 9000, 0.5, 128, nullptr, 0, ND_ALLOCATION_STRICT,
                         ND_LEARNING_NONE, ND_SPILL_FAIL, ND_RESET_BLOCK_LEFT,
                         ND_MIRRORING_HOST_ONLY, ND_LOCATION_MMAP, ND_ESCAPE_DETACH}),
        (WorkspaceConfiguration{4096, 1024, 8192, 9000, 0.5, 0, 128, AllocationPolicy::Strict,
                                LearningPolicy::None, SpillPolicy::Fail, ResetPolicy::BlockLeft,
                                MirroringPolicy::HostOnly, LocationPolicy::Mmap, "",
                                EscapePolicy::Detach}));
    EXPECT_EQ(configurationOf({.struct_size = size,
                               .overallocation_limit = 2,
                               .cycles_before_initialization = 3,
                               .policy_learning = ND_LEARNING_OVER_TIME,
                               .policy_spill = ND_SPILL_REALLOCATE,
                               .policy_reset = ND_RESET_END_OF_BUFFER_REACHED}),
              (WorkspaceConfiguration{.overallocationLimit = 2,
                                      .cyclesBeforeInitialization = 3,
                                      .policyLearning = LearningPolicy::OverTime,
                                      .policySpill = SpillPolicy::Reallocate,
                                      .policyReset = ResetPolicy::EndOfBufferReached}));
    nd_scope scope = 1;
    const nd_workspace_options wrong{.struct_size = size, .policy_spill = 9};
    EXPECT_FAILS(nd_workspace_enter("wrong", &wrong, &scope), ND_ERROR, "policy_spill");
    EXPECT_EQ(scope, 0U);
}

TEST(CScopes, ReportAFullWorkspaceAndItsStatistics) {
    const nd_workspace_options options{.struct_size = sizeof options, .memory_limit = 4096};
    nd_workspace_stats stats{.struct_size = sizeof stats};
    EXPECT_FAILS(nd_workspace_get_stats("small", &stats), ND_ERROR_NO_SUCH_WORKSPACE, "small");
    nd_scope scope = 0;
    Array x;
    EXPECT_OK(nd_workspace_enter("small", &options, &scope));
    EXPECT_FAILS(call("zeros", {nd_arg_int(5000)}, x), ND_ERROR_WORKSPACE_FULL, "small");
    EXPECT_OK(call("zeros", {nd_arg_int(256)}, x));
    EXPECT_OK(nd_scope_close(scope));
    EXPECT_OK(nd_workspace_get_stats("small", &stats));
    EXPECT_EQ(stats.peak_live_bytes, 1024U);
    EXPECT_EQ(stats.cycles, 1U);
}

TEST(CStructs, MayComeFromAnOlderOrANewerHeader) {
    const nd_workspace_options older{.struct_size = offsetof(nd_workspace_options, memory_limit),
                                     .max_size = 4096,
                                     .memory_limit = 1};
    EXPECT_EQ(configurationOf(older).maxSize, 4096U);
    EXPECT_EQ(configurationOf(older).memoryLimit, 0U);

    struct {
        nd_workspace_options known;
        std::int64_t added;
    } newer{{.struct_size = sizeof newer}, 0};
    EXPECT_EQ(configurationOf(newer.known), WorkspaceConfiguration::planned());
    nd_scope scope = 0;
    newer.added = 1;
    EXPECT_FAILS(nd_workspace_enter("a", &newer.known, &scope), ND_ERROR,
                 "this release of nd does not have");
    newer.known.struct_size = 0;
    EXPECT_FAILS(nd_workspace_enter("a", &newer.known, &scope), ND_ERROR, "struct_size");

    nd_array_info info{.struct_size = offsetof(nd_array_info, size), .size = -1};
    EXPECT_OK(nd_array_describe(floats({1, 2}, {2}), &info));
    EXPECT_EQ(info.shape[0], 2);
    EXPECT_EQ(info.size, -1);
}

}  // namespace
}  // namespace nd::test
