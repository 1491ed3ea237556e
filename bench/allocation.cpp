// Allocates 64 buffers of mixed sizes from 64 B to 1 MiB and frees them, with each workspace policy
// and with other allocators. An item is one allocation and its release; a workspace's scope counts.

#include <dlfcn.h>

#include <array>
#include <cstdlib>
#include <memory_resource>
#include <string>
#include <vector>

#include <benchmark/benchmark.h>

#include <nd/nd.hpp>

#include "sizes.hpp"

namespace {

using bench::Sizes;

constexpr std::size_t count = Sizes{}.size();
constexpr std::size_t alignment = alignof(std::max_align_t);  // what malloc gives

/// Calls `cycle` for each iteration, after enough calls for any policy to have settled.
template <class Cycle>
void measure(benchmark::State& state, const Cycle& cycle) {
    const Sizes sizes = bench::mixedSizes();
    for (int i = 0; i < 8; ++i) {
        cycle(sizes);
    }
    for ([[maybe_unused]] auto iteration : state) {
        cycle(sizes);
    }
    state.counters["pair"] = {static_cast<double>(state.iterations()) * count,
                              benchmark::Counter::kIsRate | benchmark::Counter::kInvert};
}

template <class Allocate, class Free>
void allocateAndFree(const Sizes& sizes, const Allocate& allocate, const Free& free) {
    std::array<void*, count> buffers;
    for (std::size_t i = 0; i < count; ++i) {
        buffers[i] = allocate(sizes[i]);
    }
    benchmark::DoNotOptimize(buffers);
    for (std::size_t i = 0; i < count; ++i) {
        free(buffers[i], sizes[i]);
    }
}

void throughResource(const Sizes& sizes, std::pmr::memory_resource* resource) {
    allocateAndFree(
        sizes, [resource](std::size_t bytes) { return resource->allocate(bytes, alignment); },
        [resource](void* data, std::size_t bytes) {
            resource->deallocate(data, bytes, alignment);
        });
}

void withMalloc(benchmark::State& state, const char* library, const std::string& prefix) {
    void* const handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
    if (handle == nullptr) {
        state.SkipWithError(dlerror());  // NOLINT(concurrency-mt-unsafe): glibc's is thread-local
        return;
    }
    const auto allocate =
        reinterpret_cast<void* (*)(std::size_t)>(dlsym(handle, (prefix + "malloc").c_str()));
    const auto free = reinterpret_cast<void (*)(void*)>(dlsym(handle, (prefix + "free").c_str()));
    measure(state, [=](const Sizes& sizes) {
        allocateAndFree(sizes, allocate, [free](void* data, std::size_t) { free(data); });
    });
}

void withPmrPool(benchmark::State& state) {
    std::pmr::unsynchronized_pool_resource pool{{.largest_required_pool_block = 1 << 20}};
    measure(state, [&](const Sizes& sizes) { throughResource(sizes, &pool); });
}

void withPmrMonotonic(benchmark::State& state) {
    std::vector<std::byte> block(8 << 20);
    measure(state, [&](const Sizes& sizes) {
        std::pmr::monotonic_buffer_resource resource{block.data(), block.size()};
        throughResource(sizes, &resource);
    });
}

/// The floor of any `std::pmr` resource: two virtual calls that do nothing.
void withPmrFloor(benchmark::State& state) {
    class Idle final : public std::pmr::memory_resource {
        void* do_allocate(std::size_t /*bytes*/, std::size_t /*alignment*/) override {
            return this;
        }
        void do_deallocate(void* /*data*/, std::size_t /*bytes*/,
                           std::size_t /*alignment*/) override {}
        bool do_is_equal(const memory_resource& other) const noexcept override {
            return this == &other;
        }
    } idle;
    std::pmr::memory_resource* volatile resource = &idle;  // hides its type from the optimizer
    measure(state, [&](const Sizes& sizes) { throughResource(sizes, resource); });
}

void withResource(benchmark::State& state, const nd::WorkspaceConfiguration& configuration) {
    nd::Workspace& workspace = nd::getWorkspaceManager().createNewWorkspace(configuration, "bench");
    measure(state, [](const Sizes& sizes) {
        const nd::WorkspaceScope scope{"bench"};
        throughResource(sizes, scope->resource());
    });
    nd::getWorkspaceManager().destroyWorkspace(workspace);
}

/// No cycle has the sizes of the last, or frees in its order.
void withChangingCycles(benchmark::State& state, const nd::WorkspaceConfiguration& configuration) {
    nd::Workspace& workspace = nd::getWorkspaceManager().createNewWorkspace(configuration, "bench");
    std::size_t cycle = 0;
    measure(state, [&](const Sizes& sizes) {
        const nd::WorkspaceScope scope{"bench"};
        std::pmr::memory_resource* const resource = scope->resource();
        const std::size_t shift = cycle++ % 4;
        std::array<void*, count> buffers;
        for (std::size_t i = 0; i < count; ++i) {
            buffers[i] = resource->allocate(sizes[i] >> shift, alignment);
        }
        benchmark::DoNotOptimize(buffers);
        for (std::size_t i = 0; i < count; ++i) {
            resource->deallocate(buffers[i ^ shift], sizes[i ^ shift] >> shift, alignment);
        }
    });
    nd::getWorkspaceManager().destroyWorkspace(workspace);
}

void withArrays(benchmark::State& state, const nd::WorkspaceConfiguration& configuration) {
    nd::Workspace& workspace = nd::getWorkspaceManager().createNewWorkspace(configuration, "bench");
    std::vector<nd::NDArray> arrays;
    measure(state, [&](const Sizes& sizes) {
        const nd::WorkspaceScope scope{"bench"};
        for (const std::size_t bytes : sizes) {
            arrays.push_back(nd::empty({bytes}, nd::DType::UInt8));
        }
        arrays.clear();
    });
    nd::getWorkspaceManager().destroyWorkspace(workspace);
}

template <class... Arguments>
void add(const std::string& name, const Arguments&... arguments) {
    benchmark::RegisterBenchmark(name.c_str(), arguments...)->ThreadRange(1, 2);
}

}  // namespace

int main(int argc, char** argv) {
    benchmark::Initialize(&argc, argv);
    add("glibc", withMalloc, "libc.so.6", "");
    add("mimalloc", withMalloc, ND_MIMALLOC, "mi_");
    add("tcmalloc", withMalloc, ND_TCMALLOC, "tc_");
    add("pmr_floor", withPmrFloor);
    add("pmr_pool", withPmrPool);
    add("pmr_monotonic", withPmrMonotonic);

    using nd::LearningPolicy;
    const std::vector<std::pair<std::string, nd::WorkspaceConfiguration>> policies{
        {"bump", {}},
        {"planned", nd::WorkspaceConfiguration::planned()},
        {"ring", {.overallocationLimit = 1, .policyReset = nd::ResetPolicy::EndOfBufferReached}},
        {"mmap",
         {.initialSize = 8 << 20,
          .policyLearning = LearningPolicy::None,
          .policyLocation = nd::LocationPolicy::Mmap}},
        {"spill", {.policyLearning = LearningPolicy::None}}};
    for (const auto& [name, configuration] : policies) {
        add("resource_" + name, withResource, configuration);
        add("changing_" + name, withChangingCycles, configuration);
        add("empty_" + name, withArrays, configuration);
    }
    benchmark::RunSpecifiedBenchmarks();
}
