#include <algorithm>
#include <climits>

#include "cuda/kernels/products.hpp"
#include "cuda/kernels/walk.hpp"

namespace nd::detail::cuda {
namespace {

/// For what cuBLAS does not take: integers, no depth, and sizes beyond an int.
template <class T>
void multiplyDirectly(const KernelStream& stream, const MatmulCall& call) {
    const Walk<2> batch{call.batch, {call.a.strides, call.b.strides}};
    const std::size_t rank = call.batch.size();
    const std::int64_t aRow = call.a.strides[rank];
    const std::int64_t aColumn = call.a.strides[rank + 1];
    const std::int64_t bRow = call.b.strides[rank];
    const std::int64_t bColumn = call.b.strides[rank + 1];
    forEach(stream, batch.count * call.rows * call.columns, [=] ND_DEVICE(std::int64_t i) {
        std::int64_t matrix = i;
        const std::int64_t column = splitOff(matrix, call.columns);
        const std::int64_t row = splitOff(matrix, call.rows);
        const auto starts = batch.at(matrix);
        T sum = call.accumulate ? load<T>(call.out.data, i) : 0;
        sum += call.bias != nullptr ? load<T>(call.bias, column) : 0;
        for (std::int64_t k = 0; k < call.depth; ++k) {
            sum += load<T>(call.a.data, starts[0] + row * aRow + k * aColumn) *
                   load<T>(call.b.data, starts[1] + k * bRow + column * bColumn);
        }
        store(call.out.data, i, sum);
    });
}

}  // namespace

BlasMatrices Products::prepare(Extents batch, std::int64_t rows, std::int64_t columns,
                               const Strided& x) const {
    const Walk<1> matrices{batch, {x.strides}};
    const std::int64_t step = matrices.dimensions[0].strides[0];
    const std::int64_t down = x.strides[batch.size()];
    const std::int64_t across = x.strides[batch.size() + 1];
    for (const bool transposed : {false, true}) {
        const std::int64_t lines = transposed ? columns : rows;
        const std::int64_t length = transposed ? rows : columns;
        const std::int64_t between = transposed ? across : down;
        const std::int64_t leading = lines == 1 ? length : between;
        if (matrices.rank <= 1 && step >= 0 && (length == 1 || (transposed ? down : across) == 1) &&
            leading >= length && leading <= INT_MAX) {
            return {static_cast<std::byte*>(x.data), transposed, static_cast<int>(leading), step};
        }
    }
    std::array<std::int64_t, maxRank + 2> shape{};
    std::array<std::int64_t, maxRank + 2> strides{};
    std::ranges::copy(batch, shape.begin());
    shape[batch.size()] = rows;
    shape[batch.size() + 1] = columns;
    std::int64_t size = 1;
    for (std::size_t axis = batch.size() + 2; axis-- > 0; size *= shape[axis]) {
        strides[axis] = size;
    }
    std::byte* const copy = scratch_.take(static_cast<std::size_t>(size) * itemSize(x.dtype));
    stream_.copy({shape.data(), batch.size() + 2}, x, {copy, x.dtype, strides.data()});
    return {copy, false, static_cast<int>(columns), rows * columns};
}

void Products::multiply(DType dtype, Sizes sizes, BlasMatrices a, BlasMatrices b, BlasMatrices out,
                        bool accumulate) {
    work_ = work_ != nullptr ? work_ : takeAligned(scratch_, Gemm::workBytes);
    stream_.gemm({.dtype = dtype,
                  .batch = static_cast<int>(sizes.batch),
                  .m = static_cast<int>(sizes.columns),
                  .n = static_cast<int>(sizes.rows),
                  .k = static_cast<int>(sizes.depth),
                  .a = b,
                  .b = a,
                  .c = out,
                  .accumulate = accumulate,
                  .work = work_});
}

void KernelStream::matmul(const MatmulCall& call, Scratch& scratch) const {
    const DType dtype = call.out.dtype;
    const std::int64_t count = Walk<1>{call.batch, {}}.count;
    const auto [least, most] = std::minmax({count, call.rows, call.columns, call.depth});
    if (dtype == DType::Int64) {
        multiplyDirectly<std::uint64_t>(*this, call);
        return;
    }
    if (least == 0 || most > INT_MAX) {
        (dtype == DType::Float32 ? multiplyDirectly<float> : multiplyDirectly<double>)(*this, call);
        return;
    }
    Products products{*this, scratch};
    const BlasMatrices a = products.prepare(call.batch, call.rows, call.depth, call.a);
    const BlasMatrices b = products.prepare(call.batch, call.depth, call.columns, call.b);
    if (call.bias != nullptr) {
        const std::array shape{count * call.rows, call.columns};
        const std::array<std::int64_t, 2> repeated{0, 1};
        const std::array<std::int64_t, 2> compact{call.columns, 1};
        const std::array operands{Strided{const_cast<void*>(call.bias), dtype, repeated.data()},
                                  Strided{call.out.data, dtype, compact.data()}};
        call.accumulate ? map(MapOp::Add, dtype, shape, operands, operands[1])
                        : copy(shape, operands[0], operands[1]);
    }
    products.multiply(dtype, {count, call.rows, call.columns, call.depth}, a, b,
                      {static_cast<std::byte*>(call.out.data), false,
                       static_cast<int>(call.columns), call.rows * call.columns},
                      call.accumulate || call.bias != nullptr);
}

}  // namespace nd::detail::cuda
