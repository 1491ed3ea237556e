#include "workspace/planner/planner.hpp"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <new>
#include <numeric>
#include <random>
#include <vector>

namespace nd::detail {
namespace {

using Lifetimes = std::vector<Lifetime>;

/// Checks a packing against the definition, and shares no code with the planner.
testing::AssertionResult isValid(const Lifetimes& lifetimes, const Packing& packing) {
    if (packing.offsets.size() != lifetimes.size()) {
        return testing::AssertionFailure() << "there are " << packing.offsets.size() << " offsets";
    }
    const auto topOf = [&](std::size_t i) { return packing.offsets[i] + lifetimes[i].bytes; };

    std::vector<std::size_t> byBirth(lifetimes.size());
    std::iota(byBirth.begin(), byBirth.end(), 0);
    std::sort(byBirth.begin(), byBirth.end(), [&](std::size_t a, std::size_t b) {
        return lifetimes[a].birth < lifetimes[b].birth;
    });

    std::size_t top = 0;
    std::vector<std::size_t> live;
    for (const std::size_t i : byBirth) {
        const std::size_t offset = packing.offsets[i];
        if (lifetimes[i].fixedOffset.value_or(offset) != offset) {
            return testing::AssertionFailure() << "fixed buffer " << i << " moved to " << offset;
        }
        std::erase_if(live,
                      [&](std::size_t j) { return lifetimes[j].death <= lifetimes[i].birth; });
        for (const std::size_t j : live) {
            if (std::max(offset, packing.offsets[j]) < std::min(topOf(i), topOf(j))) {
                return testing::AssertionFailure() << "buffers " << i << " and " << j << " overlap";
            }
        }
        live.push_back(i);
        top = std::max(top, topOf(i));
    }
    if (packing.capacity != top) {
        return testing::AssertionFailure() << "capacity is " << packing.capacity << ", not " << top;
    }
    return testing::AssertionSuccess();
}

/// Packs, validates, and returns the capacity.
std::size_t capacityOf(const Lifetimes& lifetimes) {
    const Packing packing = pack(lifetimes);
    EXPECT_TRUE(isValid(lifetimes, packing));
    return packing.capacity;
}

double overPeak(const Lifetimes& lifetimes) {
    return static_cast<double>(capacityOf(lifetimes)) /
           static_cast<double>(peakLiveBytes(lifetimes));
}

/// Draws the same numbers with every standard library, which its distributions do not.
class Random {
public:
    explicit Random(std::uint32_t seed) : engine_(seed) {}

    /// A number in [low, high).
    std::uint32_t between(std::uint32_t low, std::size_t high) {
        return low + static_cast<std::uint32_t>(engine_() % (high - low));
    }

private:
    std::mt19937 engine_;
};

Lifetimes randomLifetimes(std::uint32_t count, std::uint32_t longest, std::uint32_t seed) {
    Random random(seed);
    Lifetimes lifetimes;
    for (std::uint32_t i = 0; i < count; ++i) {
        const std::uint32_t birth = random.between(0, count);
        lifetimes.push_back({random.between(1, 1000), birth, birth + random.between(1, longest)});
    }
    return lifetimes;
}

constexpr std::size_t rectangleBytes = 4096;

/// Cuts a rectangle of time by `rectangleBytes` into pieces, so that this is the best capacity.
/// Each piece is fixed where it was cut.
Lifetimes cutRectangle(std::size_t count, std::uint32_t seed) {
    Random random(seed);
    Lifetimes pieces{{rectangleBytes, 0, 4096, 0}};
    while (pieces.size() < count) {
        Lifetime& piece = pieces[random.between(0, pieces.size())];
        if (piece.bytes < 2 || piece.death - piece.birth < 2) {
            continue;
        }
        Lifetime rest = piece;
        if (random.between(0, 2) == 0) {
            piece.death = rest.birth = random.between(piece.birth + 1, piece.death);
        } else {
            piece.bytes = random.between(1, piece.bytes);
            rest.bytes -= piece.bytes;
            rest.fixedOffset = piece.fixedOffset.value_or(0) + piece.bytes;
        }
        pieces.push_back(rest);
    }
    return pieces;
}

Lifetimes unfixed(Lifetimes lifetimes) {
    for (Lifetime& lifetime : lifetimes) {
        lifetime.fixedOffset.reset();
    }
    return lifetimes;
}

/// Few distinct times and sizes, so that lives and addresses often touch. Some buffers are empty.
Lifetimes arbitraryLifetimes() {
    return *rc::gen::container<Lifetimes>(rc::gen::exec([] {
        const auto birth = *rc::gen::inRange<std::uint32_t>(0, 40);
        const auto length = *rc::gen::inRange<std::uint32_t>(1, 20);
        return Lifetime{*rc::gen::inRange<std::size_t>(0, 30), birth, birth + length};
    }));
}

/// Fixes some of the buffers at arbitrary offsets, such that those do not overlap.
Lifetimes withSomeFixed(Lifetimes lifetimes) {
    Lifetimes fixed;
    for (Lifetime& lifetime : lifetimes) {
        const auto offset = *rc::gen::inRange<std::size_t>(0, 200);
        const bool clashes = std::any_of(fixed.begin(), fixed.end(), [&](const Lifetime& other) {
            const std::size_t otherOffset = other.fixedOffset.value_or(0);
            return other.birth < lifetime.death && lifetime.birth < other.death &&
                   otherOffset < offset + lifetime.bytes && offset < otherOffset + other.bytes;
        });
        if (!clashes && *rc::gen::arbitrary<bool>()) {
            lifetime.fixedOffset = offset;
            fixed.push_back(lifetime);
        }
    }
    return lifetimes;
}

TEST(PlannerValidator, RejectsEachKindOfWrongPacking) {
    const Lifetimes lifetimes{{8, 0, 2}, {8, 1, 3, 8}};
    EXPECT_TRUE(isValid(lifetimes, {{0, 8}, 16}));
    EXPECT_FALSE(isValid(lifetimes, {{1, 8}, 16}));
    EXPECT_FALSE(isValid(lifetimes, {{8, 0}, 16}));
    EXPECT_FALSE(isValid(lifetimes, {{0, 8}, 17}));
    EXPECT_FALSE(isValid(lifetimes, {{0}, 8}));
}

TEST(Planner, NoBuffersNeedNoBytes) {
    EXPECT_EQ(peakLiveBytes({}), 0U);
    EXPECT_EQ(capacityOf({}), 0U);
}

TEST(Planner, EmptyBuffersTakeNoRoom) {
    EXPECT_EQ(capacityOf({{0, 0, 5}, {0, 1, 2}}), 0U);
    EXPECT_EQ(capacityOf({{0, 0, 5, 8}, {16, 0, 5}, {0, 1, 2}}), 16U);
}

TEST(Planner, ABufferReusesTheBytesOfOneThatDiesAsItIsBorn) {
    EXPECT_EQ(capacityOf({{64, 0, 1}, {64, 1, 2}}), 64U);
}

TEST(Planner, AChainNeedsOnlyItsLargestPairOfNeighbours) {
    EXPECT_EQ(capacityOf({{512, 0, 2}, {256, 1, 3}, {128, 2, 4}}), 768U);
}

TEST(Planner, TimesMayBeAnyValuesInAnyOrder) {
    constexpr auto last = std::numeric_limits<std::uint32_t>::max();
    EXPECT_EQ(capacityOf({{4, last - 1, last}, {1, 0, last}, {2, 7, last - 1}}), 5U);
}

TEST(Planner, SizesMayFillTheAddressSpace) {
    constexpr auto most = std::numeric_limits<std::size_t>::max();
    EXPECT_EQ(capacityOf({{most, 0, 1}, {most - 1, 1, 2}, {1, 1, 2}}), most);
}

TEST(Planner, ThrowsBadAllocWhenNoAddressSpaceIsLargeEnough) {
    constexpr auto most = std::numeric_limits<std::size_t>::max();
    EXPECT_THROW(pack(Lifetimes{{most, 0, 2}, {1, 1, 3}}), std::bad_alloc);
    EXPECT_THROW(pack(Lifetimes{{2, 0, 1, most - 1}}), std::bad_alloc);
    EXPECT_THROW(pack(Lifetimes{{1, 0, 1, most / 2}, {most - 1, 0, 1}}), std::bad_alloc);
}

TEST(Planner, UsesAHoleUnderAFixedBufferOnlyIfItIsLargeEnough) {
    EXPECT_EQ(capacityOf({{10, 0, 4, 20}, {20, 1, 3}}), 30U);
    EXPECT_EQ(capacityOf({{10, 0, 4, 20}, {21, 1, 3}}), 51U);
    EXPECT_EQ(capacityOf({{10, 0, 4, 20}, {10, 0, 4, 51}, {21, 1, 3}}), 61U);
}

TEST(Planner, UsesTheBytesOfAFixedBufferOutsideItsLife) {
    EXPECT_EQ(capacityOf({{10, 2, 4, 5}, {15, 0, 2}, {15, 4, 6}}), 15U);
}

TEST(Planner, GoesAboveManyHolesThatAreAllTooSmall) {
    constexpr std::size_t count = 500;
    Lifetimes lifetimes;
    for (std::size_t i = 0; i < count; ++i) {
        lifetimes.push_back({1, 0, 1, 2 * i + 1});
        lifetimes.push_back({2, 0, 1});
    }
    EXPECT_EQ(capacityOf(lifetimes), 4 * count);
}

TEST(Planner, PutsAPieceBackIntoARectangleOfFixedBuffers) {
    const Lifetimes rectangle = cutRectangle(60, 1);
    for (std::size_t i = 0; i < rectangle.size(); ++i) {
        Lifetimes pieces = rectangle;
        pieces[i].fixedOffset.reset();
        EXPECT_EQ(capacityOf(pieces), rectangleBytes) << "piece " << i;
    }
}

TEST(Planner, ReassemblesARectangleCutIntoAFewPieces) {
    for (std::uint32_t seed = 0; seed < 50; ++seed) {
        EXPECT_EQ(capacityOf(unfixed(cutRectangle(12, seed))), rectangleBytes) << "seed " << seed;
    }
}

TEST(Planner, NearlyReassemblesARectangleCutIntoManyPieces) {
    for (std::uint32_t seed = 0; seed < 5; ++seed) {
        EXPECT_LE(overPeak(unfixed(cutRectangle(100, seed))), 1.05) << "seed " << seed;
    }
}

TEST(Planner, NestedLifetimesReachThePeak) {
    constexpr std::uint32_t depth = 500;
    Random random(1);
    Lifetimes lifetimes;
    for (std::uint32_t i = 0; i < depth; ++i) {
        lifetimes.push_back({random.between(1, 1000), 2 * i, 4 * depth - i});
        lifetimes.push_back({random.between(1, 100'000), 2 * i + 1, 2 * i + 2});
    }
    EXPECT_EQ(capacityOf(lifetimes), peakLiveBytes(lifetimes));
}

TEST(Planner, EqualSizesReachThePeak) {
    Lifetimes lifetimes = randomLifetimes(2000, 100, 1);
    for (Lifetime& lifetime : lifetimes) {
        lifetime.bytes = 64;
    }
    EXPECT_EQ(capacityOf(lifetimes), peakLiveBytes(lifetimes));
}

TEST(Planner, ManyShortLifetimesComeCloseToThePeak) {
    EXPECT_LE(overPeak(randomLifetimes(30'000, 20, 1)), 1.05);
}

TEST(Planner, ManyLongLifetimesComeCloseToThePeak) {
    EXPECT_LE(overPeak(randomLifetimes(3000, 3000, 1)), 1.02);
}

TEST(Planner, ALongSearchGivesTheSamePackingEveryTime) {
    const Lifetimes lifetimes = unfixed(cutRectangle(150, 2));
    const Packing first = pack(lifetimes);
    ASSERT_GT(first.capacity, rectangleBytes) << "the search ended early; use a harder input";
    EXPECT_EQ(pack(lifetimes).offsets, first.offsets);
}

RC_GTEST_PROP(Planner, ThePeakIsTheLargestSumOfLiveBytes, ()) {
    const Lifetimes lifetimes = arbitraryLifetimes();
    std::size_t peak = 0;
    for (const Lifetime& newborn : lifetimes) {
        std::size_t live = 0;
        for (const Lifetime& other : lifetimes) {
            live += other.birth <= newborn.birth && newborn.birth < other.death ? other.bytes : 0;
        }
        peak = std::max(peak, live);
    }
    RC_ASSERT(peakLiveBytes(lifetimes) == peak);
}

RC_GTEST_PROP(Planner, BuffersThatAreLiveTogetherNeverOverlap, ()) {
    const Lifetimes lifetimes = arbitraryLifetimes();
    RC_ASSERT(static_cast<bool>(isValid(lifetimes, pack(lifetimes))));
}

RC_GTEST_PROP(Planner, FixedBuffersStayAndTheOthersAvoidThem, ()) {
    const Lifetimes lifetimes = withSomeFixed(arbitraryLifetimes());
    RC_ASSERT(static_cast<bool>(isValid(lifetimes, pack(lifetimes))));
}

RC_GTEST_PROP(Planner, OffsetsKeepAnAlignmentThatAllSizesAndFixedOffsetsHave, ()) {
    const auto alignment = *rc::gen::element<std::size_t>(8, 24, 64, 4096);
    Lifetimes lifetimes = withSomeFixed(arbitraryLifetimes());
    for (Lifetime& lifetime : lifetimes) {
        lifetime.bytes *= alignment;
        if (lifetime.fixedOffset) {
            *lifetime.fixedOffset *= alignment;
        }
    }
    for (const std::size_t offset : pack(lifetimes).offsets) {
        RC_ASSERT(offset % alignment == 0U);
    }
}

}  // namespace
}  // namespace nd::detail
