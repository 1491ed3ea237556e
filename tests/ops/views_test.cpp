// Random chains of views, against a model that lists where each element lies in the first array.
// RC_PARAMS holds the seed, and CTest sets it.

#include <optional>

#include <rapidcheck.h>

#include <nd/nd.hpp>

#include "ops/reference.hpp"
#include "support/checks.hpp"

namespace nd::test {
namespace {

using reference::Ints;
using reference::tabulate;
using reference::Tensor;

/// A number from `low` to `high`, both included.
std::int64_t pick(std::int64_t low, std::int64_t high) {
    return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high + 1));
}

/// Whether each axis has one step between neighbours. NumPy's reshape gives a view just then.
bool isEvenlySpaced(const Tensor& places) {
    bool even = true;
    tabulate(places.shape, [&](const Ints& at) {
        double expected = places.values[0];
        for (std::size_t axis = 0; axis < at.size(); ++axis) {
            Ints unit(at.size());
            unit[axis] = 1;
            expected += static_cast<double>(at[axis]) * (places.at(unit) - places.values[0]);
        }
        even = even && places.at(at) == expected;
        return 0;
    });
    return even;
}

/// The positions of a slice, by the steps that Python takes.
Ints positionsOf(const Slice& range, std::int64_t length) {
    const bool forward = range.step > 0;
    const auto bound = [&](const std::optional<Index>& given, std::int64_t otherwise) {
        return given ? *given + (*given < 0 ? length : 0) : otherwise;
    };
    const std::int64_t start = bound(range.start, forward ? 0 : length - 1);
    const std::int64_t stop = bound(range.stop, forward ? length : -1);
    Ints positions;
    for (std::int64_t i = forward ? std::max<std::int64_t>(start, 0) : std::min(start, length - 1);
         i >= 0 && i < length && (forward ? i < stop : i > stop); i += range.step) {
        positions.push_back(i);
    }
    return positions;
}

class Chain {
public:
    explicit Chain(const Ints& shape) { startAt(empty(shape, DType::Float64)); }

    void extend() {
        const std::int64_t rank = std::ssize(places_.shape);
        const std::int64_t kind = rank == 0 ? pick(0, 2) : pick(0, 7);
        if (kind < 2) {
            reshapeAtRandom();
        } else if (kind == 2) {
            broadcast();
        } else if (kind < 5) {
            swap(pick(0, rank - 1), pick(0, rank - 1));
        } else {
            narrow(pick(0, rank - 1), kind);
        }
        RC_ASSERT(Ints(view_.shape().begin(), view_.shape().end()) == places_.shape);
        RC_ASSERT(view_.toVector<double>() == places_.values);
        const auto gap = [](double a, double b) { return b != a + 1; };
        RC_ASSERT(view_.isContiguous() ==
                  (std::ranges::adjacent_find(places_.values, gap) == places_.values.end()));
    }

    /// Each element of the base gets the number of times that the view shows it.
    void checkGradient() const {
        sum(view_).backward();
        std::vector<double> counts(base_.size());
        for (const double place : places_.values) {
            ++counts[static_cast<std::size_t>(place)];
        }
        RC_ASSERT(base_.grad().toVector<double>() == counts);
    }

private:
    /// Numbers the elements of a compact array, so that a value tells its place.
    void startAt(const NDArray& compact) {
        base_ = stopGradient(compact);
        base_.assign(reshape(arange(base_.size()), base_.shape()));
        view_ = base_.setRequiresGrad();
        places_ = {{base_.shape().begin(), base_.shape().end()}, base_.toVector<double>()};
    }

    /// Whether a write to the base shows in the view.
    bool isView() const {
        const NoGrad noGrad;
        base_ += 1;
        const bool shows = view_.toVector<double>() != places_.values;
        base_ -= 1;
        return shows;
    }

    void reshapeAtRandom() {
        Ints shape(pick(1, 4), 1);
        std::int64_t left = view_.size();
        for (std::int64_t factor = 2; left > 1; ++factor) {
            for (; left % factor == 0; left /= factor) {
                shape[pick(0, std::ssize(shape) - 1)] *= factor;
            }
        }
        shape[0] *= left;
        places_.shape = shape;
        shape[pick(0, std::ssize(shape) - 1) * left] = -1;
        view_ = reshape(view_, shape);
        RC_ASSERT(view_.toVector<double>() == places_.values);
        RC_ASSERT(left == 0 || isView() == isEvenlySpaced(places_));
        if (!isEvenlySpaced(places_)) {
            startAt(view_);
        }
    }

    void broadcast() {
        Ints shape = places_.shape;
        shape.insert(shape.begin(), shape.size() < 4 ? pick(0, 1) : 0, 1);
        for (std::int64_t& length : shape) {
            length = length == 1 && view_.size() < 100 ? pick(1, 3) : length;
        }
        view_ = broadcastTo(view_, shape);
        places_ = tabulate(shape, [&](const Ints& at) { return places_.at(at); });
    }

    void swap(std::int64_t first, std::int64_t second) {
        Ints shape = places_.shape;
        std::swap(shape[first], shape[second]);
        view_ = swapAxes(view_, first, second - std::ssize(shape));
        places_ = tabulate(shape, [&](Ints at) {
            std::swap(at[first], at[second]);
            return places_.at(at);
        });
    }

    /// A flip, or a slice whose bounds may be absent or lie outside the axis.
    void narrow(std::int64_t axis, std::int64_t kind) {
        const std::int64_t length = places_.shape[axis];
        const auto bound = [&] {
            return pick(0, 2) > 0 ? std::optional<Index>{} : pick(-length - 2, length + 2);
        };
        const Slice range = kind == 5 ? Slice{.step = -1}
                                      : Slice{bound(), bound(), pick(1, 3) * (2 * pick(0, 1) - 1)};
        view_ = kind == 5 ? flip(view_, axis) : slice(view_, range, axis);
        const Ints positions = positionsOf(range, length);
        Ints shape = places_.shape;
        shape[axis] = std::ssize(positions);
        places_ = tabulate(shape, [&](Ints at) {
            at[axis] = positions[at[axis]];
            return places_.at(at);
        });
    }

    NDArray base_;
    NDArray view_;
    Tensor places_;
};

TEST(Views, InRandomChainsShowTheRightElementsAndCopyOnlyWhenNumPyWould) {
    // Each case is many chains, since a chain is cheap and few reach a hard reshape.
    EXPECT_TRUE(rc::check([] {
        for (int chains = 0; chains < 15; ++chains) {
            Ints shape(pick(0, 4));
            std::ranges::generate(shape, [] { return pick(1, 6); });
            Chain chain{shape};
            for (std::int64_t steps = pick(1, 7); steps > 0; --steps) {
                chain.extend();
            }
            chain.checkGradient();
        }
    }));
}

TEST(Views, ShareTheirBuffer) {
    const NDArray x = zeros({2, 2});
    for (const NDArray& view :
         {ravel(x), transpose(x), moveAxis(x, 0, 1), expandDims(x, 1), squeeze(x), flip(x),
          diagonal(x), split(x, 2)[0], splitAt(x, {1})[0], asContiguous(x), astype(x, x.dtype()),
          stopGradient(x), x.to(x.device()), x(ellipsis, newAxis)}) {
        x.assign(0);
        view.assign(1);
        EXPECT_VALUES(x(0, 0), 1);
    }
}

TEST(Slices, TakeBoundsAndStepsOfAnySize) {
    const NDArray x = arange(4);
    EXPECT_VALUES(x(Slice{INT64_MIN, INT64_MAX}), 0, 1, 2, 3);
    EXPECT_VALUES(x(Slice{1, SIZE_MAX, INT64_MAX}), 1);
    EXPECT_VALUES(x(Slice{.step = INT64_MIN}), 3);
    EXPECT_EQ(diagonal(eye(2), INT64_MIN).size(), 0);
    EXPECT_VALUES(roll(x[Slice{1}], INT64_MIN, 0), 3, 1, 2);
    EXPECT_VALUES(triu(ones({1, 2}), INT64_MIN), 1, 1);
}

TEST(SplitAt, TakesPositionsOutOfOrderOrRange) {
    const std::vector<NDArray> parts = splitAt(arange(4), std::vector<std::size_t>{3, 1, 9});
    ASSERT_EQ(parts.size(), 4);
    EXPECT_VALUES(parts[0], 0, 1, 2);
    EXPECT_EQ(parts[1].size(), 0);
    EXPECT_VALUES(parts[2], 1, 2, 3);
    EXPECT_EQ(parts[3].size(), 0);
}

}  // namespace
}  // namespace nd::test
