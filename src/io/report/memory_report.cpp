#include <nd/memory_report.hpp>

#include "io/atomic_file.hpp"
#include "io/error_context.hpp"
#include "io/report/page.hpp"
#include "workspace/scopes/thread_state.hpp"
#include "workspace/workspace_core.hpp"

namespace nd {

using namespace detail;

MemoryReport::MemoryReport(Workspace& workspace) : tracer_(std::make_shared<CycleTracer>()) {
    WorkspaceCore& core = WorkspaceCore::of(workspace);
    core.checkOwner("MemoryReport", ThreadState::get().id());
    core.trace(tracer_);
}

std::string MemoryReport::html() const {
    const auto trace = tracer_ == nullptr ? std::nullopt : tracer_->kept();
    if (!trace) {
        fail("no cycle has ended yet. Make the report before the loop, and save it after");
    }
    return reportPage(*trace);
}

void MemoryReport::save(const std::filesystem::path& path) const {
    onFile("MemoryReport::save", path, [&] {
        const std::string page = html();
        AtomicFile file{path};
        file.write(page);
        file.commit();
    });
}

}  // namespace nd
