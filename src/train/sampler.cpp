#include <nd/train/sampler.hpp>

#include <algorithm>
#include <map>

#include <nd/creation.hpp>

#include "array/access.hpp"
#include "core/dtypes.hpp"
#include "core/enum_names.hpp"
#include "core/fail.hpp"
#include "train/shuffle.hpp"

namespace nd::train {

using namespace detail;

namespace {

constexpr const char* op = "Sampler";
constexpr EnumNames<Sampling, 4> strategies{
    op, "strategy", {"in-order", "shuffle", "shuffle-per-rank", "class-balanced"}};

}  // namespace

std::string toString(Sampling sampling) {
    return strategies.nameOf(sampling);
}

Sampling samplingNamed(std::string_view name) {
    return strategies.named(name);
}

Sampler::Sampler(Index examples, const SamplerOptions& options, const NDArray& classes)
    : examples_(examples), options_(options) {
    toString(options.sampling);
    if (options.rank < 0 || options.rank >= options.worldSize) {
        fail("{}: rank {} is out of range for a world of {}", op, options.rank, options.worldSize);
    }
    if (examples_ < 1 || options.batchSize < 1 || options.batchSize > INT32_MAX ||
        options.steps.value_or(0) < 0) {
        fail(
            "{}: it needs an example, a batch size from 1 to 2^31 - 1 and no negative number of "
            "steps, but got {}, {} and {}",
            op, examples_, options.batchSize, options.steps.value_or(0));
    }
    if (stepsPerEpoch() == 0) {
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

std::int64_t Sampler::stepsPerEpoch() const noexcept {
    const std::int64_t whole = options_.batchSize * options_.worldSize;
    return options_.dropLast ? examples_ / whole : (examples_ - 1) / whole + 1;
}

std::int64_t Sampler::globalBatchSize(Index step) const {
    if (step < 0 || step >= options_.steps.value_or(INT64_MAX / options_.worldSize)) {
        fail("{}: there is no step {}", op, +step);
    }
    const std::int64_t whole = options_.batchSize * options_.worldSize;
    return options_.sampling == Sampling::ClassBalanced
               ? whole
               : std::min(whole, examples_ - step % stepsPerEpoch() * whole);
}

// The positions of an epoch are dealt to the ranks like cards.
NDArray Sampler::batch(Index step) const {
    const std::int64_t world = options_.worldSize;
    const std::int64_t rank = options_.rank;
    const auto shareOf = [&](std::int64_t count) { return (count - rank + world - 1) / world; };
    NDArray batch = empty({shareOf(globalBatchSize(step))}, DType::Int64);
    auto* const examples =
        reinterpret_cast<std::int64_t*>(hostData("Sampler", batch, Access::Overwrite));
    if (options_.sampling == Sampling::ClassBalanced) {
        drawBalanced(step, examples);
        return batch;
    }
    const std::int64_t epoch = step / stepsPerEpoch();
    const Shuffle all{examples_, streamKey(options_.seed, {Purpose::order, epoch})};
    const Shuffle own{shareOf(examples_),
                      streamKey(options_.seed, {Purpose::orderOfRank, epoch, rank})};
    for (std::int64_t i = 0; i < batch.size(); ++i) {
        const std::int64_t turn = step % stepsPerEpoch() * options_.batchSize + i;
        const std::int64_t position =
            (options_.sampling == Sampling::ShufflePerRank ? own(turn) : turn) * world + rank;
        examples[i] = options_.sampling == Sampling::Shuffle ? all(position) : position;
    }
    return batch;
}

// In a round, batches take the classes in a new order until too few are left for one. From round to
// round a class goes through its examples in the same way.
void Sampler::drawBalanced(std::int64_t step, std::int64_t* examples) const {
    const std::int64_t each = options_.examplesPerClass;
    const std::int64_t groups = options_.batchSize / each;
    const std::int64_t batchesInRound = std::ssize(members_) / groups;
    const std::int64_t batch = step * options_.worldSize + options_.rank;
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
