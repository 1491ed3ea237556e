// Makes each test start with no workspace and the default settings, and fail if it leaves one open.

#include <nd/testing.hpp>
#include <nd/workspace_manager.hpp>

namespace {

class CleanSlate : public ::testing::EmptyTestEventListener {
    void OnTestStart(const ::testing::TestInfo& /*test*/) override {
        nd::WorkspaceManager& manager = nd::getWorkspaceManager();
        manager.destroyAllWorkspacesForCurrentThread();
        manager.setDefaultWorkspaceConfiguration(nd::WorkspaceConfiguration::planned());
        manager.setDebugMode(nd::DebugMode::Disabled);
    }
};

[[maybe_unused]] const bool installed = [] {
    ::testing::UnitTest::GetInstance()->listeners().Append(new CleanSlate);
    return nd::testing::OpenWorkspaceListener::install();
}();

}  // namespace
