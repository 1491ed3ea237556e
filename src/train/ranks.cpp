#include "train/ranks.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include <nd/autograd.hpp>
#include <nd/creation.hpp>
#include <nd/views.hpp>
#include <nd/workspace_manager.hpp>

#include "array/copy.hpp"
#include "core/fail.hpp"
#include "ops/tape.hpp"
#include "train/rank_plugin.hpp"

namespace nd {
namespace detail {
namespace {

constexpr const char* op = "MPI";

struct World {
    const RankPlugin* plugin = nullptr;
    int rank = 0;
    int size = 1;
};

void check(const char* reason) {
    if (reason != nullptr) {
        fail("{}: {}", op, reason);
    }
}

// NOLINTBEGIN(concurrency-mt-unsafe): nd changes no variable, and glibc's dlerror is per thread
const RankPlugin& openPlugin(const char* variable) {
    Dl_info self{};
    dladdr(reinterpret_cast<void*>(&openPlugin), &self);
    const auto file = std::filesystem::path{self.dli_fname}.replace_filename(rankPluginFile);
    // Open MPI's own components need to see its symbols.
    void* const library = dlopen(file.c_str(), RTLD_NOW | RTLD_GLOBAL);
    const void* const plugin = library != nullptr ? dlsym(library, rankPluginSymbol) : nullptr;
    if (plugin == nullptr) {
        fail(
            "{} is set, so a launcher started this process, but nd's MPI plug-in cannot be loaded: "
            "{}",
            variable, dlerror());
    }
    return *static_cast<const RankPlugin*>(plugin);
}

World joinWorld() {
    World world;
    // Those of Open MPI, of MPICH and its relatives, and of launchers that speak PMIx.
    for (const char* const variable : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "PMIX_RANK"}) {
        const char* const value = std::getenv(variable);
        if (value == nullptr) {
            continue;
        }
        world.plugin = &openPlugin(variable);
        check(world.plugin->start(&world.rank, &world.size));
        // Under another MPI's launcher, each process would take itself for the only one.
        if (std::string_view{variable}.ends_with("SIZE") && value != std::to_string(world.size)) {
            fail(
                "{} is {}, but MPI finds {} ranks. Use the launcher of the MPI that nd was built "
                "with",
                variable, value, world.size);
        }
        break;
    }
    return world;
}
// NOLINTEND(concurrency-mt-unsafe)

const World& world() {
    static const World joined = joinWorld();
    return joined;
}

enum News : std::uint8_t { Loss, Stop, Checkpoint, NewsCount };

}  // namespace

void sumOverRanks(const NDArray& array) {
    if (const RankPlugin* const plugin = world().plugin) {
        check(array.dtype() == DType::Float32
                  ? plugin->sumFloats(array.data<float>(), array.size())
                  : plugin->sumDoubles(array.data<double>(), array.size()));
    }
}

void copyFromFirstRank(const std::map<std::string, NDArray>& parameters) {
    for (const auto& [name, parameter] : parameters) {
        if (world().size > 1) {
            const NDArray values = compactCopy(op, parameter, computeType(parameter.dtype()));
            if (world().rank != 0) {
                fill(op, values, -0.0);  // which changes no sum, not even one of -0
            }
            sumOverRanks(values);
            copyInto(op, values, parameter);
        }
    }
}

GradientExchange::GradientExchange(const std::map<std::string, NDArray>& parameters) {
    if (world().size == 1) {
        return;
    }
    std::int64_t size = 0;
    DType dtype = DType::Float32;
    for (const auto& [name, parameter] : parameters) {
        if (parameter.requiresGrad()) {
            parts_.push_back({parameter});
            size += parameter.size();
            dtype = promoteTypes(dtype, parameter.dtype());
        }
    }
    buffer_ = allocateOnHeap(op, {size + NewsCount + std::ssize(parts_)}, dtype, Device::cpu());
    std::int64_t start = 0;
    for (Part& part : parts_) {
        part.gradient =
            reshape(buffer_[Slice{start, start + part.parameter.size()}], part.parameter.shape());
        start += part.parameter.size();
    }
    tail_ = buffer_[Slice{size, buffer_.size()}];
}

StepNews GradientExchange::exchange(StepNews news) const {
    if (!buffer_.defined()) {
        return news;
    }
    tail_[+Loss].assign(news.loss);
    tail_[+Stop].assign(news.stop);
    tail_[+Checkpoint].assign(news.checkpoint);
    std::int64_t flag = NewsCount;
    for (const auto& [parameter, gradient] : parts_) {
        LeafNode& leaf = LeafNode::of(op, parameter);
        tail_[flag++].assign(leaf.hasGradient());
        leaf.hasGradient() ? copyInto(op, leaf.storage(), gradient) : fill(op, gradient, 0);
    }
    sumOverRanks(buffer_);
    flag = NewsCount;
    for (const auto& [parameter, gradient] : parts_) {
        if (tail_[flag++].item<bool>()) {
            copyInto(op, gradient, LeafNode::of(op, parameter).storage());
        }
    }
    return {tail_[+Loss].item<double>(), tail_[+Stop].item<bool>(),
            tail_[+Checkpoint].item<bool>()};
}

}  // namespace detail

int train::rank() {
    return detail::world().rank;
}

int train::worldSize() {
    return detail::world().size;
}

}  // namespace nd
