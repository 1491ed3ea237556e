// How the tape lives and dies. The gradient of each op is checked in the table of cases.

#include <stdexcept>
#include <thread>

#include <nd/nd.hpp>

#include "support/checks.hpp"
#include "support/errors.hpp"

namespace nd {
namespace {

using ::testing::ElementsAre;

NDArray leaf(std::initializer_list<float> values) {
    return array(values).setRequiresGrad();
}

std::vector<float> gradientOf(const NDArray& x) {
    return x.grad().toVector<float>();
}

TEST(Tape, AddsUpOverAllPathsAndOverPasses) {
    const NDArray x = leaf({1, 2});
    const auto pass = [&] {
        const NDArray shared = x * x;
        sum(shared * 3 + shared + x).backward();
    };
    pass();
    EXPECT_THAT(gradientOf(x), ElementsAre(9, 17));
    pass();
    EXPECT_THAT(gradientOf(x), ElementsAre(18, 34));
}

TEST(Tape, ZeroGradStartsAgainAlsoForAHandleThatWasKept) {
    const NDArray w = ones({2, 2}).setRequiresGrad();
    const NDArray x = array({{1.0f, 2.0f}});
    EXPECT_THAT(gradientOf(w), ElementsAre(0, 0, 0, 0));
    sum(matmul(x, w) + matmul(x, w)).backward();
    const NDArray kept = w.grad();
    EXPECT_THAT(kept.toVector<int>(), ElementsAre(2, 2, 4, 4));
    w.zeroGrad();
    EXPECT_THAT(kept.toVector<int>(), ElementsAre(0, 0, 0, 0));
    sum(matmul(x, w)).backward();
    EXPECT_THAT(gradientOf(w), ElementsAre(1, 1, 2, 2));
}

TEST(Tape, AGradientLivesOnTheHeapWhereverItIsFirstMade) {
    const NDArray x = leaf({3});
    {
        const WorkspaceScope scope{"step"};
        square(x).backward();
        EXPECT_FALSE(x.grad().isAttached());
    }
    EXPECT_THAT(gradientOf(x), ElementsAre(6));
}

TEST(Tape, TakesTheGradientOfAResultOfAnyShape) {
    const NDArray x = leaf({1, 2});
    EXPECT_ERROR((x * x).backward(), Error, "must be one number");
    EXPECT_ERROR((x * x).backward(ones({3})), Error, "the gradient has (3,)");
    (x * x).backward(array({10, 100}));
    EXPECT_THAT(gradientOf(x), ElementsAre(20, 400));
}

TEST(Tape, NoGradAndStopGradientCutButDetachDoesNot) {
    const NDArray x = leaf({2});
    const WorkspaceScope scope{"step"};
    {
        const NoGrad noGrad;
        EXPECT_ERROR((x * x).backward(), Error, "depends on nothing");
    }
    ((x * 3).detach() * stopGradient(x)).backward();
    EXPECT_THAT(gradientOf(x), ElementsAre(6));
}

TEST(Tape, EndsWithItsCycle) {
    const NDArray x = leaf({2});
    NDArray loss;
    {
        const WorkspaceScope scope{"step"};
        loss = (x + 1).detach();
    }
    EXPECT_EQ(loss.item<float>(), 3);
    EXPECT_ERROR(loss.backward(), StaleArrayError,
                 "add, which was recorded in cycle 1 of workspace");
    EXPECT_ERROR((loss * x).backward(), StaleArrayError, "stopGradient");
    EXPECT_THAT(gradientOf(x), ElementsAre(0));
}

TEST(Tape, LetsGoOfWhatItSavedWhenItsCycleEnds) {
    const NDArray x = ones({1024}).setRequiresGrad();
    NDArray loss;
    {
        const WorkspaceScope scope{{.policyAllocation = AllocationPolicy::Strict,
                                    .policyReset = ResetPolicy::EndOfBufferReached},
                                   "ring"};
        loss = sum(exp(x));
    }
    EXPECT_EQ(getWorkspaceManager().getWorkspaceForCurrentThread("ring").stats().liveBytes, 64U);
}

TEST(Tape, DropsWhatItSavedAsBackwardPasses) {
    const NDArray x = ones({1024}).setRequiresGrad();
    const WorkspaceScope scope{"step"};
    const NDArray loss = sum(exp(exp(exp(-x))));
    EXPECT_GE(scope->stats().liveBytes, 3U * 4096);
    loss.backward();
    EXPECT_EQ(scope->stats().liveBytes, 64U);
    EXPECT_ERROR(loss.backward(), Error, "an earlier call has passed through");
}

TEST(Tape, SavesNothingThatBackwardDoesNotNeed) {
    const NDArray x = ones({1024}).setRequiresGrad();
    const WorkspaceScope scope{"step"};
    const NDArray loss = sum((x + x) * 2);
    EXPECT_LT(scope->stats().liveBytes, 4096U);
}

TEST(Tape, AWriteToASavedArrayIsAnErrorBeforeAnyGradientChanges) {
    const std::vector<void (*)(const NDArray&)> writes{
        [](const NDArray& a) { a.assign(0); }, [](const NDArray& a) { a[1] += 1; },
        [](const NDArray& a) { *a.data<float>() = 0; },
        [](const NDArray& a) { exp(ones({2}), Out{flip(a)}); }};
    for (const auto write : writes) {
        const NDArray x = leaf({1, 2});
        const NDArray factor = ones({2});
        const NDArray loss = sum(x * factor) + sum(x);
        write(factor);
        EXPECT_ERROR(loss.backward(), Error, "that multiply saved has been written to");
        EXPECT_THAT(gradientOf(x), ElementsAre(0, 0));
    }
}

TEST(Tape, AReadOfASavedArrayIsFine) {
    const NDArray x = leaf({3});
    const NDArray loss = x * x;
    EXPECT_EQ(*x.data<const float>(), 3);
    loss.backward();
    EXPECT_THAT(gradientOf(x), ElementsAre(6));
}

TEST(Tape, AResultThatWasOverwrittenCannotBeDifferentiated) {
    const NDArray y = leaf({1, 2}) * 2;
    const NDArray view = y[1];
    y[0].assign(5);
    EXPECT_ERROR(sum(y), Error, "written to after the op that computed it");
    EXPECT_ERROR(view * 2, Error, "written to after");
    EXPECT_ERROR(sum(y.dup()), Error, "written to after");
    EXPECT_ERROR(y.backward(ones({2})), Error, "written to after");
    EXPECT_EQ(sum(stopGradient(y)).item<int>(), 9);
}

TEST(Tape, AWriteNeverDropsAGradientInSilence) {
    const NDArray x = leaf({1});
    const NDArray total = zeros({1});
    EXPECT_ERROR(total += x, Error, "records no gradient");
    EXPECT_ERROR(total.assign(x), Error, "records no gradient");
    const NoGrad noGrad;
    x += 1;
    EXPECT_EQ(x.item<int>(), 2);
}

TEST(Tape, OnlyFloatingArraysThatNoOpRecordedCollectGradients) {
    EXPECT_ERROR(arange(2).setRequiresGrad(), Error, "this one is int64");
    EXPECT_ERROR((leaf({1}) * 2).setRequiresGrad(), Error, "result of multiply");
    EXPECT_ERROR((leaf({1}) * 2).grad(), Error, "result of multiply");
    EXPECT_ERROR(ones({1}).grad(), Error, "setRequiresGrad");
}

TEST(Tape, ACopyOfAParameterCanBecomeOneOfItsOwn) {
    const NDArray x = leaf({3});
    const NDArray copy = x.dup().setRequiresGrad();
    square(copy).backward();
    EXPECT_THAT(gradientOf(copy), ElementsAre(6));
    EXPECT_THAT(gradientOf(x), ElementsAre(0));
}

TEST(Tape, ACopyBecomesItsOwnParameterEvenWhereTheOriginalWas) {
    NDArray original = ones({1}).setRequiresGrad();
    const NDArray between = original.dup();
    original = {};
    const NDArray own = between.dup().setRequiresGrad();
    square(own).backward();
    EXPECT_VALUES(own.grad(), 2);
    EXPECT_VALUES(between.grad(), 0);
}

TEST(Tape, ACopyOfAParameterThatWasOverwrittenCannotBeDifferentiated) {
    const NDArray w = ones({2, 2}).setRequiresGrad();
    for (const NDArray& copy :
         {w.dup(), tile(w, {2, 1}), repeat(w, 2, 0), asContiguous(transpose(w))}) {
        stopGradient(copy)[0].assign(0);
        EXPECT_ERROR(sum(copy).backward(), Error, "was written to after the op that computed it");
    }
}

TEST(Tape, AParameterThatLeftItsWorkspaceCanBeUpdated) {
    const NDArray w = [] {
        const WorkspaceScope scope{"making"};
        return ones({2}).setRequiresGrad().detach();
    }();
    stopGradient(w).assign(3);
    sum(square(w)).backward();
    EXPECT_VALUES(w.grad(), 6, 6);
}

TEST(Tape, PartsAddToTheGradientThatOtherOpsHaveGiven) {
    const NDArray w = array({1.0f, 2.0f, 3.0f}).setRequiresGrad();
    const NDArray positions = array({2, 2, 0});
    for (const bool partsComeFirst : {false, true}) {
        // The sum hands one array to both of its inputs, so a part must not add to it in place.
        const NDArray x = w * 2;
        const NDArray y = w * 10;
        const NDArray parts = x[1] + sum(take(x, positions)) + sum(w[Slice{1}]);
        const NDArray whole = sum((x + y) * array({1.0f, 2.0f, 3.0f}));
        w.zeroGrad();
        (partsComeFirst ? parts + whole : whole + parts).backward();
        EXPECT_VALUES(w.grad(), 12 + 2, 24 + 2 + 1, 36 + 4 + 1);
    }
}

TEST(Tape, TheGradientOfAPartTakesNoArrayOfTheWholeSize) {
    const NDArray table = ones({1000, 16}).setRequiresGrad();
    const WorkspaceScope scope{"parts"};
    (sum(table[7]) + sum(take(table, array({7, 9}), 0))).backward();
    EXPECT_LT(scope->stats().peakLiveBytes, 2000);
    EXPECT_VALUES(table.grad()(Slice{6, 10}, 0), 0, 2, 0, 1);
}

TEST(Tape, ALongChainNeedsNoDeepStack) {
    const NDArray x = leaf({1});
    const auto chain = [&] {
        NDArray y = x;
        for (int i = 0; i < 100'000; ++i) {
            y = -y;
        }
        return y;
    };
    chain();
    chain().backward();
    EXPECT_THAT(gradientOf(x), ElementsAre(1));
}

TEST(Tape, MayBeDroppedOnAnotherThread) {
    const NDArray x = ones({1024}).setRequiresGrad();
    const WorkspaceScope scope{"step"};
    std::thread{[loss = sum(exp(x))] {}}.join();
    EXPECT_EQ(scope->stats().liveBytes, 0U);
}

TEST(OwnOp, GetsItsSavedArraysAndHasBroadcastsUndone) {
    const NDArray a = leaf({2});
    const NDArray b = array({1.0f, 10.0f});
    const NDArray y =
        withGradient("times", stopGradient(a) * b, {a, b}, {b}, [](const Backward& pass) {
            EXPECT_TRUE(pass.needs(0));
            EXPECT_FALSE(pass.needs(1));
            EXPECT_ERROR(pass.saved(1), Error, "times saved 1 arrays");
            pass.give(0, pass.gradient() * pass.saved(0));
        });
    sum(y).backward();
    EXPECT_THAT(gradientOf(a), ElementsAre(11));
}

TEST(OwnOp, AGradientOfTheWrongShapeIsNamed) {
    const NDArray x = leaf({1, 2});
    const NDArray y = withGradient("odd", ones({}), {x}, {},
                                   [](const Backward& pass) { pass.give(0, ones({3})); });
    EXPECT_ERROR(y.backward(), Error,
                 "odd gave a gradient of shape (3,) for an input of shape (2,)");
}

TEST(OwnOp, AnExceptionPassesThroughAndLeavesRecordingOn) {
    const NDArray x = leaf({1});
    const NDArray y = withGradient("failing", ones({1}), {x}, {},
                                   [](const Backward&) { throw std::logic_error{"no"}; });
    EXPECT_THROW((y + x * x).backward(), std::logic_error);
    EXPECT_TRUE((x * 2).requiresGrad());
}

TEST(Tape, KeepsWhatAWrappedBufferHeldWhenItWasUsed) {
    const NDArray w = ones({2}).setRequiresGrad();
    std::array buffer{1.0F, 1.0F};
    const NDArray x = wrap(buffer.data(), {2});
    const NDArray first = sum(w * x);
    buffer.fill(10);
    const NDArray loss = first + matmul(w, x);
    buffer.fill(100);
    loss.backward();
    EXPECT_VALUES(w.grad(), 11, 11);
}

}  // namespace
}  // namespace nd
