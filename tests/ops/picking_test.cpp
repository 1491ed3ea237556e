// `categorical`, and indexing with several arrays.

#include <cmath>

#include <nd/nd.hpp>

#include "support/checks.hpp"
#include "support/gradients.hpp"

namespace nd {
namespace {

TEST(Categorical, InvertsTheCumulativeDistribution) {
    const NDArray shares = array({0.0, 0.25, 0.0, 0.5, 0.25, 0.0});
    const NDArray draws = array({0.0, 0.24, 0.26, 0.74, 0.76, std::nextafter(1.0, 0.0)});
    for (const DType dtype : {DType::Float64, DType::Float32, DType::Float16}) {
        const NDArray logits = broadcastTo(astype(log(shares) + 3, dtype), {2, 3, 6});
        const NDArray picks = categorical(logits, reshape(draws, {2, 3}));
        EXPECT_EQ(picks.dtype(), DType::Int64);
        EXPECT_EQ(picks.shape(), (Shape{2, 3}));
        EXPECT_VALUES(picks, 1, 1, 3, 3, 4, 4);
    }
    EXPECT_VALUES(categorical(array({-3e38f, 3e38f}).setRequiresGrad(), zeros({})), 1);
    EXPECT_EQ(categorical(zeros({0, 3}), zeros({0})).shape(), Shape{0});
}

TEST(Categorical, DrawsEachEntryAtItsProbability) {
    constexpr int count = 10'000;
    const NDArray shares = array({0.1, 0.6, 0.3});
    const NDArray logits = broadcastTo(log(shares), {count, 3});
    Generator random{1};
    const NDArray picks = random.categorical(logits);
    const NDArray found = mean(expandDims(picks, {1}) == arange(3), 0);
    EXPECT_TRUE(allClose(found, shares, 0, 0.02));  // four standard errors
    EXPECT_TRUE(arrayEqual(Generator{1}.categorical(logits), picks));
    EXPECT_FALSE(arrayEqual(random.categorical(logits), picks));
}

TEST(Categorical, WithoutValidationABadRowPicksOneOfItsPositions) {
    const NDArray logits = array({{0.0f, 0.0f}, {NAN, 0.0f}, {-INFINITY, -INFINITY}, {0.0f, 0.0f}});
    const NDArray picks = categorical(logits, array({0.75, 0.5, 0.5, 3.0}), Validate::No);
    EXPECT_VALUES(picks[0], 1);
    EXPECT_TRUE(all((picks == 0) | (picks == 1)).item<bool>());
}

TEST(Categorical, NamesWhatIsWrong) {
    for (const float bad : {NAN, INFINITY, -INFINITY}) {
        EXPECT_ERROR(categorical(array({{0.0f, 0.0f}, {-INFINITY, bad}}), zeros({2})), Error,
                     "a row of logits has NaN or +infinity, or allows nothing");
    }
    for (const float bad : {1.0f, -0.1f, NAN}) {
        EXPECT_ERROR(categorical(zeros({2}), full({}, bad)), Error, "must lie in [0, 1)");
    }
    EXPECT_ERROR(categorical(zeros({2, 3}), zeros({3})), Error, "floating draws of shape (2,)");
    EXPECT_ERROR(categorical(zeros({2, 0}), zeros({2})), Error, "nothing to pick");
    EXPECT_ERROR(Generator{1}.categorical(array({1, 2})), Error, "must be floating");
}

/// The element at (i, j, k) is the number with those three digits.
NDArray digitsOfPlaces() {
    return reshape(arange(2) * 100, {2, 1, 1}) + reshape(arange(3) * 10, {3, 1}) + arange(4);
}

TEST(IndexArrays, BroadcastAndTakeThePlaceOfTheirAxes) {
    const NDArray x = digitsOfPlaces();
    const NDArray column = array({{0}, {-1}});
    const NDArray crossed = takeAt(x, {column, array({2, -3, 1})});
    EXPECT_EQ(crossed.shape(), (Shape{2, 3, 4}));
    EXPECT_VALUES(crossed(ellipsis, 3), 23, 3, 13, 123, 103, 113);
    EXPECT_VALUES(takeAt(x, {array({2, 0}), array({1, -1})}, 1), 21, 3, 121, 103);
    EXPECT_VALUES(takeAt(transpose(x), {array({3}), array({1}), array({1, 0})}), 113, 13);
    EXPECT_VALUES(takeAt(x, {full({}, 1), full({}, 2)}, -2), 12, 112);
    EXPECT_EQ(takeAt(x, {zeros({0}, DType::Int8), column}).shape(), (Shape{2, 0, 4}));
}

TEST(IndexArrays, WriteOrAddToACopy) {
    const NDArray x = ones({2, 2});
    const std::vector places{array({0, 1, 0}), array({1, 0, -1})};
    EXPECT_VALUES(putAt(x, places, array({2, 3, 4})), 1, 4, 3, 1);
    EXPECT_VALUES(addAt(x, places, array({2, 3, 4})), 1, 7, 4, 1);
    EXPECT_VALUES(putAt(x, {array({1})}, full({}, 5), 1), 1, 5, 1, 5);
    EXPECT_VALUES(x, 1, 1, 1, 1);
}

TEST(IndexArrays, HaveTheGradientsOfFiniteDifferences) {
    const NDArray x = Generator{1}.normal({2, 3, 2}, 0, 1, DType::Float64).setRequiresGrad();
    const NDArray values = Generator{2}.normal({3}, 0, 1, DType::Float64).setRequiresGrad();
    const std::vector places{array({2, 0, 2}), array({1, 1, -1})};
    test::expectRightGradients({x}, [&] { return takeAt(flip(x), places, 1); });
    test::expectRightGradients({x, values}, [&] {
        return stack({putAt(x, places, values, 1), addAt(x, places, values, 1)});
    });
}

TEST(IndexArrays, NameWhatIsWrong) {
    const NDArray x = digitsOfPlaces();
    const NDArray first = array({0, 0});
    EXPECT_ERROR(takeAt(x, {first, array({0, 3})}), Error,
                 "takeAt: index 3 is out of range for an axis of length 3");
    EXPECT_ERROR(takeAt(x, {first, array({0, 1, 2})}), Error, "takeAt");
    EXPECT_ERROR(takeAt(x, {first, first}, 2), Error, "takes 1 to 1 index arrays, but there are 2");
    EXPECT_ERROR(takeAt(x, {first, zeros({2})}), Error, "must be integers");
    EXPECT_ERROR(putAt(x, {first, first}, arange(3)), Error, "putAt");
}

}  // namespace
}  // namespace nd
