#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "backend/accelerator.hpp"

// The kernels are written against this class and <launch.hpp>, and make no CUDA call.
// src/cuda/driver gives the two a GPU.

namespace nd::detail::cuda {

/// Matrices in column-major order, as BLAS has them. Distances count elements.
struct BlasMatrices {
    std::byte* data = nullptr;
    bool transposed = false;
    int leading = 1;
    std::int64_t step = 0;  ///< from one of the batch to the next
};

/// c = a * b + bias + added, where c is m by n. No size is zero.
struct Gemm {
    DType dtype = DType::Float32;
    int batch = 1;
    int m = 0;
    int n = 0;
    int k = 0;
    BlasMatrices a;
    BlasMatrices b;
    std::byte* c = nullptr;       ///< compact
    const void* bias = nullptr;   ///< null, or a value for each row, aligned to 16
    const void* added = nullptr;  ///< null, c itself, or other matrices like it
    DType operands = dtype;       ///< of a and b. It may have 16 bits for float32 without a bias
};

/// Sorts pairs stably, by the low `bits` of their keys, from each array's first half to its second.
struct PairSort {
    std::int64_t count = 0;
    int bits = 0;
    std::uint64_t* keys = nullptr;   ///< 2 * count
    std::int64_t* values = nullptr;  ///< 2 * count
};

/// Whether the channels of images, and the inputs of weights, come before the pixels or after them.
enum class ChannelOrder : std::uint8_t { First, Last };

class KernelStream : public Stream {
public:
    /// Counters for `arrivesLast`, on the device. They are 0 before and after each kernel.
    virtual unsigned* arrivals() const = 0;
    static constexpr std::int64_t mostArrivals = 512;

    // What the libraries do. Each takes scratch at most once.

    /// Has cuBLAS multiply, or returns false.
    virtual bool tryGemm(const Gemm& call, Scratch& scratch) const = 0;

    virtual void sortPairs(const PairSort& call, Scratch& scratch) const = 0;

    /// Whether cuDNN has an engine for these sizes in this order. It ignores the pointers.
    virtual bool hasConvolution(const ConvolutionCall& call, ChannelOrder order) const = 0;

    /// Has cuDNN convolve, or returns false. All pointers are aligned to 16, all sizes fit an int
    /// and are above zero, and the bias is left out. The dtype may have 16 bits, with sums of 32.
    virtual bool tryConvolution(const ConvolutionCall& call, ChannelOrder order,
                                Scratch& scratch) const = 0;

    void findRange(Compact integers, std::int64_t count, std::int64_t* out,
                   Scratch& scratch) const final;
    void sumSquares(FloatArrays arrays, double* out, Scratch& scratch) const final;
    void copy(Extents shape, Strided in, Strided out) const final;
    void map(MapOp op, DType compute, Extents shape, std::span<const Strided> in,
             const Strided& out) const final;
    void chain(const ChainCall& call, Scratch& scratch) const final;
    void reduce(Reducer reducer, DType compute, Lanes lanes, const Sequence& in, void* out,
                Scratch& scratch) const final;
    void scan(Lanes lanes, Compact in, void* out, Scratch& scratch) const final;
    void argsort(SortOrder order, Lanes lanes, std::int64_t count, const Sequence& in,
                 std::int64_t* out, Scratch& scratch) const final;
    void gather(Extents shape, const Indexed& source, Strided out) const final;
    void scatter(ScatterMode mode, Extents shape, Strided in, const Indexed& target,
                 Scratch& scratch) const final;
    void matmul(const MatmulCall& call, Scratch& scratch) const final;
    void softmax(SoftmaxKind kind, Lanes lanes, Compact in, void* out) const final;
    void softmaxGradient(const SoftmaxGradientCall& call) const final;
    void normalize(const NormCall& call) const final;
    void sumChannels(const ChannelCall& call, double* sums, Scratch& scratch) const final;
    void mapChannels(const ChannelCall& call, const ChannelMap& map) const final;
    void convolve(const ConvolutionCall& call, Scratch& scratch) const final;
    void pool(const PoolCall& call) const final;
    std::int64_t packedBytes(const ConvolutionShape& shape, WeightPacking packing) const final;
    void packWeights(const ConvolutionShape& shape, WeightPacking packing,
                     const PlainWeights& weights, std::byte* packed) const final;
    void convolvePacked(const PackedCall& call, Scratch& scratch) const final;
    void recur(Directions directions, Scratch& scratch) const final;
    void recurBackward(const RecurrentGradientCall& call, Scratch& scratch) const final;
    void attend(const AttentionCall& call, Scratch& scratch) const final;
    void random(const RandomCall& call) const final;
    void update(const UpdateCall& call) const final;

protected:
    ~KernelStream() = default;
};

inline constexpr int warpThreads = 32;
inline constexpr int blockThreads = 256;
inline constexpr int mostTeamThreads = 1024;

/// How threads form teams, each of which takes a row. With several teams abreast, neighbouring
/// threads belong to neighbouring rows, which suits rows whose elements lie apart.
struct TeamShape {
    int size = 1;
    int abreast = 1;

    constexpr bool isValid() const {
        const int threads = size * abreast;
        return std::has_single_bit(static_cast<unsigned>(threads)) && threads <= mostTeamThreads &&
               abreast <= warpThreads && threads / warpThreads * abreast <= blockThreads;
    }
};

/// Scratch that is aligned to `deviceAlignment`, as the libraries want it.
inline std::byte* takeAligned(Scratch& scratch, std::size_t bytes) {
    std::byte* const data = scratch.take(bytes + deviceAlignment);
    return data + (0 - reinterpret_cast<std::uintptr_t>(data)) % deviceAlignment;
}

}  // namespace nd::detail::cuda
