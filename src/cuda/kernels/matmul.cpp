#include <algorithm>
#include <climits>

#include "cuda/kernels/products.hpp"
#include "cuda/kernels/tiles.hpp"

namespace nd::detail::cuda {
namespace {

ProductSizes sizesOf(const MatmulCall& call) {
    return {Walk<1>{call.batch, {}}.count, call.rows, call.columns, call.depth};
}

void matmulIntegers(const KernelStream& stream, const MatmulCall& call) {
    using T = std::uint64_t;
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

template <class T, int leastSide, bool leftAlongDepth, bool rightAlongDepth>
void matmulStrided(const KernelStream& stream, const MatmulCall& call, ProductSizes sizes,
                   const Epilogue& epilogue, Scratch& scratch) {
    const std::int64_t* const a = call.a.strides + call.batch.size();
    const std::int64_t* const b = call.b.strides + call.batch.size();
    matmulInTiles<T, leastSide>(
        stream, sizes,
        Matrices<T, leftAlongDepth>{
            call.a.data, {call.batch, {call.a.strides}}, call.rows, a[0], call.depth, a[1]},
        Matrices<T, rightAlongDepth>{
            call.b.data, {call.batch, {call.b.strides}}, call.columns, b[1], call.depth, b[0]},
        epilogue, scratch, columnSumsOf(call.sums));
}

/// Any of the tiled kernels is right for any strides. This picks the one whose loads are of
/// neighbours, except for two transposed operands, which are rare.
auto tiledKernelFor(const MatmulCall& call) {
    const std::int64_t* const a = call.a.strides + call.batch.size();
    const std::int64_t* const b = call.b.strides + call.batch.size();
    if (call.out.dtype == DType::Float64) {
        return matmulStrided<double, 64, true, false>;
    }
    if (b[0] == 1 && (b[1] != 1 || call.columns == 1)) {
        return matmulStrided<float, 16, true, true>;
    }
    return a[0] == 1 && a[1] != 1 ? matmulStrided<float, 16, false, false>
                                  : matmulStrided<float, 16, true, false>;
}

/// A compact copy of a batch of matrices, in some dtype. It is column-major if they are.
class Converted {
public:
    Converted(const KernelStream& stream, Extents batch, std::array<std::int64_t, 2> sides,
              const Strided& x, DType dtype, Scratch& scratch) {
        const std::size_t rank = batch.size();
        const bool byColumns = x.strides[rank] == 1 && x.strides[rank + 1] != 1;
        std::array<std::int64_t, maxRank + 2> shape{};
        std::ranges::copy(sides, std::ranges::copy(batch, shape.begin()).out);
        std::int64_t size = 1;
        for (std::size_t i = rank + 2; i-- > 0;) {
            const std::size_t axis = byColumns && i >= rank ? 2 * rank + 1 - i : i;
            strides_[axis] = size;
            size *= shape[axis];
        }
        copy_ = {scratch.take(static_cast<std::size_t>(size) * itemSize(dtype)), dtype,
                 strides_.data()};
        stream.copy({shape.data(), rank + 2}, x, copy_);
    }
    Converted(const Converted&) = delete;
    Converted& operator=(const Converted&) = delete;

    const Strided& strided() const { return copy_; }

private:
    std::array<std::int64_t, maxRank + 2> strides_{};
    Strided copy_;
};

/// Describes a batch of row-major matrices where they lie, or else a compact copy in this dtype.
/// Such a matrix is its own transpose in column-major order, so that is what the result describes.
BlasMatrices forLibrary(const KernelStream& stream, Extents batch, std::int64_t rows,
                        std::int64_t columns, const Strided& x, DType dtype, Scratch& scratch) {
    const Walk<1> matrices{batch, {x.strides}};
    const std::int64_t step = matrices.dimensions[0].strides[0];
    const std::int64_t down = x.strides[batch.size()];
    const std::int64_t across = x.strides[batch.size() + 1];
    for (const bool transposed : {false, true}) {
        const std::int64_t lines = transposed ? columns : rows;
        const std::int64_t length = transposed ? rows : columns;
        const std::int64_t between = transposed ? across : down;
        const std::int64_t leading = lines == 1 ? length : between;
        if (x.dtype == dtype && matrices.rank <= 1 && step >= 0 &&
            (length == 1 || (transposed ? down : across) == 1) && leading >= length &&
            leading <= INT_MAX) {
            return {static_cast<std::byte*>(x.data), transposed, static_cast<int>(leading), step};
        }
    }
    const Converted copy{stream, batch, {rows, columns}, x, dtype, scratch};
    return forLibrary(stream, batch, rows, columns, copy.strided(), dtype, scratch);
}

template <class T>
void finishAs(const KernelStream& stream, const Epilogue& epilogue, std::int64_t rows,
              std::int64_t columns) {
    const Finisher<T> finisher{epilogue, {1, rows, columns}};
    const Divisor quads{partsOf(columns, 4)};
    forEach(stream, rows * quads.length(), [=] ND_DEVICE(std::int64_t row) {
        const std::int64_t column = 4 * quads.splitOff(row);
        finisher.finish(0, row, column, finisher.placeOf(0, row, column).read(epilogue.out));
    });
}

bool matmulByLibrary(const KernelStream& stream, const MatmulCall& call, ProductSizes sizes,
                     DType operands, const Epilogue& epilogue, Scratch& scratch) {
    // What cuBLAS leaves to a kernel of nd's. Its GELU is an approximation, and its ReLU does not
    // promise to keep a NaN.
    const Epilogue rest{
        epilogue.out,
        isAligned(epilogue.bias) && operands == call.out.dtype ? nullptr : epilogue.bias, nullptr,
        epilogue.activation, epilogue.combiner};
    // The transpose of a product is that of the transposes, in reverse order.
    const Gemm gemm{
        .dtype = call.out.dtype,
        .batch = static_cast<int>(sizes.batch),
        .m = static_cast<int>(call.columns),
        .n = static_cast<int>(call.rows),
        .k = static_cast<int>(call.depth),
        .a = forLibrary(stream, call.batch, call.depth, call.columns, call.b, operands, scratch),
        .b = forLibrary(stream, call.batch, call.rows, call.depth, call.a, operands, scratch),
        .c = static_cast<std::byte*>(epilogue.out),
        .bias = rest.bias == nullptr ? epilogue.bias : nullptr,
        .added = epilogue.residual,
        .operands = operands};
    if (!stream.tryGemm(gemm, scratch)) {
        return false;
    }
    if (rest.bias != nullptr || rest.activation || !rest.combiner.isIdle()) {
        finishInPlace(stream, call.out.dtype, rest, sizes.batch * call.rows, call.columns);
    }
    return true;
}

/// Whether cuBLAS can be told the sizes. Some of its kernels put the batch on an axis of the grid
/// that ends at 65,535.
bool fitsLibrary(ProductSizes sizes) {
    const auto [least, most] = std::minmax({sizes.batch, sizes.rows, sizes.columns, sizes.depth});
    return least > 0 && most <= INT_MAX && sizes.batch <= 65'535;
}

/// Gives operands of one dtype of 16 bits to tensor cores, and widens any others. A small product
/// of float32 stays as it is, since rounding would take two more launches.
void matmulNarrow(const KernelStream& stream, MatmulCall call, const Epilogue& epilogue,
                  Scratch& scratch) {
    constexpr DType wide = DType::Float32;
    const ProductSizes sizes = sizesOf(call);
    const auto typeOf = [&](const Strided& x) { return x.dtype == wide ? call.operands : x.dtype; };
    const bool areWide = call.a.dtype == wide && call.b.dtype == wide;
    if (typeOf(call.a) == typeOf(call.b) && fitsLibrary(sizes) && !(areWide && suitsTiles(sizes)) &&
        matmulByLibrary(stream, call, sizes, typeOf(call.a), epilogue, scratch)) {
        return;
    }
    std::optional<Converted> a;
    std::optional<Converted> b;
    if (call.a.dtype != wide) {
        call.a =
            a.emplace(stream, call.batch, std::array{call.rows, call.depth}, call.a, wide, scratch)
                .strided();
    }
    if (call.b.dtype != wide) {
        call.b = b.emplace(stream, call.batch, std::array{call.depth, call.columns}, call.b, wide,
                           scratch)
                     .strided();
    }
    call.operands = wide;
    matmulWithEpilogue(stream, call, epilogue, scratch);
}

bool sharesLaunchWithSums(const MatmulCall& call) {
    const ProductSizes sizes = sizesOf(call);
    return !call.isNarrow() && fitsLibrary(sizes) && suitsTiles(sizes) &&
           call.sums.lanes.inner > 1 && columnSumsOf(call.sums).parts.length() == 1;
}

}  // namespace

void finishInPlace(const KernelStream& stream, DType dtype, const Epilogue& epilogue,
                   std::int64_t rows, std::int64_t columns) {
    (dtype == DType::Float32 ? finishAs<float> : finishAs<double>)(stream, epilogue, rows, columns);
}

void matmulWithEpilogue(const KernelStream& stream, const MatmulCall& call,
                        const Epilogue& epilogue, Scratch& scratch) {
    const ProductSizes sizes = sizesOf(call);
    if (call.isNarrow()) {
        matmulNarrow(stream, call, epilogue, scratch);
    } else if (!fitsLibrary(sizes) || (call.out.dtype == DType::Float32 && suitsTiles(sizes)) ||
               !matmulByLibrary(stream, call, sizes, call.out.dtype, epilogue, scratch)) {
        tiledKernelFor(call)(stream, call, sizes, epilogue, scratch);
    }
}

void KernelStream::matmul(const MatmulCall& call, Scratch& scratch) const {
    if (call.out.dtype == DType::Int64) {
        matmulIntegers(*this, call);
        return;
    }
    void* const out = call.out.data;
    MatmulCall product = call;
    if (call.sums.in != nullptr && !sharesLaunchWithSums(call)) {
        reduce(ReduceOp::Sum, DType::Float32, call.sums.lanes,
               Compact{const_cast<void*>(call.sums.in), DType::Float32}, call.sums.out, scratch);
        product.sums = {};
    }
    matmulWithEpilogue(*this, product,
                       {out, call.bias, call.accumulate ? out : nullptr, call.activation,
                        Combiner{call.combination}},
                       scratch);
}

}  // namespace nd::detail::cuda
