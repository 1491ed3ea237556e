// Stands in for NCCL, through memory that the ranks' processes share. The simulator has NCCL's
// name, so the driver's dlopen finds these.

#if __has_include(<nccl.h>)

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <deque>
#include <random>
#include <thread>

#include "device/simulator/runtime.hpp"

#pragma GCC visibility push(default)
#include <nccl.h>
#pragma GCC visibility pop

using namespace nd::test::simulator;

namespace {

constexpr int mostRanks = 8;
constexpr std::size_t chunk = 1 << 16;

struct Slot {
    std::array<std::size_t, 2> call;  ///< what all ranks must agree on
    int device;
    std::array<double, chunk> values;
};

struct Meeting {
    std::atomic<std::int64_t> arrivals;
    std::array<Slot, mostRanks> slots;
};

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): NCCL's header names it
struct ncclComm {
    Meeting* meeting;
    int rank;
    int count;
    std::int64_t rounds = 0;

    std::span<Slot> slots() const {
        return std::span{meeting->slots}.first(static_cast<std::size_t>(count));
    }
    Slot& mine() const { return slots()[static_cast<std::size_t>(rank)]; }

    void meet() {
        using namespace std::chrono_literals;
        const auto end = std::chrono::steady_clock::now() + 100s;
        ++rounds;
        for (++meeting->arrivals; meeting->arrivals < rounds * count;
             std::this_thread::sleep_for(50us)) {
            require(std::chrono::steady_clock::now() < end,
                    "some rank did not make a collective call");
        }
    }

    void agreeOn(std::array<std::size_t, 2> call) {
        mine().call = call;
        meet();
        require(std::ranges::count(slots(), call, &Slot::call) == count,
                "the ranks' collective calls differ");
        meet();
    }

    template <class T>
    void sum(const void* in, void* out, std::size_t size) {
        agreeOn({size, sizeof(T)});
        for (std::size_t first = 0; first < size; first += chunk) {
            const auto length = static_cast<std::int64_t>(std::min(chunk, size - first));
            std::ranges::copy(elementsAt<T>(static_cast<const T*>(in) + first, length),
                              mine().values.begin());
            meet();
            const std::span<T> sums = elementsAt<T>(static_cast<T*>(out) + first, length);
            std::ranges::fill(sums, 0);
            for (const Slot& slot : slots()) {
                std::transform(sums.begin(), sums.end(), slot.values.begin(), sums.begin(),
                               [](T a, double b) { return a + static_cast<T>(b); });
            }
            meet();
        }
    }
};

const char* ncclGetErrorString(ncclResult_t /*status*/) {
    return cudaGetErrorString(cudaErrorLaunchFailure);
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
    // A name, and then bytes of each value, all of which must reach the other ranks.
    for (std::size_t k = 0; k < sizeof id->internal; ++k) {
        id->internal[k] = static_cast<char>(2 * k + 1);
    }
    const std::string name =
        "/nd-simulated-" + std::to_string(getpid()) + '-' + std::to_string(std::random_device{}());
    std::copy_n(name.c_str(), name.size() + 1, id->internal);
    return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* communicator, int count, ncclUniqueId id, int rank) {
    return guarded(ncclInvalidUsage, [&] {
        require(rank >= 0 && rank < count && count <= mostRanks, "a rank is not one of the group");
        require(id.internal[sizeof id.internal - 1] == static_cast<char>(255),
                "a group's id was changed on its way");
        const int file = shm_open(id.internal, O_CREAT | O_RDWR, 0600);
        require(file >= 0 && ftruncate(file, sizeof(Meeting)) == 0,
                "the ranks' shared memory was refused");
        void* const shared =
            mmap(nullptr, sizeof(Meeting), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        close(file);
        require(shared != MAP_FAILED, "the ranks' shared memory was refused");
        static auto& groups = *new std::deque<ncclComm>;
        ncclComm& group = groups.emplace_back(ncclComm{static_cast<Meeting*>(shared), rank, count});
        group.mine().device = currentDevice();
        group.agreeOn({static_cast<std::size_t>(count)});
        shm_unlink(id.internal);
        require(std::ranges::count(group.slots(), currentDevice(), &Slot::device) == 1,
                "ranks that share a GPU entered NCCL, which can hang the others");
        *communicator = &group;
        return ncclSuccess;
    });
}

ncclResult_t ncclAllReduce(const void* in, void* out, std::size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t group, cudaStream_t stream) {
    return guarded(ncclInvalidUsage, [&] {
        require(group != nullptr && group->mine().device == currentDevice(),
                "a group is not the current device's");
        require(op == ncclSum && (type == ncclFloat32 || type == ncclFloat64),
                "only sums of floats are simulated");
        ++counts.collectives;
        const cudaError_t status = submit(stream, [=] {
            type == ncclFloat32 ? group->sum<float>(in, out, count)
                                : group->sum<double>(in, out, count);
        });
        return status == cudaSuccess ? ncclSuccess : ncclUnhandledCudaError;
    });
}

#endif
