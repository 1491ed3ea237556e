#pragma once

#include <cuda_fp16.h>
#include <reach.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "cuda/driver/status.hpp"
#include "cuda/driver/stream.hpp"

// The three kernels that there are. All else is a function that they call.

#define ND_DEVICE __device__
#define ND_NO_INLINE __attribute__((noinline))
#define ND_UNROLL _Pragma("unroll")
#define ND_NO_UNROLL _Pragma("unroll 1")

namespace nd::detail::cuda {

// The conversions of `Float16`, in one instruction each.
__device__ inline float widenHalf(std::uint16_t bits) {
    return __half2float(__ushort_as_half(bits));
}
__device__ inline std::uint16_t narrowToHalf(float value) {
    return __half_as_ushort(__float2half_rn(value));
}

/// So many threads of a kernel call this once each, with one of `KernelStream::arrivals`. It is
/// true for the last of them, which then sees what the others did before. Which one that is differs
/// from run to run, so no result may depend on it.
__device__ inline bool arrivesLast(unsigned* counter, std::int64_t count) {
    const auto last = static_cast<unsigned>(count - 1);
    __threadfence();
    const unsigned before = atomicInc(reach(counter), last);  // the last one leaves 0
    __threadfence();
    return before == last;
}

/// The threads that work together on a row or a tile. All must make the same calls.
class Team {
public:
    __device__ Team(TeamShape shape, int rank) : shape_(shape), rank_(rank) {}

    __device__ int size() const { return shape_.size; }
    __device__ int rank() const { return rank_; }
    __device__ bool isFirst() const { return rank_ == 0; }

    /// Shows all members what each has written so far. Only for a team of `forEachTile`.
    __device__ void meet() const { __syncthreads(); }

    /// `cuda::arrivesLast` for so many teams of `forEachTile`.
    __device__ bool arrivesLast(unsigned* counter, std::int64_t count) const {
        __shared__ bool isLast;
        meet();
        if (isFirst()) {
            isLast = cuda::arrivesLast(counter, count);
        }
        meet();
        return isLast;
    }

    /// Combines the members' values in a fixed but shuffled order, and gives all the result.
    template <class T, class Combine>
    __device__ T combine(T mine, T identity, const Combine& combine) const {
        const int span = shape_.size * shape_.abreast;
        mine = withinWarp(mine, min(span, warpThreads), combine);
        if (span <= warpThreads) {
            return mine;
        }
        __shared__ std::array<T, blockThreads> ofWarps;
        const int lane = static_cast<int>(threadIdx.x) % warpThreads;
        const int warp = static_cast<int>(threadIdx.x) / warpThreads;
        __syncthreads();  // the last call's results have been read
        if (lane < shape_.abreast) {
            ofWarps[warp * shape_.abreast + lane] = mine;
        }
        __syncthreads();
        const int warps = span / warpThreads;
        const T* const ours = ofWarps.data() + (warp & -warps) * shape_.abreast;
        mine = identity;
        for (int i = lane; i < warps * shape_.abreast; i += warpThreads) {
            mine = combine(mine, ours[i]);
        }
        return withinWarp(mine, warpThreads, combine);
    }

    /// Replaces each value with the sum of `start` and those of the lower ranks, and returns the
    /// sum of all. Only for teams that are not abreast.
    template <class T>
    __device__ T sumsBefore(T& value, T start) const {
        const int width = min(shape_.size, warpThreads);
        const int lane = rank_ % warpThreads;
        T sum = value;
        for (int distance = 1; distance < width; distance *= 2) {
            const T lower = __shfl_up_sync(allLanes, sum, distance, width);
            sum = lane >= distance ? lower + sum : sum;
        }
        const T lower = __shfl_up_sync(allLanes, sum, 1, width);
        const T ofWarp = __shfl_sync(allLanes, sum, width - 1, width);
        T total = start + ofWarp;
        if (shape_.size > warpThreads) {
            __shared__ std::array<T, mostTeamThreads / warpThreads> ofWarps;
            const int warp = static_cast<int>(threadIdx.x) / warpThreads;
            __syncthreads();
            if (lane == 0) {
                ofWarps[warp] = ofWarp;
            }
            __syncthreads();
            total = start;
            for (int k = 0, first = warp - rank_ / warpThreads; k < shape_.size / warpThreads;
                 ++k) {
                start = first + k == warp ? total : start;
                total += ofWarps[first + k];
            }
        }
        value = lane > 0 ? start + lower : start;
        return total;
    }

private:
    static constexpr unsigned allLanes = 0xffffffff;  // those that have ended do not count

    template <class T, class Combine>
    __device__ T withinWarp(T mine, int span, const Combine& combine) const {
        for (int distance = span / 2; distance >= shape_.abreast; distance /= 2) {
            auto words = std::bit_cast<std::array<int, sizeof(T) / sizeof(int)>>(mine);
#pragma unroll
            for (int& word : words) {
                word = __shfl_xor_sync(allLanes, word, distance);
            }
            mine = combine(mine, std::bit_cast<T>(words));
        }
        return mine;
    }

    TeamShape shape_;
    int rank_;
};

/// From compute capability 9.0 on, a kernel may start before the writes of the one before it are
/// visible, which hides some of the time between them. It waits for those here. nd's kernels do not
/// invite the next one in any earlier, since that may be a library's.
__device__ inline void awaitEarlierWork() {
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 900
    cudaGridDependencySynchronize();
#endif
}

template <class Body>
__global__ void __launch_bounds__(blockThreads)
    eachKernel(std::int64_t count, const __grid_constant__ Body body) {
    const std::int64_t i = std::int64_t{blockIdx.x} * blockThreads + threadIdx.x;
    awaitEarlierWork();
    if (i < count) {
        body(i);
    }
}

/// Has this block's threads form teams, and calls `body(team, row)` for the rows of the block with
/// this number. Threads without a row return at once, and must then end.
template <class Body>
__device__ void visitRows(std::int64_t block, std::int64_t rows, TeamShape shape,
                          const Body& body) {
    const int forSize = __ffs(shape.size) - 1;
    const int forAbreast = __ffs(shape.abreast) - 1;
    const int thread = static_cast<int>(threadIdx.x);
    const std::int64_t row = block * (blockDim.x >> forSize) +
                             (thread >> (forSize + forAbreast) << forAbreast) +
                             (thread & (shape.abreast - 1));
    if (row < rows) {
        body(Team{shape, (thread >> forAbreast) & (shape.size - 1)}, row);
    }
}

template <class Body>
__global__ void __launch_bounds__(mostTeamThreads)
    rowKernel(std::int64_t rows, TeamShape shape, const __grid_constant__ Body body) {
    awaitEarlierWork();
    visitRows(blockIdx.x, rows, shape, body);
}

template <class Shared, int threads, class Body>
__global__ void __launch_bounds__(threads, threads == blockThreads ? 2 : 1)
    tileKernel(const __grid_constant__ Body body) {
    __shared__ Shared shared;
    awaitEarlierWork();
    body(Team{{threads}, static_cast<int>(threadIdx.x)}, shared, std::int64_t{blockIdx.x});
}

/// Launches enough blocks for this many items on a stream whose device is current.
template <class... Parameters>
void launchOn(const Target& target, void (*kernel)(Parameters...), std::int64_t items,
              int itemsPerBlock, int threads,
              const std::type_identity_t<Parameters>&... arguments) {
    const std::int64_t blocks = (items + itemsPerBlock - 1) / itemsPerBlock;
    if (blocks > INT32_MAX) {
        throwFailure("CUDA", "launching a kernel", "it needs more blocks than a grid has");
    }
    cudaLaunchAttribute early{.id = cudaLaunchAttributeProgrammaticStreamSerialization};
    early.val.programmaticStreamSerializationAllowed = 1;
    const cudaLaunchConfig_t configuration{
        .gridDim = static_cast<unsigned>(blocks),
        .blockDim = static_cast<unsigned>(threads),
        .stream = target.stream,
        .attrs = &early,
        .numAttrs = target.context.kernelsStartEarly() ? 1U : 0U};
    check("launching a kernel", cudaLaunchKernelEx(&configuration, kernel, arguments...));
}

template <class... Arguments>
void launch(const KernelStream& stream, auto* kernel, std::int64_t items, int itemsPerBlock,
            int threads, const Arguments&... arguments) {
    if (items > 0) {
        static_cast<const CudaStream&>(stream).submit([=](const Target& target) {
            launchOn(target, kernel, items, itemsPerBlock, threads, arguments...);
        });
    }
}

/// Launches `body(i)` for each i below the count, in any order.
template <class Body>
void forEach(const KernelStream& stream, std::int64_t count, const Body& body) {
    launch(stream, eachKernel<Body>, count, blockThreads, blockThreads, count, body);
}

/// Launches `body(team, row)` for each row.
template <class Body>
void forEachRow(const KernelStream& stream, std::int64_t rows, TeamShape shape, const Body& body) {
    const int threads = std::max(shape.size * shape.abreast, blockThreads);
    launch(stream, rowKernel<Body>, rows, threads / shape.size, threads, rows, shape, body);
}

/// Launches `body(team, shared, tile)` for each tile. A team has a `Shared` of its own, which is
/// not initialised, and may have 48 KiB.
template <class Shared, int threads = blockThreads, class Body>
void forEachTile(const KernelStream& stream, std::int64_t tiles, const Body& body) {
    launch(stream, tileKernel<Shared, threads, Body>, tiles, 1, threads, body);
}

}  // namespace nd::detail::cuda
