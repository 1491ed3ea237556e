#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

#include "cpu/gemm.hpp"
#include "cpu/kernels.hpp"
#include "cpu/team.hpp"

namespace nd::detail::cpu {
namespace {

Matrix<float> matrixAt(Extents batch, std::int64_t index, const Strided& operand) {
    const auto* data = static_cast<const float*>(operand.data);
    for (std::size_t axis = batch.size(); axis-- > 0; index /= batch[axis]) {
        data += index % batch[axis] * operand.strides[axis];
    }
    return {data, operand.strides[batch.size()], operand.strides[batch.size() + 1]};
}

void scaleAndMask(const AttentionCall& call, std::int64_t index, Interval rows, float* scores) {
    const std::array<std::int64_t, 2> shape{rows.size(), call.length};
    const std::array<std::int64_t, 2> compact{call.length, 1};
    std::array<std::int64_t, 2> maskStrides{};
    constexpr std::array<std::int64_t, 2> repeated{};
    float scale = call.scale;
    std::array<Strided, 3> in{Strided{scores, DType::Float32, compact.data()},
                              Strided{&scale, DType::Float32, repeated.data()}};
    if (call.mask.data != nullptr) {
        const Matrix<float> mask = matrixAt(call.batch, index, call.mask).from(rows.begin, 0);
        maskStrides = {mask.rowStride, mask.columnStride};
        in[2] = {const_cast<float*>(mask.data), DType::Float32, maskStrides.data()};
        map(MapOp::MultiplyAdd, DType::Float32, shape, in, in[0]);
    } else if (scale != 1) {
        map(MapOp::Multiply, DType::Float32, shape, std::span{in}.first(2), in[0]);
    }
}

/// `scores` has room for two matrices of these rows.
void attendRows(const AttentionCall& call, std::int64_t index, Interval rows, float* scores) {
    float* const weights = scores + rows.size() * call.length;
    gemm<float>({.rows = rows.size(),
                 .columns = call.length,
                 .depth = call.depth,
                 .a = matrixAt(call.batch, index, call.queries).from(rows.begin, 0),
                 .b = matrixAt(call.batch, index, call.keys),
                 .out = scores,
                 .outStride = call.length});
    scaleAndMask(call, index, rows, scores);
    softmax(SoftmaxKind::Plain, {rows.size(), call.length, 1}, {scores, DType::Float32}, weights);
    for (std::int64_t row = 0; call.nanToZero && row < rows.size(); ++row) {
        if (std::isnan(weights[row * call.length])) {
            std::fill_n(weights + row * call.length, call.length, 0.0f);
        }
    }
    gemm<float>({.rows = rows.size(),
                 .columns = call.columns,
                 .depth = call.length,
                 .a = {weights, call.length, 1},
                 .b = matrixAt(call.batch, index, call.values),
                 .out = call.out + (index * call.rows + rows.begin) * call.columns,
                 .outStride = call.columns});
}

}  // namespace

void attend(const AttentionCall& call, Scratch& scratch) {
    std::int64_t count = 1;
    for (const std::int64_t extent : call.batch) {
        count *= extent;
    }
    // Enough rows to repay packing the keys and values, and few enough to stay in cache.
    constexpr std::int64_t mostRows = 12 * gemmTileRows;
    const std::int64_t blocks = partsOf(call.rows, mostRows);
    const std::int64_t room = 2 * std::min(call.rows, mostRows) * call.length;
    const Team team{std::min(count * blocks, threadsForProducts(count, call.rows, call.length,
                                                                call.depth + call.columns))};
    auto* const scores = takeElements<float>(scratch, team.size() * room);
    team.share(count * blocks, [&](std::int64_t begin, std::int64_t end, int member) {
        for (std::int64_t i = begin; i < end; ++i) {
            attendRows(call, i / blocks, partOf(call.rows, gemmTileRows, i % blocks, blocks),
                       scores + member * room);
        }
    });
}

}  // namespace nd::detail::cpu
