#pragma once

#include <sys/wait.h>

#include <cstdlib>

#include <gmock/gmock.h>

#include "support/idx_folder.hpp"

namespace nd::test {

struct Outcome {
    int status;
    std::string out;
    std::string err;
};

/// The nd command, which lies beside the tests, for a shell.
inline std::string quotedTool() {
    return "'" + std::filesystem::canonical("/proc/self/exe").replace_filename("nd").string() + "'";
}

class CommandLine : public ::testing::Test {
protected:
    /// Runs in the folder of the data.
    Outcome run(const std::string& arguments, const std::string& before = "") const {
        const std::string command = "cd '" + folder.path().string() + "' && " + before + " " +
                                    quotedTool() + " >out.txt 2>err.txt " + arguments;
        const int status = std::system(command.c_str());  // NOLINT(concurrency-mt-unsafe)
        return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, readFile(folder / "out.txt"),
                readFile(folder / "err.txt")};
    }

    Outcome train(const std::string& flags) const {
        return run("train --data . --threads 1 " + flags);
    }

    static void expectFailure(const Outcome& outcome, int status, const std::string& cause) {
        EXPECT_EQ(outcome.status, status) << cause;
        EXPECT_EQ(outcome.out, "") << cause;
        EXPECT_THAT(outcome.err, ::testing::HasSubstr(cause));
    }

    IdxFolder folder;
};

}  // namespace nd::test
