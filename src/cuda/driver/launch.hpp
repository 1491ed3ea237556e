#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "cuda/driver/status.hpp"
#include "cuda/kernel_stream.hpp"

// The two kernels that there are. All else is a function that they call.

#define ND_DEVICE __device__
#define ND_NO_INLINE __noinline__
#define ND_UNROLL _Pragma("unroll")

namespace nd::detail::cuda {

/// Every access to an array goes through this, which lets a simulated device check it.
template <class T>
__device__ T* reach(T* address) {
    return address;
}

/// The threads that share one row. All must make the same calls of `fold`.
class Team {
public:
    __device__ explicit Team(int size)
        : size_(size), rank_(static_cast<int>(threadIdx.x) & (size - 1)) {}

    __device__ bool isFirst() const { return rank_ == 0; }

    template <class Body>
    __device__ void forEach(std::int64_t count, const Body& body) const {
#pragma unroll 4
        for (std::int64_t i = rank_; i < count; i += size_) {
            body(i);
        }
    }

    /// Combines the terms in a fixed but shuffled order, and gives all members the result.
    template <class T, class Term, class Combine>
    __device__ T fold(std::int64_t count, T identity, const Term& term,
                      const Combine& combine) const {
        T mine = identity;
        forEach(count, [&](std::int64_t i) { mine = combine(mine, term(i)); });
        if (size_ == 1) {
            return mine;
        }
#pragma unroll
        for (int distance = warpThreads / 2; distance > 0; distance /= 2) {
            mine = combine(mine, exchanged(mine, distance));
        }
        if (size_ == warpThreads) {
            return mine;
        }
        __shared__ T ofWarps[blockThreads / warpThreads];
        __syncthreads();  // the last fold's results have been read
        if (rank_ % warpThreads == 0) {
            ofWarps[rank_ / warpThreads] = mine;
        }
        __syncthreads();
        mine = ofWarps[0];
#pragma unroll
        for (int other = 1; other < blockThreads / warpThreads; ++other) {
            mine = combine(mine, ofWarps[other]);
        }
        return mine;
    }

    template <class Term>
    __device__ auto sum(std::int64_t count, const Term& term) const {
        using T = decltype(term(count));
        return fold(count, T{0}, term, [](T a, T b) { return a + b; });
    }

private:
    template <class T>
    __device__ static T exchanged(T value, int distance) {
        static_assert(sizeof(T) % sizeof(int) == 0);
        int words[sizeof(T) / sizeof(int)];
        memcpy(words, &value, sizeof value);
#pragma unroll
        for (int& word : words) {
            word = __shfl_xor_sync(0xffffffff, word, distance);
        }
        memcpy(&value, words, sizeof value);
        return value;
    }

    int size_;
    int rank_;
};

template <class Body>
__global__ void __launch_bounds__(blockThreads)
    eachKernel(std::int64_t count, const __grid_constant__ Body body) {
    const std::int64_t step = std::int64_t{gridDim.x} * blockThreads;
    for (std::int64_t i = std::int64_t{blockIdx.x} * blockThreads + threadIdx.x; i < count;
         i += step) {
        body(i);
    }
}

template <class Body>
__global__ void __launch_bounds__(blockThreads)
    rowKernel(std::int64_t rows, int size, const __grid_constant__ Body body) {
    const Team team{size};
    const int perBlock = blockThreads / size;
    const std::int64_t step = std::int64_t{gridDim.x} * perBlock;
    for (std::int64_t row = std::int64_t{blockIdx.x} * perBlock + threadIdx.x / size; row < rows;
         row += step) {
        body(team, row);
    }
}

inline unsigned blocksFor(std::int64_t items, std::int64_t perBlock) {
    return static_cast<unsigned>(
        std::min<std::int64_t>((items + perBlock - 1) / perBlock, 1 << 30));
}

/// Launches `body(i)` for each i below the count, in any order.
template <class Body>
void forEach(const KernelStream& stream, std::int64_t count, const Body& body) {
    if (count > 0) {
        const auto target = static_cast<cudaStream_t>(stream.target());
        eachKernel<<<blocksFor(count, blockThreads), blockThreads, 0, target>>>(count, body);
        check("launching a kernel", cudaGetLastError());
    }
}

/// Launches `body(team, row)`, with teams that suit rows of this many neighbouring elements.
template <class Body>
void forEachRow(const KernelStream& stream, std::int64_t rows, std::int64_t length,
                const Body& body) {
    if (rows > 0) {
        const int size = teamSizeFor(length);
        const auto target = static_cast<cudaStream_t>(stream.target());
        rowKernel<<<blocksFor(rows, blockThreads / size), blockThreads, 0, target>>>(rows, size,
                                                                                     body);
        check("launching a kernel", cudaGetLastError());
    }
}

}  // namespace nd::detail::cuda
