// Tables of ops, each of which is saved as a layer of its own.

#include <limits>

#include "export_fixture.hpp"
#include "support/errors.hpp"

namespace nd {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double notANumber = std::numeric_limits<double>::quiet_NaN();

#define OF(...) []([[maybe_unused]] X x, [[maybe_unused]] X y) -> NDArray { return __VA_ARGS__; }
#define UNARY(op) #op, OF(op(x))
#define BINARY(op) #op, OF(op(x, y))

// clang-format off
TEST_F(Export, KeepsFloatingFunctionsAtZeroInfinityAndNan) {
    const NDArray numbers =
        array({0.0, 0.1, -0.5, 1.0, -1.0, 2.5, -3.0, 0.75, infinity, -infinity, notANumber});
    for (const DType dtype : {Float32, Float64, Float16, BFloat16}) {
        checkFunctions({
            {UNARY(negative)}, {UNARY(abs)}, {UNARY(sign)}, {UNARY(square)}, {UNARY(floor)},
            {UNARY(ceil)}, {UNARY(round)}, {UNARY(trunc)}, {UNARY(reciprocal)}, {UNARY(sqrt)},
            {UNARY(exp)}, {UNARY(expm1)}, {UNARY(log)}, {UNARY(log1p)}, {UNARY(log2)},
            {UNARY(log10)}, {UNARY(sin)}, {UNARY(cos)}, {UNARY(tanh)}, {UNARY(relu)},
            {UNARY(sigmoid)}, {UNARY(softplus)}, {UNARY(leakyRelu)}, {UNARY(elu)}, {UNARY(isNan)},
            {UNARY(isInf)}, {UNARY(isFinite)}, {UNARY(logicalNot)},
            {BINARY(add)}, {BINARY(subtract)}, {BINARY(multiply)}, {BINARY(divide)},
            {BINARY(floorDivide)}, {BINARY(remainder)}, {BINARY(power)}, {BINARY(maximum)},
            {BINARY(minimum)}, {BINARY(equal)}, {BINARY(notEqual)}, {BINARY(less)},
            {BINARY(greaterEqual)}, {BINARY(logicalXor)},
            {"slopes", OF(leakyRelu(x, y))}, {"alphas", OF(elu(x, y))},
            {"clip", OF(clip(x, -1, 2))}, {"bounds", OF(clip(x, y, 2))},
            {"where", OF(where(x, y, 7))},
        }, allPairs(numbers, dtype));
    }
    checkFunctions({
        {UNARY(tan)}, {UNARY(arcsin)}, {UNARY(arccos)},
        {UNARY(arctan)}, {UNARY(sinh)}, {UNARY(cosh)}, {BINARY(arctan2)},
        {"erf", OF(erf(where(isNan(x), 0, x)))},  // ONNX Runtime's gives a number for NaN
        {"arctan2_negated", OF(arctan2(-x, -y))},
        {"expm1_near_0", OF(expm1(x * 1e-10f))}, {"log1p_near_0", OF(log1p(x * 1e-10f))},
        {"log1p_small", OF(log1p(x * 1e-6f))},
    }, allPairs(numbers, Float32));
}

TEST_F(Export, KeepsIntegerArithmeticAtZeroAndAtTheEndsOfItsRange) {
    const NDArray numbers = array({0, 1, -1, 2, -2, 7, -7, 100, -128, INT32_MIN, INT32_MAX});
    for (const DType dtype : {Int64, Int32, Int16, Int8, UInt8}) {
        checkFunctions({
            {UNARY(negative)}, {UNARY(abs)}, {UNARY(sign)}, {UNARY(square)}, {UNARY(relu)},
            {BINARY(add)}, {BINARY(multiply)}, {BINARY(divide)}, {BINARY(floorDivide)},
            {BINARY(remainder)}, {BINARY(maximum)}, {BINARY(less)}, {BINARY(equal)},
            {"by_3", OF(floorDivide(x, 3))}, {"clip", OF(clip(x, 1, 50))},
            {"power", OF(power(clip(x, 0, 3) - 1, remainder(y, 4) - 1 + (x == 0)))},
            {"where", OF(where(x < y, x, y))}, {"mixed", OF(x + astype(y, Float32))},
            {UNARY(bitwiseNot)}, {BINARY(bitwiseAnd)}, {BINARY(bitwiseXor)},
        }, allPairs(numbers, dtype));
    }
    checkFunctions({
        {BINARY(maximum)}, {BINARY(minimum)}, {BINARY(less)}, {BINARY(equal)}, {BINARY(bitwiseOr)},
        {UNARY(bitwiseNot)}, {"where", OF(where(x, y, logicalNot(y)))},
    }, allPairs(array({0, 1, 1}), Bool));
}

TEST_F(Export, KeepsContractionsAndComposedFunctions) {
    checkFunctions({
        {"einsum", OF(einsum("bij,bkj->bki", {x + y, x * y}))}, {"tensordot", OF(tensordot(x, y[0], {2}, {1}))},
        {"kron", OF(kron(x[0], y[0]))}, {"cross", OF(linalg::cross(x, y))}, {BINARY(vecdot)},
        {"trace", OF(linalg::trace(x))}, {"vectorNorm", OF(linalg::vectorNorm(x, 3, -1))},
        {UNARY(arcsinh)}, {UNARY(exp2)}, {UNARY(cbrt)}, {BINARY(hypot)}, {BINARY(logaddexp)},
        {BINARY(fmod)}, {UNARY(diff)}, {"nanmean", OF(nanmean(x, -1))},
    }, batches({{-1, 4, 3}, {-1, 4, 3}}, Float32));
}

TEST_F(Export, RefusesDecompositionsAndTransforms) {
    Graph graph;
    graph.addInput("x").addLayer("inverse", [](const LayerCall& call) { return linalg::inv(call.input()); });
    EXPECT_ERROR(onnx::save(file, graph, {eye(3)}), Error, "inverse");
    graph.addLayer("spectrum", [](const LayerCall& call) { return abs(fft::rfft(call.input())); });
    EXPECT_ERROR(onnx::save(file, graph, {eye(3)}), Error, "an array of complex64");
}

TEST_F(Export, KeepsViewsCopiesAndIndexing) {
    for (const DType dtype : {Float32, Float16, Int16, Bool}) {
        checkFunctions({
            {"identity", OF(x)}, {UNARY(ravel)}, {UNARY(transpose)}, {UNARY(flip)}, {UNARY(tril)},
            {"reshape", OF(reshape(x, {x.shape()[0], 2, -1}))},
            {"moveAxis", OF(moveAxis(x, 0, -1))},
            {"squeeze", OF(squeeze(expandDims(x, {1, -1}), {1}))},
            {"broadcastTo", OF(broadcastTo(x, {2, x.shape()[0], 4, 6}))},
            {"subscripts", OF(x(Slice{}, -1, newAxis, Slice{4, 0, -2}))},
            {"positions", OF(x(ellipsis, 1, 2))},
            {"before_first", OF(x(ellipsis, Slice{-9, {}, -1}))},
            {"diagonal", OF(diagonal(x, 3))}, {"lower_diagonal", OF(diagonal(x, -1))},
            {"split", OF(split(x, 3, 2)[1])}, {"splitAt", OF(splitAt(x, {1, 3}, 1)[2])},
            {"concatenate", OF(concatenate({x, astype(y, Float32)}, -1))},
            {"stack", OF(stack({x, y}, -1))}, {"tile", OF(tile(x, {2, 1, 3}))},
            {"repeat", OF(repeat(x, 2, 1))}, {"roll", OF(roll(x, 2, -1))}, {"triu", OF(triu(x, 1))},
            {"pad", OF(pad(x, {0, 1, 2}, {1, 0, 3}, PadMode::Constant, 1))},
            {"edge", OF(pad(x, {0, 1, 2}, {0, 5, 3}, PadMode::Edge))},
            {"reflect", OF(pad(x, {0, 1, 2}, {0, 0, 3}, PadMode::Reflect))},
            {"reflect_far", OF(pad(x, {0, 9, 0}, {0, 4, 1}, PadMode::Reflect))},
            {"wrap", OF(pad(x, {0, 1, 2}, {0, 0, 3}, PadMode::Wrap))},
            {"wrap_far", OF(pad(x, {0, 9, 0}, {0, 5, 1}, PadMode::Wrap))},
            {"take", OF(take(x, astype(array({-1, 0, 2, 2}), Int8), 1))},
            {"take_flat", OF(take(x, array({5, -1})))},
            {"takeAt", OF(takeAt(x, {array({0, 3}), array({-1, 2})}, 1))},
            {"putAt", OF(putAt(x, {array({0, 3}), array({-1, 2})}, y(Slice{}, 0, Slice{0, 2}), 1))},
            {"gather", OF(gather(x, argsort(y), -1))},
            {"gather_broadcast", OF(gather(x, reshape(array({3, -4}), {1, 2, 1}), 1))},
            {"gather_from_one", OF(gather(x(Slice{}, Slice{0, 1}), argsort(y), 2))},
            {"scatter", OF(scatter(x, argsort(y), y, 2))},
            {"scatter_twice", OF(scatter(x, reshape(array({1, 1}), {1, 2, 1}), y(Slice{}, Slice{0, 2}), 1))},
        }, batches({{-1, 4, 6}, {-1, 4, 6}}, dtype));
    }
}

TEST_F(Export, KeepsReductionsAndProducts) {
    for (const DType dtype : {Float32, Float64, Float16, Int32, UInt8}) {
        checkFunctions({
            {UNARY(sum)}, {UNARY(mean)}, {UNARY(max)}, {UNARY(argmin)}, {UNARY(cumsum)},
            {UNARY(sort)}, {UNARY(norm)}, {UNARY(softmax)},
            {"sum_kept", OF(sum(x, {0, 2}, KeepDims::Yes))}, {"prod", OF(prod(x, 1))},
            {"mean_of_batch", OF(mean(x, 0))}, {"min", OF(min(x, -1))}, {"stddev", OF(stddev(x, 1))},
            {"var", OF(var(x, {0, 2}, KeepDims::No, 1))}, {"argmax", OF(argmax(x, 1))},
            {"argmax_of_two", OF(argmax(x, {0, 2}, KeepDims::Yes))},
            {"any", OF(any(x > 1, 1))}, {"all", OF(all(x > 0, 1))}, {"count", OF(sum(x > y, 2))},
            {"logsumexp", OF(logsumexp(x, 2))}, {"logSoftmax", OF(logSoftmax(x, 1))},
            {"argsort", OF(argsort(x, 1, Order::Descending))}, {"topk", OF(topk(x, 2).values)},
            {"scatterAdd", OF(scatterAdd(x, astype(y > 0, Int32), y, 1))},
            {"matmul", OF(matmul(x, swapAxes(y, 1, 2)))}, {"by_vector", OF(matmul(x, y(0, 0)))},
            {"halved_product", OF(matmul(x * 0.5, swapAxes(y, 1, 2)) * 0.5)},
            {"outer", OF(outer(x(0, 0), y(0, 1)))}, {"layerNorm", OF(layerNorm(x))},
        }, batches({{-1, 4, 6}, {-1, 4, 6}}, dtype));
    }
}

/// Keys 1 and 4 have values that are not finite.
NDArray spoiled(X values) {
    return values + astype(reshape(array({0.0, notANumber, 0.0, 0.0, -infinity}), {5, 1}), DType::Float32);
}

TEST_F(Export, HiddenKeysDoNotCountAndRowsThatSeeNothingAreZero) {
    checkFunctions({
        {"attention", OF(attention(x, y, y * 2, {.heads = 2, .scale = 0.3}))},
        {"shared_keys", OF(attention(x, y[0], y[0], {.heads = 4}))},
        {"causal_cache", OF(attention(x, y, spoiled(y), {.causal = true}))},
        {"causal_late", OF(attention(x, y(Slice{}, Slice{3}), spoiled(y)(Slice{}, Slice{3}), {.causal = true}))},
        {"causal_self", OF(attention(y, y, spoiled(y), {.heads = 2, .causal = true}))},
        {"key_mask", OF(attention(x, spoiled(y), spoiled(y), {.heads = 2, .mask = array({1, 0, 1, 1, 0}) > 0}))},
        {"padding", OF(attention(x, y, spoiled(y), {.mask = y(ellipsis, newAxis, Slice{}, 0) > 0.5, .causal = true}))},
        {"pair_mask", OF(attention(x, y, spoiled(y), {.heads = 2, .mask = x(ellipsis, Slice{0, 5}) > 0.5}))},
        {"row_mask", OF(attention(x, y, spoiled(y), {.mask = x(ellipsis, Slice{0, 1}) > 0}))},
    }, batches({{-1, 4, 8}, {-1, 5, 8}}));
}
// clang-format on

}  // namespace
}  // namespace nd
