#include "train/ranks.hpp"

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <set>

#include <nd/creation.hpp>
#include <nd/views.hpp>
#include <nd/workspace_manager.hpp>

#include "array/copy.hpp"
#include "core/fail.hpp"
#include "core/plugin.hpp"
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

const RankPlugin& openPlugin(const char* variable) try {
    // Open MPI's own components need to see its symbols.
    return *static_cast<const RankPlugin*>(
        loadPlugin(rankPluginFile, rankPluginSymbol, PluginSymbols::Shared));
} catch (Error& error) {
    addContext(error, fmt::format("{} is set, so a launcher started this process", variable));
    throw;
}

// NOLINTBEGIN(concurrency-mt-unsafe): nd changes no variable
std::optional<long> numberIn(const char* variable) {
    const char* const value = std::getenv(variable);
    return value != nullptr ? std::optional{std::strtol(value, nullptr, 10)} : std::nullopt;
}

/// Tasks that MPI has not joined would each train a copy, and write over each other's files.
void checkIsOnlyTask() {
    // A batch script has SLURM_NTASKS too, although it runs once. Only `srun` starts a step. Under
    // `srun --pty`, what is typed runs in the first task alone.
    if (numberIn("SLURM_PTY_PORT") && numberIn("SLURM_PROCID") == 0) {
        return;
    }
    for (const auto& [variable, alone] :
         {std::pair{"SLURM_STEP_NUM_TASKS", 1}, {"SLURM_PROCID", 0}}) {
        if (const long number = numberIn(variable).value_or(alone); number > alone) {
            fail(
                "{} is {}, so srun started several tasks, but MPI does not join them, and each "
                "would train alone. For one run, use mpirun, or srun with --mpi=pmix or "
                "--mpi=pmi2. "
                "For separate runs, unset SLURM_STEP_NUM_TASKS and SLURM_PROCID",
                variable, number);
        }
    }
}

World joinWorld() {
    World world;
    // Those of Open MPI, of MPICH and its relatives, and of launchers that speak PMIx.
    for (const char* const variable :
         {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "PMI_RANK", "PMIX_RANK"}) {
        const std::optional<long> number = numberIn(variable);
        if (!number) {
            continue;
        }
        world.plugin = &openPlugin(variable);
        check(world.plugin->start(&world.rank, &world.size));
        // Under another MPI's launcher, each process would take itself for the only one.
        const bool isSize = std::string_view{variable}.ends_with("SIZE");
        if (isSize ? *number != world.size : *number >= world.size) {
            fail(
                "{} is {}, but MPI finds {} ranks. Use the launcher of the MPI that nd was built "
                "with",
                variable, *number, world.size);
        }
        if (isSize || world.size > 1) {
            return world;
        }
        break;
    }
    checkIsOnlyTask();
    return world;
}
// NOLINTEND(concurrency-mt-unsafe)

const World& world() {
    static const World joined = joinWorld();
    return joined;
}

/// Whether all ranks say yes.
bool allAgree(bool yes) {
    const NDArray objections = full({}, yes ? 0.0 : 1.0);
    sumOverRanks(objections);
    return objections.item<double>() == 0;
}

template <class Action>
bool worksOnAllRanks(const Action& action) {
    try {
        action();
    } catch (const Error&) {
        return allAgree(false);
    }
    return allAgree(true);
}

/// Whether no two ranks use the same GPU. Each gets the ids of all, and so the same answer.
bool hasGpuOfItsOwn(const GpuId& mine) {
    const NDArray ids = zeros({world().size, mine.size()});
    ids[world().rank].assign(array(std::vector<float>(mine.begin(), mine.end())));
    sumOverRanks(ids);
    std::set<std::vector<float>> different;
    for (int rank = 0; rank < world().size; ++rank) {
        different.insert(ids[rank].toVector<float>());
    }
    return std::ssize(different) == world().size;
}

}  // namespace

bool joinGpus(Device device) {
    static std::optional<Device> joined;
    if (!allAgree(device != Device::cpu())) {
        return false;
    }
    if (allAgree(joined == device)) {
        return true;
    }
    GroupId group{};
    const auto accelerator = [&]() -> Accelerator& { return Gpu::of(device).accelerator(); };
    // A rank that enters NCCL waits there for all others, so all must first know that all will.
    if (!worksOnAllRanks([&] { group = accelerator().newGroup(); }) ||
        !hasGpuOfItsOwn(accelerator().id())) {
        return false;
    }
    const NDArray bytes = array(std::vector<float>(group.begin(), group.end()));
    copyFromFirstRank({{"group", bytes}});
    std::ranges::copy(bytes.toVector<unsigned char>(), group.begin());
    joined.reset();
    if (worksOnAllRanks([&] { accelerator().joinRanks(group, world().rank, world().size); })) {
        joined = device;
    }
    return joined.has_value();
}

void copyFromFirstRank(const std::map<std::string, NDArray>& arrays) {
    for (const auto& [name, array] : arrays) {
        if (world().size == 1) {
            return;
        }
        if (isFloating(array.dtype())) {
            const NDArray values = compactCopy(op, array, computeType(array.dtype()));
            if (world().rank != 0) {
                fill(op, values, -0.0);  // which changes no sum, not even one of -0
            }
            sumOverRanks(values);
            copyInto(op, values, array);
        } else {  // as text, since no float holds all integers
            const NDArray values = compactCopy(op, array, array.dtype());
            auto* const bytes = reinterpret_cast<char*>(hostData(op, values, Access::Write));
            std::ranges::copy(textOfRank(0, {bytes, byteCount(values)}), bytes);
            copyInto(op, values, array);
        }
    }
}

std::string textOfRank(int rank, const std::string& mine) {
    const bool gives = world().rank == rank;
    const NDArray length = full({}, static_cast<double>(gives ? mine.size() : 0), DType::Float64);
    sumOverRanks(length);
    const NDArray bytes = gives ? array(std::vector<float>(mine.begin(), mine.end()))
                                : zeros({length.item<std::int64_t>()});
    sumOverRanks(bytes);
    const std::vector<float> letters = bytes.toVector<float>();
    return {letters.begin(), letters.end()};
}

std::optional<int> firstRankWhere(bool holds) {
    const NDArray votes = zeros({world().size});
    votes[world().rank].assign(holds);
    sumOverRanks(votes);
    for (int rank = 0; rank < world().size; ++rank) {
        if (votes[rank].item<bool>()) {
            return rank;
        }
    }
    return std::nullopt;
}

}  // namespace detail

void train::sumOverRanks(const NDArray& array) {
    using namespace detail;
    checkUsable("sumOverRanks", array);
    const bool isSingle = array.dtype() == DType::Float32;
    if (!array.isContiguous() || (!isSingle && array.dtype() != DType::Float64)) {
        fail("sumOverRanks: the array must be contiguous, and float32 or float64, but is {}",
             array.isContiguous() ? toString(array.dtype()) : "a strided view. Pass its dup()");
    }
    if (const RankPlugin* const plugin = world().plugin) {
        check(isSingle ? plugin->sumFloats(array.data<float>(), array.size())
                       : plugin->sumDoubles(array.data<double>(), array.size()));
    }
}

int train::rank() {
    return detail::world().rank;
}

int train::worldSize() {
    return detail::world().size;
}

}  // namespace nd
