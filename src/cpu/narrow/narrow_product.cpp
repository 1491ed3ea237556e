// A block of each operand is converted at a time, so that the copies stay in the cache.

#include "cpu/narrow/narrow_product.hpp"

#include <algorithm>

#include "cpu/copy/copy.hpp"
#include "cpu/elementwise/row_map.hpp"
#include "cpu/matmul/gemm.hpp"
#include "cpu/matmul/gemm_panels.hpp"
#include "cpu/narrow/instructions.hpp"
#include "cpu/narrow/pair_panels.hpp"
#include "cpu/threads/team.hpp"

namespace nd::detail::cpu {
namespace {

/// With no more rows, a block of `b` is used once it is converted. More repay packing it.
constexpr std::int64_t thinRows = 24;

/// The largest blocks for more rows.
constexpr std::int64_t blockRows = 16 * gemmTileRows;
constexpr std::int64_t blockColumns = 256;
constexpr std::int64_t blockDepth = 256;

/// A block of `b` for few rows, which stays in the level-1 cache, and its longest side.
constexpr std::int64_t thinElements = 4096;
constexpr std::int64_t thinLength = 512;

constexpr std::int64_t wholeLines(std::int64_t floats) {
    return partsOf(floats, 16) * 16;
}

/// The floats in each part of the work area. None shrinks as a size grows.
struct WorkParts {
    WorkParts(std::int64_t rows, std::int64_t columns, std::int64_t depth)
        : ofA(wholeLines(std::max(std::min(rows, blockRows) * std::min(depth, blockDepth),
                                  std::min(rows, thinRows) * std::min(depth, thinLength)))),
          ofB(wholeLines(std::max(std::min(columns * depth, thinElements),
                                  rows > thinRows ? gemmPanelWidth() * deepest(depth) : 0))),
          panels(rows > thinRows
                     ? wholeLines(Panels{deepest(depth), std::min(columns, blockColumns)}.size())
                     : 0) {}

    static std::int64_t deepest(std::int64_t depth) { return std::min(depth + 1, blockDepth); }

    /// Pairs take room beside the floats that they are made from.
    std::int64_t total() const { return 2 * (ofA + ofB) + panels; }

    std::int64_t ofA;
    std::int64_t ofB;
    std::int64_t panels;
};

/// Writes a block as float32, in rows that are `stride` apart.
void convertRows(const FloatMatrix& x, BlockSize size, DType operands, RowsOf<float> to) {
    const bool rounds = x.dtype == DType::Float32 && operands != DType::Float32;
    const bool isAdjacent = x.plane.columnStride == bytesOf(x.dtype);
    if (isAdjacent && x.plane.rowStride == size.columns * bytesOf(x.dtype) &&
        to.stride == size.columns) {
        size = {1, size.rows * size.columns};
    }
    const Plane out = to;
    if (!rounds || !isAdjacent) {
        findCopy(x.dtype, DType::Float32, x.plane, out)(size, x.plane, out);
    }
    if (rounds) {
        findRounding(operands)(size, isAdjacent ? x.plane : out, out);
    }
}

/// A block as float32, with a stride of 1 where `x` has it. It is a copy in `room` if need be.
Matrix<float> converted(const FloatMatrix& x, BlockSize size, DType operands, float* room) {
    if (x.isColumnMajor()) {
        return converted(x.transposed(), {size.columns, size.rows}, operands, room).transposed();
    }
    if (x.dtype == DType::Float32 && operands == DType::Float32 && x.plane.columnStride == 4) {
        return {x.plane.at<float>(0), x.plane.rowStride / 4, 1};
    }
    convertRows(x, size, operands, {room, size.columns});
    return {room, size.columns, 1};
}

/// As `gemmOnPanels`, for an `a` of any strides.
void multiplyEachPanel(const Product<float>& product) {
    const std::int64_t width = gemmPanelWidth();
    for (std::int64_t j = 0; j < product.columns; j += width) {
        Product<float> strip = product.withColumns({j, std::min(j + width, product.columns)});
        strip.b = {product.b.data + j * product.depth, width, 1};
        gemm(GemmMethod::InPlace, strip);
    }
}

class BlockedProduct {
public:
    BlockedProduct(const Product<float>& product, const FloatMatrix& a, const FloatMatrix& b,
                   DType operands, float* work)
        : product_(product),
          a_(a),
          b_(b),
          operands_(operands),
          parts_(product.rows, product.columns, product.depth),
          ofA_(work),
          ofB_(ofA_ + 2 * parts_.ofA),
          panels_(ofB_ + 2 * parts_.ofB) {}

    void runThin() const {
        const std::int64_t along =
            std::min(b_.isColumnMajor() ? product_.depth : product_.columns, thinLength);
        const std::int64_t across = std::min(thinElements / along, thinLength);
        const std::int64_t deepest = b_.isColumnMajor() ? along : across;
        const std::int64_t widest = b_.isColumnMajor() ? across : along;
        for (std::int64_t k = 0; k < product_.depth; k += deepest) {
            const Product<float> slab =
                product_.withDepth({k, std::min(k + deepest, product_.depth)});
            const Matrix<float> a =
                converted(a_.from(0, k), {slab.rows, slab.depth}, operands_, ofA_);
            for (std::int64_t j = 0; j < slab.columns; j += widest) {
                Product<float> block = slab.withColumns({j, std::min(j + widest, slab.columns)});
                block.a = a;
                block.b = converted(b_.from(k, j), {block.depth, block.columns}, operands_, ofB_);
                gemm(block);
            }
        }
    }

    void runOnPanels() const {
        const auto isBFloat16 = [&](const FloatMatrix& x) {
            return (x.dtype == DType::Float32 ? operands_ : x.dtype) == DType::BFloat16;
        };
        const bool pairs = isBFloat16(a_) && isBFloat16(b_) && multipliesPairs();
        // Each step in a column-major block takes a tile to another cache line.
        const std::int64_t slabs =
            partsOf(product_.depth, a_.isColumnMajor() && !pairs ? blockDepth / 2 : blockDepth);
        for (std::int64_t j = 0; j < product_.columns; j += blockColumns) {
            const Interval columns{j, std::min(j + blockColumns, product_.columns)};
            for (std::int64_t slab = 0; slab < slabs; ++slab) {
                const Interval depth = partOf(product_.depth, 2, slab, slabs);
                const BlockSize size{depth.size(), columns.size()};
                pairs ? packPairs(b_.from(depth.begin, j), size)
                      : packFloats(b_.from(depth.begin, j), size);
                multiply(product_.withColumns(columns).withDepth(depth), a_.from(0, depth.begin),
                         pairs);
            }
        }
    }

private:
    void packFloats(const FloatMatrix& b, BlockSize size) const {
        const std::int64_t width = gemmPanelWidth();
        for (std::int64_t j = 0; j < size.columns; j += width) {
            const BlockSize part{size.rows, std::min(width, size.columns - j)};
            float* const panel = panels_ + j * size.rows;
            if (part.columns < width) {
                std::fill_n(panel, size.rows * width, 0.0f);
            }
            if (b.isColumnMajor()) {
                packPanels(converted(b.from(0, j), part, operands_, ofB_), part.rows, part.columns,
                           panel);
            } else {
                convertRows(b.from(0, j), part, operands_, {panel, width});
            }
        }
    }

    /// Joining pairs rounds them. It comes first, since it halves what there is to move.
    void packPairs(const FloatMatrix& b, BlockSize size) const {
        const std::int64_t width = gemmPanelWidth();
        const std::int64_t steps = partsOf(size.rows, 2);
        for (std::int64_t j = 0; j < size.columns; j += width) {
            const BlockSize part{size.rows, std::min(width, size.columns - j)};
            const Matrix<float> columns =
                converted(b.from(0, j), part, DType::Float32, ofB_).transposed();
            float* const panel = panels_ + j * steps;
            const bool joinsAsPanel = part.columns == width && columns.columnStride != 1;
            float* const joined = joinsAsPanel ? panel : ofB_ + parts_.ofB;
            const Matrix<std::int32_t> words = joinPairs(columns, part.columns, part.rows,
                                                         reinterpret_cast<std::int32_t*>(joined));
            if (part.columns < width) {
                std::fill_n(panel, steps * width, 0.0f);
            }
            if (!joinsAsPanel) {
                packPanels({joined, words.columnStride, words.rowStride}, steps, part.columns,
                           panel);
            }
        }
    }

    void multiply(const Product<float>& slab, const FloatMatrix& a, bool pairs) const {
        const std::int64_t bands = partsOf(slab.rows, blockRows);
        for (std::int64_t i = 0; i < bands; ++i) {
            const Interval rows = partOf(slab.rows, gemmTileRows, i, bands);
            Product<float> band = slab.withRows(rows);
            band.a = converted(a.from(rows.begin, 0), {band.rows, band.depth},
                               pairs ? DType::Float32 : operands_, ofA_);
            band.b = {panels_};
            if (pairs) {
                auto* const words = reinterpret_cast<std::int32_t*>(ofA_ + parts_.ofA);
                gemmOnPairs(band, joinPairs(band.a, band.rows, band.depth, words),
                            reinterpret_cast<const std::byte*>(panels_),
                            4 * gemmPanelWidth() * partsOf(band.depth, 2));
            } else if (band.a.columnStride == 1) {
                gemmOnPanels(band);
            } else {
                multiplyEachPanel(band);
            }
        }
    }

    const Product<float>& product_;
    const FloatMatrix& a_;
    const FloatMatrix& b_;
    DType operands_;
    WorkParts parts_;
    float* ofA_;
    float* ofB_;
    float* panels_;
};

/// One matrix of an operand of the call.
FloatMatrix matrixAt(const MatmulCall& call, const Strided& x, std::int64_t index) {
    const std::int64_t item = bytesOf(x.dtype);
    const std::int64_t* const strides = x.strides + call.batch.size();
    auto* const data = static_cast<std::byte*>(x.data);
    return {{data + (call.batch.empty() ? 0 : Sequence{call.batch, x}.offsetOf(index) * item),
             strides[0] * item, strides[1] * item},
            x.dtype};
}

}  // namespace

std::int64_t narrowWorkFloats(std::int64_t rows, std::int64_t columns, std::int64_t depth) {
    // A product with one column may be turned into one with one row.
    return std::max(WorkParts{rows, columns, depth}.total(), WorkParts{1, rows, depth}.total());
}

bool gainsFromPairs(const Product<float>& product) {
    const std::int64_t padded = partsOf(product.columns, gemmPanelWidth()) * gemmPanelWidth();
    return product.rows > thinRows && product.depth >= 32 && 4 * product.columns > 3 * padded;
}

void gemmNarrow(const Product<float>& product, const FloatMatrix& a, const FloatMatrix& b,
                DType operands, float* work) {
    if (product.columns == 1 && product.rows > 1 && product.outStride == 1 &&
        product.bias == nullptr) {
        gemmNarrow({.rows = 1,
                    .columns = product.rows,
                    .depth = product.depth,
                    .out = product.out,
                    .outStride = product.rows,
                    .accumulate = product.accumulate},
                   b.transposed(), a.transposed(), operands, work);
        return;
    }
    const BlockedProduct blocked{product, a, b, operands, work};
    product.rows <= thinRows ? blocked.runThin() : blocked.runOnPanels();
}

void matmulNarrow(const MatmulCall& call, Scratch& scratch) {
    std::int64_t count = 1;
    for (const std::int64_t extent : call.batch) {
        count *= extent;
    }
    // The cut decides the order of a sum, so it does not go by the team that is free now.
    const std::int64_t threads =
        plannedThreads(threadsForProducts(count, call.rows, call.columns, call.depth));
    const auto cells = static_cast<int>(count % threads == 0 || count >= 4 * threads ? 1 : threads);
    const Grid grid{call.rows, gemmTileRows, call.columns, gemmPanelWidth(), cells};
    const std::int64_t floats = narrowWorkFloats(call.rows, call.columns, call.depth);
    auto* const work = takeElements<float>(scratch, threads * floats);
    if (work == nullptr) {
        return;
    }
    Team{threads}.share(count * cells, [&](std::int64_t begin, std::int64_t end, int member) {
        for (std::int64_t item = begin; item < end; ++item) {
            const std::int64_t index = item / cells;
            const auto [rows, columns] = grid.cell(static_cast<int>(item % cells));
            const Product<float> whole{
                .rows = call.rows,
                .columns = call.columns,
                .depth = call.depth,
                .out = static_cast<float*>(call.out.data) + index * call.rows * call.columns,
                .outStride = call.columns,
                .bias = static_cast<const float*>(call.bias),
                .accumulate = call.accumulate};
            if (rows.size() > 0 && columns.size() > 0) {
                gemmNarrow(whole.part(rows, columns),
                           matrixAt(call, call.a, index).from(rows.begin, 0),
                           matrixAt(call, call.b, index).from(0, columns.begin), call.operands,
                           work + member * floats);
            }
        }
    });
}

}  // namespace nd::detail::cpu
