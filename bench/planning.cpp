// Replays allocation traces through workspaces. The time is that of the first cycle, planning
// included, and the counters give the learned block over the peak of live bytes.
//
//   nd_bench_planning [FOLDER ...]
//
// A trace is a CSV file with the columns id,lower,upper,size: `size` bytes live over [lower,
// upper).

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <random>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include <benchmark/benchmark.h>

#include <nd/nd.hpp>

namespace {

struct Event {
    std::int64_t time;
    bool isBirth;  // at one time, deaths come first
    std::size_t buffer;
    std::size_t bytes;

    friend auto operator<=>(const Event&, const Event&) = default;
};

class Trace {
public:
    void add(std::int64_t birth, std::int64_t death, std::size_t bytes) {
        events_.push_back({birth, true, addresses_.size(), bytes});
        events_.push_back({death, false, addresses_.size(), bytes});
        addresses_.push_back(nullptr);
        sorted_ = false;
    }

    void replay(nd::Workspace& workspace) {
        if (!std::exchange(sorted_, true)) {
            std::ranges::sort(events_);
        }
        const nd::WorkspaceScope scope = workspace.notifyScopeEntered();
        for (const Event& event : events_) {
            if (event.isBirth) {
                addresses_[event.buffer] = workspace.resource()->allocate(event.bytes);
            } else {
                workspace.resource()->deallocate(addresses_[event.buffer], event.bytes);
            }
        }
    }

private:
    std::vector<Event> events_;
    std::vector<void*> addresses_;
    bool sorted_ = false;
};

Trace readTrace(const std::filesystem::path& path) {
    std::ifstream file{path};
    std::string line;
    if (!std::getline(file, line) || line.find("id,lower,upper,size") == std::string::npos) {
        throw std::runtime_error{path.string() + ": the first line must be id,lower,upper,size"};
    }
    Trace trace;
    while (std::getline(file >> std::ws, line)) {
        std::string fields = line.substr(line.find(',') + 1);
        std::ranges::replace(fields, ',', ' ');
        std::int64_t lower = 0;
        std::int64_t upper = 0;
        std::int64_t size = 0;
        std::istringstream in{fields};
        if (!(in >> lower >> upper >> size) || !(in >> std::ws).eof() || lower >= upper ||
            size < 0) {
            throw std::runtime_error{path.string() + ": this is no buffer: " + line};
        }
        trace.add(lower, upper, static_cast<std::size_t>(size));
    }
    return trace;
}

/// Sizes from 64 B to 16 KiB, each living for up to `longestLife` births.
Trace randomTrace(std::int64_t buffers, std::uint64_t longestLife, std::mt19937_64& random) {
    Trace trace;
    for (std::int64_t i = 0; i < buffers; ++i) {
        const auto life = static_cast<std::int64_t>(1 + random() % longestLife);
        const std::uint64_t scale = std::uint64_t{64} << random() % 9;
        trace.add(i, i + life, 64 + random() % scale);
    }
    return trace;
}

double overPeak(const nd::WorkspaceStats& stats) {
    return static_cast<double>(stats.capacity) / static_cast<double>(stats.peakLiveBytes);
}

void learn(benchmark::State& state, Trace trace) {
    nd::WorkspaceManager& manager = nd::getWorkspaceManager();
    nd::Workspace& summed =
        manager.createNewWorkspace({.policyAllocation = nd::AllocationPolicy::Strict});
    trace.replay(summed);
    state.counters["first_loop"] = overPeak(summed.stats());

    nd::Workspace& planned = manager.createNewWorkspace(nd::WorkspaceConfiguration::planned());
    for ([[maybe_unused]] auto iteration : state) {
        planned.trim();
        trace.replay(planned);
    }
    trace.replay(planned);
    state.counters["planned"] = overPeak(planned.stats());
    state.counters["spilled"] = static_cast<double>(planned.stats().spilledBytes);
    manager.destroyAllWorkspacesForCurrentThread();
}

/// Each cycle has new sizes and a new order.
void neverRepeat(benchmark::State& state) {
    std::mt19937_64 random;
    nd::Workspace& workspace =
        nd::getWorkspaceManager().createNewWorkspace(nd::WorkspaceConfiguration::planned());
    std::uint64_t early = 0;
    for ([[maybe_unused]] auto iteration : state) {
        randomTrace(200, 50, random).replay(workspace);
        early = workspace.stats().cycles == 100 ? workspace.stats().systemAllocations : early;
    }
    state.counters["planned"] = overPeak(workspace.stats());
    state.counters["allocations_in_100_cycles"] = static_cast<double>(early);
    state.counters["allocations_after"] =
        static_cast<double>(workspace.stats().systemAllocations - early);
    nd::getWorkspaceManager().destroyWorkspace(workspace);
}

void addTrace(const std::string& name, const Trace& trace) {
    benchmark::RegisterBenchmark(name.c_str(), learn, trace)
        ->Iterations(3)
        ->Unit(benchmark::kMillisecond);
}

void addFolder(const std::filesystem::path& folder) {
    std::vector<std::filesystem::path> files{std::filesystem::directory_iterator{folder}, {}};
    std::erase_if(files, [](const auto& file) { return file.extension() != ".csv"; });
    if (files.empty()) {
        throw std::runtime_error{folder.string() + ": there is no .csv file in it"};
    }
    std::ranges::sort(files);
    for (const std::filesystem::path& file : files) {
        addTrace(file.stem(), readTrace(file));
    }
}

}  // namespace

int main(int argc, char** argv) try {
    benchmark::Initialize(&argc, argv);
    std::ranges::for_each(argv + 1, argv + argc, addFolder);
    std::mt19937_64 random;
    addTrace("100000_short_lives", randomTrace(100'000, 20, random));
    addTrace("100000_long_lives", randomTrace(100'000, 50'000, random));
    benchmark::RegisterBenchmark("never_repeats", neverRepeat)
        ->Iterations(10'000)
        ->Unit(benchmark::kMillisecond);
    benchmark::RunSpecifiedBenchmarks();
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
