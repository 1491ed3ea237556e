#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include <nd/export.hpp>
#include <nd/workspace.hpp>

namespace nd {

namespace detail {
class CycleTracer;
}

/// Watches a workspace's cycles for as long as it lives, and draws one of them as a web page.
class ND_API MemoryReport {
public:
    /// Watching starts with the next cycle, and slows each request a little. Throws
    /// `WorkspaceError` if the workspace belongs to another thread.
    explicit MemoryReport(Workspace& workspace);

    /// Writes one self-contained HTML file. It shows the cycle with the highest peak of live bytes,
    /// and of several such the latest. Throws `Error` if no cycle has ended yet.
    void save(const std::filesystem::path& path) const;

    /// The text of that file.
    std::string html() const;

private:
    std::shared_ptr<detail::CycleTracer> tracer_;
};

}  // namespace nd
