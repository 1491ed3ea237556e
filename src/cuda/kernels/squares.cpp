// The sum of squares of many arrays. One launch takes many, and a team a chunk of one.

#include "cuda/kernels/rows.hpp"

namespace nd::detail::cuda {
namespace {

constexpr int quadsAtOnce = 4;
constexpr std::int64_t chunkLength = std::int64_t{4} * quadsAtOnce * blockThreads;

/// As many arrays as fit the arguments of a launch.
struct ArrayGroup {
    static constexpr std::size_t most = 128;

    std::array<std::span<const float>, most> arrays;
    std::array<std::int64_t, most + 1> firstChunks;
};

/// Returns the number of chunks.
std::int64_t sumChunksOf(const KernelStream& stream, FloatArrays arrays, double* sums) {
    ArrayGroup all{};
    std::ranges::copy(arrays, all.arrays.begin());
    for (std::size_t k = 0; k < ArrayGroup::most; ++k) {
        all.firstChunks[k + 1] =
            all.firstChunks[k] + partsOf(std::ssize(all.arrays[k]), chunkLength);
    }
    forEachRow(stream, all.firstChunks.back(), {blockThreads},
               [=] ND_DEVICE(const Team& team, std::int64_t chunk) {
                   const std::size_t number = lastAtMost(all.firstChunks, chunk);
                   const std::span<const float> array = all.arrays[number];
                   const std::int64_t start = (chunk - all.firstChunks[number]) * chunkLength;
                   const auto quads = packOf<quadsAtOnce>([&](int k) {
                       const std::int64_t first =
                           start + std::int64_t{4} * (team.rank() + k * blockThreads);
                       return PackPlace<float, 4>{first, std::ssize(array) - first,
                                                  isAligned(array.data())}
                           .read(array.data());
                   });
                   double sum = 0;
                   ND_UNROLL
                   for (int k = 0; k < 4 * quadsAtOnce; ++k) {
                       const double x = quads.items[k / 4].items[k % 4];
                       sum += x * x;
                   }
                   sum = team.combine(sum, 0.0, Plus{});
                   if (team.isFirst()) {
                       store(sums, chunk, sum);
                   }
               });
    return all.firstChunks.back();
}

}  // namespace

void KernelStream::sumSquares(FloatArrays arrays, double* out, Scratch& scratch) const {
    std::int64_t chunks = 0;
    for (const std::span<const float> array : arrays) {
        chunks += partsOf(std::ssize(array), chunkLength);
    }
    auto* const sums = takeElements<double>(scratch, chunks);
    for (double* next = sums; !arrays.empty();) {
        const std::size_t count = std::min(arrays.size(), ArrayGroup::most);
        next += sumChunksOf(*this, arrays.first(count), next);
        arrays = arrays.subspan(count);
    }
    reduce(ReduceOp::Sum, DType::Float64, {1, chunks}, {sums, DType::Float64}, out, scratch);
}

}  // namespace nd::detail::cuda
