#include "linalg/fourier_tables.hpp"

#include <algorithm>
#include <array>
#include <mutex>

#include <nd/workspace_manager.hpp>

#include "array/access.hpp"
#include "array/deferral.hpp"
#include "array/tracer.hpp"
#include "workspace/backlog/backlog.hpp"

namespace nd::detail {
namespace {

/// The most recently used come first. The first stays whatever its size.
class TableCache {
public:
    NDArray find(const FourierSize& size) {
        const std::scoped_lock lock{mutex_};
        auto* const found = std::ranges::find_if(entries_, [&](const Entry& entry) {
            return entry.size == size && entry.table.defined();
        });
        if (found == entries_.end()) {
            return {};
        }
        std::rotate(entries_.begin(), found, found + 1);
        return entries_.front().table;
    }

    void add(const FourierSize& size, const NDArray& table) {
        const std::scoped_lock lock{mutex_};
        std::shift_right(entries_.begin(), entries_.end(), 1);
        entries_.front() = {size, table};
        std::size_t bytes = byteCount(table);
        for (Entry& entry : std::span{entries_}.subspan(1)) {
            bytes += byteCount(entry.table);
            entry = bytes > mostBytes ? Entry{} : entry;
        }
    }

private:
    static constexpr std::size_t mostTables = 32;
    static constexpr std::size_t mostBytes = 64 << 20;

    struct Entry {
        FourierSize size;
        NDArray table;
    };

    std::mutex mutex_;
    std::array<Entry, mostTables> entries_;
};

// It is a constant to whatever records the caller's ops, and leaves no trace in a workspace's plan.
NDArray newTable(const char* op, const FourierSize& size) {
    const Suspension suspended;
    const Assigned untraced{activeTracer, nullptr};
    const Assigned undeferred{activeDeferral, nullptr};
    const WorkspaceScope outside = getWorkspaceManager().scopeOutOfWorkspaces();
    NDArray table = allocateOnHeap(op, {fourierTableLength(size)}, size.parts, Device::cpu());
    OpScratch scratch{op, Device::cpu()};
    fillFourierTable(size, hostData(op, table, Access::Overwrite), scratch);
    return table;
}

}  // namespace

NDArray fourierTableFor(const char* op, const FourierSize& size) {
    static TableCache& cache = *new TableCache;  // a thread may still use it while the program ends
    NDArray table = cache.find(size);
    if (!table.defined()) {
        table = newTable(op, size);
        cache.add(size, table);
    }
    return table;
}

}  // namespace nd::detail
