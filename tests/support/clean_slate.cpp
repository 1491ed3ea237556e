// Makes each test start with no workspace and the default settings, and fail if it leaves one open.

#include <nd/testing.hpp>
#include <nd/workspace_manager.hpp>

#include "device.hpp"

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
    if (nd::test::device() != nd::Device::cpu()) {
        ::testing::AddGlobalTestEnvironment(new nd::test::NeedsGpu);
    }
    return nd::OpenWorkspaceListener::install();
}();

}  // namespace
