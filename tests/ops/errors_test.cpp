// A wrong call names the op, the rule and the values that it received.

#include <nd/nd.hpp>

#include "support/checks.hpp"

#define EXPECT_REFUSED(call, text) EXPECT_ERROR(call, Error, text)

namespace nd::test {
namespace {

constexpr std::int64_t huge = std::int64_t{1} << 40;

class WrongCall : public ::testing::Test {
protected:
    NDArray x = ones({2, 3});
    NDArray number = ones({});
    NDArray flags = ones({2, 3}, DType::Bool);
    NDArray zero = zeros({1, 1}, DType::Int32);
};

// clang-format off
TEST_F(WrongCall, WithShapesThatDoNotFitNamesThem) {
    EXPECT_REFUSED(x + ones({2}), "add: the shapes (2, 3) and (2,) do not broadcast");
    EXPECT_REFUSED(ones({2}) > x, "greater: the shapes");
    EXPECT_REFUSED(allClose(x, ones({2})), "allClose: the shapes (2, 3) and (2,) do not broadcast");
    EXPECT_REFUSED(broadcastTo(x, {3}), "broadcastTo: the shape (2, 3) does not broadcast to (3,)");
    EXPECT_REFUSED(zeros({2, -1}), "zeros: the shape (2, -1) has a negative length");
    EXPECT_REFUSED(reshape(x, {4, -1}), "reshape: an array of shape (2, 3) has 6 elements, which do not make the shape (4, -1)");
    EXPECT_REFUSED(reshape(x, {-1, -1}), "reshape: only one length can be -1");
    EXPECT_REFUSED(reshape(x, {-2, -3}), "reshape: the shape (-2, -3) has a negative length");
    EXPECT_REFUSED(reshape(zeros({0}), {0, -1}), "do not make the shape (0, -1)");
    EXPECT_REFUSED(squeeze(x, 1), "squeeze: axis 1 of the shape (2, 3) does not have the length 1");
    EXPECT_REFUSED(split(x, 2, 1), "split: an axis of length 3 does not divide into 2 equal parts");
    EXPECT_REFUSED(split(x, 0), "does not divide into 0");
    EXPECT_REFUSED(diagonal(x[0]), "diagonal: the array needs at least 2 dimensions");
    EXPECT_REFUSED(tril(x[0]), "tril: the array needs at least 2 dimensions");
    EXPECT_REFUSED(nonzero(number), "nonzero: the array needs at least one dimension");
    EXPECT_REFUSED(x.item<float>(), "item: the array must have one element, but its shape is (2, 3)");
    EXPECT_REFUSED(max(zeros({0, 3}), 0), "max: there is no element to choose along the axes (0,) of the shape (0, 3)");
    EXPECT_REFUSED(argmin(zeros({0})), "argmin: there is no element");
}

TEST_F(WrongCall, OfAnAssemblySaysWhatDiffers) {
    EXPECT_REFUSED(concatenate({}), "concatenate: there must be at least one array");
    EXPECT_REFUSED(concatenate({x, ones({2, 2})}), "concatenate: the shapes (2, 3) and (2, 2) differ in more than axis 0");
    EXPECT_REFUSED(concatenate({x, x[0]}, 1), "differ in more than axis 1");
    EXPECT_REFUSED(stack({x, x[0]}), "stack: the shapes (2, 3) and (3,) differ");
    EXPECT_REFUSED(pad(x, -1, 0), "pad: the shape (2, 3) needs one width of 0 or more");
    EXPECT_REFUSED(pad(x, 0, {1, 1, 1}), "but got (1, 1, 1)");
    EXPECT_REFUSED(pad(zeros({0}), 1, 1, PadMode::Wrap), "pad: axis 0 is empty");
    EXPECT_REFUSED(tile(x, -1), "tile: an axis of length 3 cannot be repeated -1 times");
}

TEST_F(WrongCall, OfAProductOrANormalizationNamesTheShapes) {
    EXPECT_REFUSED(matmul(x, x), "matmul: inner dimensions differ: (2, 3) and (2, 3). Transpose the second argument?");
    EXPECT_REFUSED(matmul(x, number), "matmul: both arrays need a dimension");
    EXPECT_REFUSED(matmul(ones({2, 1, 1}), ones({3, 1, 1})), "matmul: the shapes (2,) and (3,) do not broadcast");
    EXPECT_REFUSED(linear(eye(2), x, ones({2})), "linear: the weight must have a shape (in, out) and the bias (out,), but they have (2, 3) and (2,)");
    EXPECT_REFUSED(layerNorm(x, {}, ones({2})), "scale and shift must have the shape (3,), but one has (2,)");
    EXPECT_REFUSED(layerNorm(x, {}, {}, -1), "layerNorm: epsilon must be 0 or more");
    EXPECT_REFUSED(crossEntropy(x, zero), "the logits have (2, 3) and the labels (1, 1)");
}

TEST_F(WrongCall, WithAnAxisOutOfRangeNamesIt) {
    EXPECT_REFUSED(sum(x, 2), "sum: axis 2 is out of range for 2 dimensions");
    EXPECT_REFUSED(mean(x, -3), "mean: axis -3 is out of range");
    EXPECT_REFUSED(max(x, SIZE_MAX), "max: axis 9223372036854775807 is out of range");
    EXPECT_REFUSED(var(x, {1, -1}), "var: axis 1 is repeated in (1, -1)");
    EXPECT_REFUSED(transpose(x, {0}), "transpose: the order (0,) must name each axis of the shape (2, 3)");
    EXPECT_REFUSED(transpose(x, {0, 0}), "transpose: axis 0 is repeated");
    EXPECT_REFUSED(swapAxes(x, 0, 2), "swapAxes: axis 2");
    EXPECT_REFUSED(moveAxis(x, 0, 2), "moveAxis: axis 2");
    EXPECT_REFUSED(expandDims(x, 3), "expandDims: axis 3");
    EXPECT_REFUSED(flip(x, 2), "flip: axis 2");
    EXPECT_REFUSED(slice(x, {}, 2), "slice: axis 2");
    EXPECT_REFUSED(splitAt(x, {}, 2), "splitAt: axis 2");
    EXPECT_REFUSED(split(zeros({0}), INT64_MAX), "parts are too many");
    EXPECT_REFUSED(concatenate({number}), "concatenate: axis 0 is out of range for 0 dimensions");
    EXPECT_REFUSED(stack({x}, 3), "stack: axis 3");
    EXPECT_REFUSED(roll(x, 1, 2), "roll: axis 2");
    EXPECT_REFUSED(repeat(x, 1, 2), "repeat: axis 2");
    EXPECT_REFUSED(cumsum(x, 2), "cumsum: axis 2");
    EXPECT_REFUSED(sort(number), "sort: axis -1");
    EXPECT_REFUSED(softmax(x, 2), "softmax: axis 2");
    EXPECT_REFUSED(take(x, zero, 2), "take: axis 2");
    EXPECT_REFUSED(gather(x, zero, 2), "gather: axis 2");
    EXPECT_REFUSED(scatter(x, zero, number, 2), "scatter: axis 2");
}

TEST_F(WrongCall, WithTheWrongDtypeNamesIt) {
    EXPECT_REFUSED(flags - ones({}, DType::Bool), "subtract: the operands are bool");
    EXPECT_REFUSED(-flags, "negative: the operands are bool");
    EXPECT_REFUSED(x & 1, "bitwiseAnd: the operands must be integers or bool, but they are float32");
    EXPECT_REFUSED(take(x, number), "take: the indices must be integers, but they are float32");
    EXPECT_REFUSED(take(x, flags), "To select by a mask, call extract");
    EXPECT_REFUSED(scatterAdd(zero, zero, number, 0), "scatterAdd: the values are float32, which an array of int32 cannot hold");
    EXPECT_REFUSED(crossEntropy(x, ones({2})), "crossEntropy: the labels must be integers");
    EXPECT_REFUSED(x.data<double>(), "data: the array holds float32, not float64");
    EXPECT_REFUSED(zero.setRequiresGrad(), "only floating arrays have gradients");
}

TEST_F(WrongCall, WithAPositionOutOfRangeNamesIt) {
    EXPECT_REFUSED(x(0, 3), "subscript: position 3 is out of range for axis 1, of length 3");
    EXPECT_REFUSED(x[-3], "position -3 is out of range");
    EXPECT_REFUSED(x[SIZE_MAX], "is out of range");
    EXPECT_REFUSED(x(0, 0, 0), "subscript: 3 subscripts are too many for the shape (2, 3)");
    EXPECT_REFUSED(x(ellipsis, ellipsis), "subscript: there can be only one ellipsis");
    EXPECT_REFUSED(x[Slice{.step = 0}], "the step of a slice must not be 0");
    EXPECT_REFUSED(take(x, array({0, 6})), "take: index 6 is out of range for an axis of length 6");
    EXPECT_REFUSED(take(x, array({INT64_MIN}), 0), "index -9223372036854775808 is out of range");
    EXPECT_REFUSED(take(zeros({0}), zero), "index 0 is out of range for an axis of length 0");
    EXPECT_REFUSED(gather(x, zero - 4, 1), "gather: index -4 is out of range");
    EXPECT_REFUSED(gather(x, zero[0], 1), "gather: the indices need as many dimensions as the array");
    EXPECT_REFUSED(gather(x, tile(zero, {3, 1}), 1), "gather: indices of shape (3, 1) do not match the shape (2, 3) along axis 0");
    EXPECT_REFUSED(scatter(x, zero + 2, number, 0), "scatter: index 2 is out of range");
    EXPECT_REFUSED(scatter(x, zero, ones({2}), 0), "scatter: the shape (2,) does not broadcast to (1, 3)");
    EXPECT_REFUSED(extract(flags[0], x), "extract: a mask of shape (3,) does not match");
    EXPECT_REFUSED(topk(x, 4), "topk: k is 4, but the axis has the length 3");
    EXPECT_REFUSED(topk(x, -1), "topk: k is -1");
    EXPECT_REFUSED(crossEntropy(x, array({0, -1})), "crossEntropy: label -1 is out of range for 3 classes");
}

TEST_F(WrongCall, WhoseResultOverflowsIsRefusedBeforeAnyWork) {
    const NDArray row = broadcastTo(number, {huge});
    const NDArray column = broadcastTo(number, {huge, 1});
    const NDArray longest = broadcastTo(flags(0, 0), {INT64_MAX});
    EXPECT_REFUSED(zeros({huge, huge}), "zeros: the size of a float32 array of shape (1099511627776, 1099511627776) overflows 64 bits");
    EXPECT_REFUSED(zeros({0, huge, huge}), "overflows 64 bits");
    EXPECT_REFUSED(eye(huge), "eye: the size");
    EXPECT_REFUSED(row + column, "add: the size");
    EXPECT_REFUSED(matmul(column, transpose(column)), "matmul: the size");
    EXPECT_REFUSED(broadcastTo(number, {huge, huge}), "broadcastTo: the size");
    EXPECT_REFUSED(reshape(zeros({0}), {huge, huge}), "reshape: the size");
    EXPECT_REFUSED(concatenate({longest, longest}), "concatenate: a length of the result overflows");
    EXPECT_REFUSED(pad(x, INT64_MAX, 1), "pad: a length of the result overflows");
    EXPECT_REFUSED(pad(x, huge, 0, PadMode::Edge), "pad: the size");
    EXPECT_REFUSED(repeat(x, INT64_MAX, 0), "repeat: an axis of length 2 cannot be repeated");
    EXPECT_REFUSED(tile(x, {huge, huge}), "tile: the size");
    EXPECT_REFUSED(take(column, zeros({0, huge}, DType::Int64), 1), "take: the size");
    EXPECT_ERROR(empty({huge, 1 << 20}), OutOfMemoryError, "empty:");
    EXPECT_EQ(repeat(zeros({0}), INT64_MAX, 0).shape(), Shape{0});
}

TEST_F(WrongCall, WhoseResultHasTooManyDimensionsNamesTheLimit) {
    const NDArray widest = ones({1, 1, 1, 1, 1, 1, 1, 1});
    EXPECT_REFUSED(expandDims(widest, 0), "expandDims: the result would have 9 dimensions, but an array can have at most 8");
    EXPECT_REFUSED(stack({widest}), "stack: the result would have 9");
    EXPECT_REFUSED(widest[newAxis], "subscript: the result would have 9");
    EXPECT_REFUSED(take(widest, zero, 0), "take: the result would have 9");
    EXPECT_REFUSED(extract(number, widest), "extract: the result would have 9");
    EXPECT_EQ(tile(widest(newAxis, 0), 2).size(), 2);
}

TEST_F(WrongCall, WithoutAnArraySaysSo) {
    const NDArray none;
    EXPECT_REFUSED(add(1, 2), "add: at least one operand must be an array");
    EXPECT_REFUSED(x + none, "add: the handle refers to no array");
    EXPECT_REFUSED(sum(none), "sum: the handle refers to no array");
    EXPECT_REFUSED(zerosLike(none), "zerosLike: the handle refers to no array");
    EXPECT_REFUSED(transpose(none, {1, 0}), "transpose: the handle refers to no array");
    EXPECT_REFUSED(swapAxes(none, 0, 1), "swapAxes: the handle refers to no array");
    EXPECT_REFUSED(moveAxis(none, 0, 1), "moveAxis: the handle refers to no array");
    EXPECT_REFUSED(expandDims(none, 1), "expandDims: the handle refers to no array");
    EXPECT_REFUSED(squeeze(none, 0), "squeeze: the handle refers to no array");
}
// clang-format on

}  // namespace
}  // namespace nd::test
