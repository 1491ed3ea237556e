#include <nd/train/sampler.hpp>

#include <algorithm>
#include <array>
#include <map>

#include <nd/creation.hpp>

#include "array/access.hpp"
#include "core/dtypes.hpp"
#include "core/fail.hpp"
#include "train/shuffle.hpp"

namespace nd::train {

using namespace detail;

namespace {

constexpr const char* op = "Sampler";
constexpr std::array<std::string_view, 4> names{"in-order", "shuffle", "shuffle-per-rank",
                                                "class-balanced"};

[[noreturn]] void failUnknown(const std::string& strategy) {
    fail("{}: there is no strategy {}. There are {}, {}, {} and {}", op, strategy, names[0],
         names[1], names[2], names[3]);
}

}  // namespace

std::string toString(Sampling sampling) {
    const auto number = static_cast<std::size_t>(sampling);
    if (number >= names.size()) {
        failUnknown(std::to_string(number));
    }
    return std::string{names[number]};
}

Sampling samplingNamed(std::string_view name) {
    const auto* const found = std::ranges::find(names, name);
    if (found == names.end()) {
        failUnknown(fmt::format("\"{}\"", name));
    }
    return static_cast<Sampling>(found - names.begin());
}

Sampler::Sampler(Index examples, const SamplerOptions& options, const NDArray& classes)
    : examples_(examples), options_(options) {
    toString(options.sampling);
    if (options.rank < 0 || options.rank >= options.worldSize) {
        fail("{}: rank {} is out of range for a world of {}", op, options.rank, options.worldSize);
    }
    if (examples_ < 1 || options.batchSize < 1 || options.batchSize > INT32_MAX ||
        options.iterations.value_or(0) < 0) {
        fail(
            "{}: it needs an example, a batch size from 1 to 2^31 - 1 and no negative number of "
            "iterations, but got {}, {} and {}",
            op, examples_, options.batchSize, options.iterations.value_or(0));
    }
    if (iterationsPerEpoch() == 0) {
        fail("{}: {} examples make no full batch", op, examples_);
    }
    if (options.sampling == Sampling::ClassBalanced) {
        groupByClass(classes);
    }
}

void Sampler::groupByClass(const NDArray& classes) {
    if (!classes.defined() || classes.shape() != Shape{examples_} ||
        kindOf(classes.dtype()) != Kind::Integer) {
        fail("{}: balanced sampling needs an integer class for each of the {} examples", op,
             examples_);
    }
    std::map<std::int64_t, std::vector<std::int64_t>> byClass;
    std::int64_t example = 0;
    for (const std::int64_t label : classes.toVector<std::int64_t>()) {
        byClass[label].push_back(example++);
    }
    for (auto& [label, members] : byClass) {
        members_.push_back(std::move(members));
    }
    const std::int64_t each = options_.examplesPerClass;
    if (each < 1 || options_.batchSize % each != 0 ||
        options_.batchSize / each > std::ssize(members_)) {
        fail(
            "{}: the examples per class ({}) must divide the batch size ({}), and be at least that "
            "size over the number of classes ({})",
            op, each, options_.batchSize, members_.size());
    }
}

std::int64_t Sampler::iterationsPerEpoch() const noexcept {
    const std::int64_t whole = options_.batchSize * options_.worldSize;
    return options_.dropLast ? examples_ / whole : (examples_ - 1) / whole + 1;
}

std::int64_t Sampler::globalBatchSize(Index iteration) const {
    if (iteration < 0 ||
        iteration >= options_.iterations.value_or(INT64_MAX / options_.worldSize)) {
        fail("{}: there is no iteration {}", op, +iteration);
    }
    const std::int64_t whole = options_.batchSize * options_.worldSize;
    return options_.sampling == Sampling::ClassBalanced
               ? whole
               : std::min(whole, examples_ - iteration % iterationsPerEpoch() * whole);
}

// The positions of an epoch are dealt to the ranks like cards.
NDArray Sampler::batch(Index iteration) const {
    const std::int64_t world = options_.worldSize;
    const std::int64_t rank = options_.rank;
    const auto shareOf = [&](std::int64_t count) { return (count - rank + world - 1) / world; };
    NDArray batch = empty({shareOf(globalBatchSize(iteration))}, DType::Int64);
    auto* const examples = batch.data<std::int64_t>();
    if (options_.sampling == Sampling::ClassBalanced) {
        drawBalanced(iteration, examples);
        return batch;
    }
    const std::int64_t epoch = iteration / iterationsPerEpoch();
    const Shuffle all{examples_, streamKey(options_.seed, {Purpose::order, epoch})};
    const Shuffle own{shareOf(examples_),
                      streamKey(options_.seed, {Purpose::orderOfRank, epoch, rank})};
    for (std::int64_t i = 0; i < batch.size(); ++i) {
        const std::int64_t turn = iteration % iterationsPerEpoch() * options_.batchSize + i;
        const std::int64_t position =
            (options_.sampling == Sampling::ShufflePerRank ? own(turn) : turn) * world + rank;
        examples[i] = options_.sampling == Sampling::Shuffle ? all(position) : position;
    }
    return batch;
}

// In a round, batches take the classes in a new order until too few are left for one. From round to
// round a class goes through its examples in the same way.
void Sampler::drawBalanced(std::int64_t iteration, std::int64_t* examples) const {
    const std::int64_t each = options_.examplesPerClass;
    const std::int64_t groups = options_.batchSize / each;
    const std::int64_t batchesInRound = std::ssize(members_) / groups;
    const std::int64_t batch = iteration * options_.worldSize + options_.rank;
    const std::int64_t round = batch / batchesInRound;
    const Shuffle classes{std::ssize(members_),
                          streamKey(options_.seed, {Purpose::classes, round})};
    for (std::int64_t group = 0; group < groups; ++group) {
        const std::int64_t label = classes(batch % batchesInRound * groups + group);
        const std::vector<std::int64_t>& members = members_[static_cast<std::size_t>(label)];
        const std::int64_t count = std::ssize(members);
        const std::int64_t roundsInPass = std::max<std::int64_t>(count / each, 1);
        const Shuffle order{
            count, streamKey(options_.seed, {Purpose::members, label, round / roundsInPass})};
        for (std::int64_t i = 0; i < each; ++i) {
            *examples++ =
                members[static_cast<std::size_t>(order((round % roundsInPass * each + i) % count))];
        }
    }
}

}  // namespace nd::train
