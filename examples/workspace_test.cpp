// Checks in a GoogleTest suite that code closes the workspaces that it opens.

#include <nd/nd.hpp>
#include <nd/testing.hpp>

namespace {

// Fails any test of this program that ends with a workspace open.
[[maybe_unused]] const bool installed = nd::OpenWorkspaceListener::install();

float meanSquare(const nd::NDArray& x) {
    nd::WorkspaceScope scope{"meanSquare"};
    return nd::mean(x * x).item<float>();
}

TEST(MeanSquare, LeavesNoWorkspaceOpen) {
    EXPECT_EQ(meanSquare(nd::array({1.0f, 3.0f})), 5.0f);
    EXPECT_NO_THROW(nd::assertNoWorkspacesOpen("after meanSquare"));
}

TEST(MeanSquare, LeavesNoWorkspaceOpenAfterAnError) {
    EXPECT_THROW(meanSquare(nd::NDArray{}), nd::Error);
    EXPECT_NO_THROW(nd::assertNoWorkspacesOpen("after a failed meanSquare"));
}

}  // namespace
