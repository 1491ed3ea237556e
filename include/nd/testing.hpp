#pragma once

// For GoogleTest suites. This is the one header of nd that includes another library, and
// <nd/nd.hpp> leaves it out.

#include <string>

#include <gtest/gtest.h>

#include <nd/detail/test_hooks.hpp>

namespace nd {

/// Fails any test that ends with a workspace open on its thread. It also closes that workspace, so
/// that the tests after it are not blamed.
class OpenWorkspaceListener : public ::testing::EmptyTestEventListener {
public:
    /// Adds the listener to the test program, and returns true. Call it once, before the tests run:
    /// in `main`, or as `const bool installed = OpenWorkspaceListener::install();`.
    static bool install() {
        ::testing::UnitTest::GetInstance()->listeners().Append(new OpenWorkspaceListener);
        return true;
    }

    void OnTestEnd(const ::testing::TestInfo& test) override {
        if (const std::string open = detail::closeAllScopes(); !open.empty()) {
            ADD_FAILURE_AT(test.file(), test.line())
                << "after the test - Open/active workspaces: " << open;
        }
    }
};

}  // namespace nd
