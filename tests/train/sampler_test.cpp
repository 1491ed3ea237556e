#include <algorithm>
#include <set>

#include <nd/nd.hpp>
#include <nd/train.hpp>

#include "support/checks.hpp"

namespace nd::train {
namespace {

using Numbers = std::vector<std::int64_t>;

Numbers sorted(Numbers numbers) {
    std::ranges::sort(numbers);
    return numbers;
}

/// What one rank sees in an epoch.
Numbers epochOf(const Sampler& sampler, std::int64_t epoch) {
    Numbers seen;
    for (std::int64_t i = 0; i < sampler.stepsPerEpoch(); ++i) {
        const Numbers batch =
            sampler.batch(epoch * sampler.stepsPerEpoch() + i).toVector<std::int64_t>();
        seen.insert(seen.end(), batch.begin(), batch.end());
    }
    return seen;
}

TEST(Sampler, TheRanksSeeEachExampleOnceInAnEpoch) {
    for (const Sampling sampling :
         {Sampling::InOrder, Sampling::Shuffle, Sampling::ShufflePerRank}) {
        for (const int count : {1, 2, 37, 48, 257}) {
            for (const int world : {1, 2, 3}) {
                Numbers all;
                for (int rank = 0; rank < world; ++rank) {
                    const Numbers seen = epochOf(
                        {count,
                         {.batchSize = 8, .sampling = sampling, .rank = rank, .worldSize = world}},
                        3);
                    all.insert(all.end(), seen.begin(), seen.end());
                }
                EXPECT_EQ(sorted(all), arange(count).toVector<std::int64_t>())
                    << toString(sampling) << count << world;
            }
        }
    }
}

TEST(Sampler, DealsOneGlobalOrderToTheRanks) {
    const Sampler whole{100, {.batchSize = 12, .seed = 5}};
    for (const std::int64_t step : {std::int64_t{0}, std::int64_t{8}, std::int64_t{1} << 50}) {
        for (int rank = 0; rank < 3; ++rank) {
            const Sampler part{100, {.batchSize = 4, .seed = 5, .rank = rank, .worldSize = 3}};
            EXPECT_TRUE(arrayEqual(part.batch(step), whole.batch(step)[Slice{rank, 12, 3}]));
            EXPECT_EQ(part.globalBatchSize(step), whole.batch(step).size());
        }
    }
    EXPECT_VALUES((Sampler{5, {.batchSize = 3, .sampling = Sampling::InOrder}}.batch(1)), 3, 4);
    EXPECT_EQ(epochOf({100, {.batchSize = 12, .dropLast = true}}, 1).size(), 96);
    EXPECT_NE(epochOf(whole, 0), epochOf(whole, 1));
    EXPECT_NE(epochOf(whole, 0), epochOf({100, {.batchSize = 12, .seed = 6}}, 0));
}

TEST(Sampler, ARankThatShufflesByItselfKeepsItsExamples) {
    const Sampler sampler{99, {.sampling = Sampling::ShufflePerRank, .rank = 1, .worldSize = 2}};
    EXPECT_NE(epochOf(sampler, 0), epochOf(sampler, 1));
    EXPECT_EQ(sorted(epochOf(sampler, 0)), sorted(epochOf(sampler, 1)));
}

TEST(Sampler, BalancesClassesOfAnySize) {
    const NDArray classes =
        concatenate({full({60}, 7), full({9}, -1), full({3}, 0), full({1}, 2), full({20}, 3)});
    const Sampler sampler{
        93, {.batchSize = 6, .sampling = Sampling::ClassBalanced, .examplesPerClass = 3}, classes};
    std::map<int, int> draws;
    std::set<int> seen;
    for (int step = 0; step < 1000; ++step) {
        std::map<int, std::vector<int>> byClass;
        for (const int example : sampler.batch(step).toVector<int>()) {
            byClass[classes[example].item<int>()].push_back(example);
            seen.insert(example);
        }
        ASSERT_EQ(byClass.size(), 2);
        for (const auto& [label, members] : byClass) {
            ASSERT_EQ(members.size(), 3);
            ASSERT_EQ(std::set(members.begin(), members.end()).size(), label == 2 ? 1 : 3);
            ++draws[label];
        }
    }
    EXPECT_EQ(seen.size(), 93);
    for (const auto& [label, count] : draws) {
        EXPECT_NEAR(count, 400, 45) << label;  // five standard deviations
    }
}

TEST(Sampler, NamesWhatIsOutOfRange) {
    EXPECT_EQ(samplingNamed("shuffle-per-rank"), Sampling::ShufflePerRank);
    EXPECT_ERROR(samplingNamed("random"), Error,
                 "no strategy \"random\". There are in-order, shuffle,");
    EXPECT_ERROR((Sampler{9, {.rank = 2, .worldSize = 2}}), Error,
                 "rank 2 is out of range for a world of 2");
    EXPECT_ERROR((Sampler{9, {.batchSize = 0}}), Error, "a batch size from 1");
    EXPECT_ERROR((Sampler{9, {.steps = 4}}.batch(4)), Error, "there is no step 4");
    const SamplerOptions balanced{
        .batchSize = 6, .sampling = Sampling::ClassBalanced, .examplesPerClass = 2};
    EXPECT_ERROR((Sampler{2, balanced}), Error, "needs an integer class for each");
    EXPECT_ERROR((Sampler{2, balanced, array({0, 1})}), Error, "the number of classes (2)");
    EXPECT_ERROR((Sampler{9, {.dropLast = true}}), Error, "9 examples make no full batch");
}

}  // namespace
}  // namespace nd::train
