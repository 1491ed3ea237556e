#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <nd/ndarray.hpp>

namespace nd::train {

enum class Sampling : std::uint8_t {
    InOrder,
    Shuffle,         ///< one new order of all examples for each epoch
    ShufflePerRank,  ///< each rank keeps its examples, and shuffles them by itself
    ClassBalanced,   ///< each batch has a fixed number of examples of each of some classes
};

/// "in-order", "shuffle", "shuffle-per-rank" or "class-balanced".
ND_API std::string toString(Sampling sampling);

/// The reverse. Throws `Error`, which lists the names, for any other.
ND_API Sampling samplingNamed(std::string_view name);

struct SamplerOptions {
    std::int64_t batchSize = 64;  ///< for each rank
    std::uint64_t seed = 0;
    Sampling sampling = Sampling::Shuffle;
    std::int64_t examplesPerClass = 1;  ///< for `ClassBalanced`; it divides the batch size
    bool dropLast = false;  ///< whether an epoch leaves out a last batch that is not full
    std::optional<std::int64_t> steps{};  ///< without a number, there is no end
    int rank = 0;
    int worldSize = 1;
};

/// Says which examples each step takes. Ranks get disjoint shards of one order, which is
/// computed and never stored, so any step costs the same. Any number of threads may use it.
/// A balanced order repeats the examples of small classes, so ranks may meet the same ones there.
class ND_API Sampler {
public:
    /// `ClassBalanced` needs the integer class of each example. Throws `Error` for an option that
    /// is out of range.
    Sampler(Index examples, const SamplerOptions& options, const NDArray& classes = {});

    std::int64_t stepsPerEpoch() const noexcept;

    /// This rank's examples, as int64. At the end of an epoch there may be fewer than a batch, or
    /// none. Throws `Error` if the step is negative or past the end.
    NDArray batch(Index step) const;

    /// The number of examples that all ranks take together in that step.
    std::int64_t globalBatchSize(Index step) const;

private:
    void groupByClass(const NDArray& classes);
    void drawBalanced(std::int64_t step, std::int64_t* examples) const;

    std::int64_t examples_;
    SamplerOptions options_;
    std::vector<std::vector<std::int64_t>> members_;  // of each class
};

}  // namespace nd::train
