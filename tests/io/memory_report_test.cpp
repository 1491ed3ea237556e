#include <nd/memory_report.hpp>

#include <thread>

#include <nd/creation.hpp>
#include <nd/workspace_manager.hpp>

#include "support/errors.hpp"
#include "support/temp_folder.hpp"

namespace nd::test {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

std::size_t occurrences(const std::string& text, const std::string& part) {
    std::size_t count = 0;
    for (auto at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) {
        ++count;
    }
    return count;
}

std::string pageOf(const MemoryReport& report) {
    const TempFolder folder;
    report.save(folder / "report.html");
    return readFile(folder / "report.html");
}

/// The value of a headline figure.
std::string figure(const std::string& page, const std::string& name) {
    const std::size_t start = page.find('>', page.find("<dd", page.find("<dt>" + name))) + 1;
    return page.substr(start, page.find('<', start) - start);
}

/// Arrays of 4, 2 and 1 times `kibibytes`, each live only with its neighbour.
void runCycle(Workspace& workspace, int kibibytes = 1) {
    const WorkspaceScope scope = workspace.notifyScopeEntered();
    NDArray x = zeros({1024 * kibibytes});
    x = ones({512 * kibibytes});
    x = ones({256 * kibibytes});
}

Workspace& workspaceNamed(std::string_view id) {
    return getWorkspaceManager().getWorkspaceForCurrentThread(id);
}

TEST(MemoryReport, ShowsThePlanOfALearnedCycle) {
    Workspace& workspace = workspaceNamed("step");
    const MemoryReport report{workspace};
    for (int cycle = 0; cycle < 3; ++cycle) {
        runCycle(workspace);
    }
    const std::string page = pageOf(report);
    EXPECT_THAT(page, HasSubstr("Cycle 3,"));
    EXPECT_EQ(figure(page, "Capacity"), "6.0 KiB");
    EXPECT_EQ(figure(page, "Peak live bytes"), "6.0 KiB");
    EXPECT_EQ(figure(page, "Plan above the peak"), "0.0%");
    EXPECT_EQ(figure(page, "Sum of all requests"), "7.0 KiB");
    EXPECT_EQ(figure(page, "Spills"), "None");
    EXPECT_EQ(occurrences(page, "<rect class=\"array"), 3);
    EXPECT_THAT(page, HasSubstr("<title>zeros, 4.0 KiB\n4,096 bytes at offset"));
    EXPECT_THAT(page, HasSubstr("ones<small>3.0 KiB in 2 arrays"));
}

TEST(MemoryReport, ShowsTheCycleWithTheHighestPeakAndItsSpills) {
    Workspace& workspace = getWorkspaceManager().getWorkspaceForCurrentThread(
        {.initialSize = 8 << 10,
         .policyAllocation = AllocationPolicy::Strict,
         .policyLearning = LearningPolicy::None},
        "fixed");
    const MemoryReport report{workspace};
    for (const int kibibytes : {1, 2, 1}) {
        runCycle(workspace, kibibytes);
    }
    const std::string page = pageOf(report);
    EXPECT_THAT(page, HasSubstr("Cycle 2,"));
    EXPECT_THAT(page, HasSubstr("the block is 4.0 KiB short"));
    EXPECT_EQ(figure(page, "Spills"), "6.0 KiB");
    EXPECT_EQ(occurrences(page, "spilled to the heap"), 2);
}

TEST(MemoryReport, KeepsNamesAsTextAndRefersToNothingOutside) {
    Workspace& workspace = workspaceNamed("</title><script>a&b</script>");
    const MemoryReport report{workspace};
    runCycle(workspace);
    const std::string page = pageOf(report);
    EXPECT_THAT(page, HasSubstr("&lt;/title&gt;&lt;script&gt;a&amp;b&lt;/script&gt;"));
    for (const char* outside : {"<script", "http", "href", "src=", "url(", "@import"}) {
        EXPECT_THAT(page, Not(HasSubstr(outside)));
    }
}

TEST(MemoryReport, DrawsACycleWithNoArray) {
    Workspace& workspace = workspaceNamed("idle");
    const MemoryReport report{workspace};
    {
        const WorkspaceScope scope{"idle"};
    }
    const std::string page = pageOf(report);
    EXPECT_THAT(page, HasSubstr("made 0 arrays"));
    EXPECT_THAT(page, Not(::testing::ContainsRegex("nan|inf")));
}

TEST(MemoryReport, StaysSmallForAHundredThousandArrays) {
    const WorkspaceConfiguration roomy{.initialSize = 8 << 20,
                                       .policyLearning = LearningPolicy::None};
    const MemoryReport report{getWorkspaceManager().getWorkspaceForCurrentThread(roomy, "many")};
    {
        const WorkspaceScope scope{"many"};
        for (int i = 0; i < 100'000; ++i) {
            empty({16});
        }
    }
    const std::string page = pageOf(report);
    EXPECT_THAT(page, HasSubstr("made 100,000 arrays"));
    EXPECT_EQ(occurrences(page, "<rect class=\"array"), 10'000);
    EXPECT_LT(page.size(), 6'000'000);
}

TEST(MemoryReport, NeedsACycleThatStartedAndEndedWhileItWatched) {
    Workspace& workspace = workspaceNamed("step");
    runCycle(workspace);
    const MemoryReport report{workspace};
    const WorkspaceScope scope{"step"};
    EXPECT_ERROR(pageOf(report), Error, "report.html\": no cycle has ended");
}

TEST(MemoryReport, OutlivesItsWorkspaceAndTheReverse) {
    Workspace& workspace = workspaceNamed("step");
    {
        const MemoryReport dropped{workspace};
    }
    runCycle(workspace);
    const MemoryReport report{workspace};
    runCycle(workspace);
    getWorkspaceManager().destroyWorkspace(workspace);
    EXPECT_THAT(pageOf(report), HasSubstr("Cycle 2,"));
}

TEST(MemoryReport, RefusesTheWorkspaceOfAnotherThread) {
    Workspace& workspace = workspaceNamed("step");
    std::thread{[&] {
        EXPECT_ERROR(MemoryReport{workspace}, WorkspaceError, "MemoryReport");
    }}.join();
}

}  // namespace
}  // namespace nd::test
